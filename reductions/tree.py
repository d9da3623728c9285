"""Unroll a POSG into a game tree with both players' information sets, level by level, in arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from posg.arrays import Array, distinct, fingerprints, members, pointers_of, sum_by
from posg.errors import TooLargeError
from reductions.game import Player, Posg

MAX_EDGES = 3_000_000


class Turn(NamedTuple):
    """The information sets of one level, for a menu to fill with moves."""

    step: int
    last: bool
    parent: Array  # by information set: its player's last sequence, numbered within that player's level before
    signal: Array  # by information set: a row as in `Posg.signals`
    infoset: Array  # by node
    position: Array  # by node


Menu = Callable[[Turn], tuple[Array, Array]]  # (information set, move), sorted by information set


class Sequences(NamedTuple):
    """One player's information sets and sequences. Sequence 0 is the empty one."""

    step: Array  # by information set
    parent: Array  # by information set: the sequence that leads to it
    signal: Array  # by information set
    infoset: Array  # by sequence; -1 for the empty one
    move: Array  # by sequence


class Level(NamedTuple):
    """The nodes at which one player moves in one step. Nodes that root equal subtrees are stored once."""

    player: Player
    position: Array  # by node
    infoset: Array  # by node
    other: Array  # by node: the other player's last sequence
    reach: Array  # by node: the product of chance's probabilities and the discounts, summed over the ways here
    node: Array  # by edge
    sequence: Array  # by edge
    reward: Array  # by edge: undiscounted
    edge: Array  # by outcome
    child: Array  # by outcome: a node of the next level
    chance: Array  # by outcome


@dataclass(frozen=True, eq=False)
class GameTree:
    """The first level's nodes are the POSG's initial positions."""

    posg: Posg
    levels: list[Level]
    agent: Sequences
    nature: Sequences
    exact: bool  # whether its numbers are rationals

    @property
    def size(self) -> int:
        return sum(len(level.node) + len(level.edge) for level in self.levels)

    def __repr__(self) -> str:
        sets = f"{len(self.agent.step):,} and {len(self.nature.step):,} information sets"
        return f"<GameTree with {self.size:,} edges; the agent and nature have {sets}>"


class TreeTooLargeError(TooLargeError):
    def __init__(self, message: str, step: int = 0) -> None:
        super().__init__(message)
        self.step = step  # the first that did not fit, from 0


def unroll(
    posg: Posg,
    exact: bool = False,
    menus: Mapping[Player, Menu] | None = None,
    limit: int = MAX_EDGES,
    horizon: int | None = None,
    tick: Callable[[], None] = lambda: None,
) -> GameTree:
    """The tree up to the question's horizon. `menus` restrict the players; by default all legal moves are there.

    `tick` is called now and then, and may raise to stop the work.
    """
    dtype, horizon = object if exact else float, posg.question.horizon if horizon is None else horizon
    discount = posg.model.discount if exact else float(posg.model.discount)
    position, reach = np.array(list(posg.initial), dtype=int), np.array(list(posg.initial.values()), dtype=dtype)
    last = {player: np.zeros(len(position), int) for player in posg.order}
    nothing = np.zeros(0, int)
    parts = {p: [(nothing, nothing, np.zeros((0, 6), int), np.full(1, -1), np.full(1, -1))] for p in posg.order}
    infosets, sequences = dict.fromkeys(posg.order, 0), dict.fromkeys(posg.order, 1)
    levels, size = [], 0

    def admit(count: int) -> None:
        nonlocal size
        size += count
        if size > limit:
            raise TreeTooLargeError(
                f"the game tree has {size:,} edges by step {step + 1}, past the limit of {limit:,}", step
            )

    for half in range(2 * horizon):
        if not len(position):
            break
        step, player, other = half // 2, posg.order[half % 2], posg.order[1 - half % 2]
        first, kind = distinct(position)
        signals = np.array([posg.signals[p] for p in position[first].tolist()])
        first, infoset = distinct(last[player], distinct(*signals.T)[1][kind])
        parent, signal = last[player][first], signals[kind[first]]
        turn = Turn(
            step,
            step + 1 == horizon,
            parent - (sequences[player] - len(parts[player][-1][4])),
            signal,
            infoset,
            position,
        )
        try:
            owner, move = menus[player](turn) if menus and player in menus else legal_moves(posg, turn, limit - size)
        except TooLargeError as error:
            raise TreeTooLargeError(str(error), step) from None
        by_infoset = pointers_of(owner, len(first))
        admit(int(np.diff(by_infoset)[infoset].sum()))
        node, option = members(by_infoset, infoset)
        parts[player].append((np.full(len(first), step), parent, signal, owner + infosets[player], move))
        sequence, infoset = option + sequences[player], infoset + infosets[player]
        infosets[player] += len(first)
        sequences[player] += len(move)
        first, kind = distinct(position[node], move[option])
        pairs = list(zip(position[node[first]].tolist(), move[option[first]].tolist()))
        admit(10 * len(pairs))  # each is worked out in Python
        paid, following = [], []
        for count, pair in enumerate(pairs, 1):
            paid.append(posg.reward(*pair) if half % 2 else 0)
            following.append(posg.successors(*pair) if half < 2 * horizon - 1 else {})
            if count % 100 == 0:
                tick()
        reward = np.array(paid, dtype=dtype)[kind]
        by_pair = np.cumsum([0, *map(len, following)])
        admit(int(np.diff(by_pair)[kind].sum()))
        size -= 10 * len(pairs)
        edge, outcome = members(by_pair, kind)
        arrived = np.array([p for found in following for p in found], dtype=int)[outcome]
        chance = np.array([c for found in following for c in found.values()], dtype=dtype)[outcome]
        first, child = distinct(sequence[edge], last[other][node[edge]], arrived)
        levels.append(Level(player, position, infoset, last[other], reach, node, sequence, reward, edge, child, chance))
        reach = sum_by(child, reach[node[edge]] * chance, len(first)) * (discount if half % 2 else 1)
        position, last = arrived[first], {player: sequence[edge[first]], other: last[other][node[edge[first]]]}
    agent, nature = (Sequences(*map(np.concatenate, zip(*parts[p]))) for p in ("agent", "nature"))
    return GameTree(posg, levels, agent, nature, exact)


def legal_moves(posg: Posg, turn: Turn, room: int = MAX_EDGES) -> tuple[Array, Array]:
    rows = distinct(turn.infoset, turn.position)[0]
    infoset, position = turn.infoset[rows], turn.position[rows]
    first, kind = distinct(fingerprints(infoset, len(turn.parent), position))
    pointers = pointers_of(infoset, len(turn.parent))
    menus, count = [], 0
    for i, repeats in zip(first.tolist(), np.bincount(kind).tolist()):
        present = position[pointers[i] : pointers[i + 1]].tolist()
        menus.append(posg.moves(present[0], {posg.positions[p].state for p in present}, turn.last))
        count += repeats * len(menus[-1])
        if count > room:
            raise TooLargeError(f"the game tree has over {count:,} moves in step {turn.step + 1} alone")
    owner, index = members(np.cumsum([0, *map(len, menus)]), kind)
    return owner, np.array([move for menu in menus for move in menu], dtype=int)[index]
