"""A game tree in Gambit's extensive-form format, written so that OpenSpiel reads it too."""

import math
from decimal import Decimal, localcontext
from functools import cache
from urllib.parse import quote

import numpy as np

from posg.arrays import pointers_of, sum_by
from posg.errors import TooLargeError
from posg.numbers import ONE, ZERO, Q
from reductions.game import Player
from reductions.tree import GameTree

MAX_NODES = 3_000_000
MAX_HORIZON = 200
_INT32 = 2**31  # OpenSpiel reads a fraction as two of these
_PLACES = 20


def label(text: str) -> str:
    """Percent-encoded where need be: OpenSpiel knows no escapes, and Gambit wants printable ASCII."""
    return quote(text, safe=" !#$&'()*+,-./:;<=>?@[]^_`|~").replace("  ", " %20")


def infoset_name(player: Player, infoset: int) -> str:
    return f"{player} {infoset}"


def _fits(number: Q) -> bool:
    return abs(number.numerator) < _INT32 and number.denominator < _INT32


def _number(number: Q) -> str:
    if _fits(number):
        return str(number)
    with localcontext(prec=2 * _PLACES):
        return f"{Decimal(int(number.numerator)) / Decimal(int(number.denominator)):f}"


def _probabilities(chances: list[Q]) -> list[str]:
    """Gambit wants them to sum to exactly 1, even where they must be rounded."""
    if not all(map(_fits, chances)):
        chances = [Q(math.floor(c * 10**_PLACES), 10**_PLACES) for c in chances]
        chances[chances.index(max(chances))] += 1 - sum(chances)
    return [_number(chance) for chance in chances]


def efg_text(tree: GameTree, note: str) -> str:
    """`tree` must be exact. Player 1 is the agent and maximises, so costs are negated. Payoffs stand at the leaves."""
    posg, levels = tree.posg, tree.levels
    paths, size = np.ones(len(posg.initial)), 0.0
    for level, later in zip(levels, [*levels[1:], None]):
        size += paths.sum() + paths[level.node].sum()
        paths = sum_by(level.child, paths[level.node[level.edge]], len(later.position) if later else 0)
    if size > MAX_NODES or len(levels) > 2 * MAX_HORIZON:
        raise TooLargeError(
            f"at horizon {posg.question.horizon} the file would have {size:,.0f} nodes; the limits are {MAX_NODES:,} "
            f"nodes and horizon {MAX_HORIZON}"
        )
    lines = [f'EFG 2 R "{label(posg.model.name or "robust POMDP")}" {{ "agent" "nature" }}', f'"{label(note)}"', ""]
    edges = [pointers_of(level.node, len(level.position)).tolist() for level in levels]
    outcomes = [pointers_of(level.edge, len(level.node)).tolist() for level in levels]
    columns = []
    for depth, level in enumerate(levels):
        moves, rewards = (
            getattr(tree, level.player).move[level.sequence],
            level.reward * posg.model.discount ** (depth // 2),
        )
        columns.append([column.tolist() for column in (level.infoset, moves, rewards, level.child, level.chance)])
    counts: dict[Player, dict[int, int]] = {"agent": {}, "nature": {}}
    name = cache(lambda player, move: f'"{label(posg.move_name(player, move))}"')
    payoffs = cache(lambda total: f"{_number(total)}, {_number(-total)}")

    @cache
    def lottery(*chances: Q) -> str:
        return " ".join(f'"o{i}" {chance}' for i, chance in enumerate(_probabilities(list(chances))))

    def draw(depth: int, total: Q, children: list[int], chances: list[Q], endings: list[tuple[Q, Q]]) -> None:
        endings = [ending for ending in endings if ending[1]]
        if len(children) + len(endings) > 1:
            lines.append(f'c "" {len(lines)} "" {{ {lottery(*chances, *(chance for _, chance in endings))} }} 0')
        for child in children:
            decide(depth, child, total)
        for bonus, _ in endings:
            lines.append(f't "" {len(lines)} "" {{ {payoffs(total + bonus)} }}')

    def decide(depth: int, node: int, total: Q) -> None:
        player, (infosets, moves, rewards, children, chances) = levels[depth].player, columns[depth]
        infoset, (begin, end), pointers = infosets[node], edges[depth][node : node + 2], outcomes[depth]
        if end - begin > 1 or depth < 2:  # a forced move only swells other solvers' matrices, but each player needs one
            number = counts[player].setdefault(infoset, len(counts[player]) + 1)
            listed = " ".join([name(player, move) for move in moves[begin:end]])
            lines.append(f'p "" {1 + (player == "nature")} {number} "{infoset_name(player, infoset)}" {{ {listed} }} 0')
        for edge in range(begin, end):
            own = chances[after := slice(pointers[edge], pointers[edge + 1])]
            draw(depth + 1, total + rewards[edge], children[after], own, [(ZERO, ONE - sum(own))])

    starts, arrived = list(posg.initial.values()) if levels else [], abs(posg.rules.arrived)
    draw(0, ZERO, list(range(len(starts))), starts, [(Q(posg.model.sign), arrived), (ZERO, 1 - arrived - sum(starts))])
    return "\n".join(lines) + "\n"
