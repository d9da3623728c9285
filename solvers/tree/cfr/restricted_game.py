"""The restricted game of one epoch, which has only the moves that were used lately.

It is gathered into the compact arrays of `rounds`. Chance's masses are then fixed, and each inner loop runs over
neighbouring numbers.
"""

import numpy as np

from posg.arrays import Array, members, pointers_from, sum_by
from solvers.compiling import outer, summing
from solvers.tree.cfr.factored_game import FactoredGame, NatureTree
from solvers.tree.cfr.rounds import CELL, ENTRY, MASS, SLOT, AgentSide, NatureSide, Scratch, play_rounds
from solvers.tree.cfr.traversals import Strategy, TraversalStack, descend, follow, place_in_parent, start

NEGLIGIBLE = 1e-13  # a share of an average that is dropped


def _new_nature_side(histories: int, slots: int, entries: int, masses: int, cells: int) -> NatureSide:
    return NatureSide(
        history=np.zeros(histories, np.int64),
        depth=np.zeros(histories, np.int64),
        starts=np.zeros((histories + 1, 4), np.int64),
        first_sequence=np.zeros(slots, np.uint32),
        parent_cell=np.zeros(slots, np.uint32),
        row=np.zeros(entries, np.int64),
        mass=np.zeros(masses),
        is_open=np.zeros(cells, np.uint8),
        regret=np.zeros(cells),
        lottery=np.zeros(cells),
        plan_sum=np.zeros(cells),
    )


class RestrictedGame:
    """It is gathered from the two strategies, plays some rounds, and writes their averages back."""

    def __init__(self, game: FactoredGame, unit: float, stack: TraversalStack) -> None:
        """The rounds see the payoffs divided by `unit`."""
        self.game = game
        self.unit = unit
        self._stack = stack
        rows = game.payoff.shape[0]
        slots = stack.column.shape[1]
        self._scratch = Scratch(
            payoffs=np.zeros(rows),
            probabilities=np.zeros(rows),
            value=np.zeros(stack.value.shape),
            plan=np.zeros(stack.value.shape),
            mean=np.zeros(slots),
            total=np.zeros(slots),
        )
        self._nature = _new_nature_side(len(game.nature.options), 0, 0, 0, 0)
        self._histories = 0

    def gather(self, agent: Strategy, nature: Strategy, active: Array, since: int, regret_cap: float) -> None:
        """Keep the agent to its `active` sequences, and nature to the moves that it plays or has used `since`."""
        self._gather_agent(agent, active, regret_cap)
        while True:
            side = self._nature
            self._histories = _gather(self.game.nature, nature, active, since, regret_cap, self._stack, side)
            needed = side.starts[self._histories]
            if (needed <= (len(side.parent_cell), len(side.row), len(side.mass), len(side.regret))).all():
                return
            self._nature = _new_nature_side(len(side.history), *(needed * 3 // 2).tolist())

    def _gather_agent(self, agent: Strategy, active: Array, regret_cap: float) -> None:
        tree = self.game.agent
        payoff = self.game.payoff
        self._sequences = np.flatnonzero(active)
        self._infosets, self._owner, counts = np.unique(
            self.game.infoset[self._sequences[1:] - 1], return_inverse=True, return_counts=True
        )
        lottery = agent.lottery[self._sequences]
        regret_sum = np.minimum(agent.regret[tree.sequences[self._infosets]], regret_cap)
        _, term = members(payoff.indptr, self._sequences)
        self._agent = AgentSide(
            parent=self._sequences.searchsorted(tree.parent[self._infosets]),
            sequences=1 + pointers_from(counts),
            regret=lottery * np.r_[0, regret_sum[self._owner]],
            lottery=lottery,
            plan=np.ones(len(lottery)),
            plan_sum=np.zeros(len(lottery)),
            value=np.zeros(len(lottery)),
            terms=pointers_from(np.diff(payoff.indptr)[self._sequences]),
            row=payoff.indices[term].astype(np.uint32),
            payoff=payoff.data[term] / self.unit,
        )

    def play(self, first_round: int, rounds: int, tremble: float) -> None:
        """With probability `tremble`, each move of the agent is drawn uniformly."""
        play_rounds(self._agent, self._nature, self._histories, self._scratch, first_round, rounds, tremble)

    def write_averages(self, agent: Strategy, nature: Strategy, epoch: int) -> None:
        """Each information set keeps the sum of its regrets. One that its player never reached keeps its lottery."""
        _write_nature(self._nature, self._histories, nature, epoch)
        side = self._agent
        count = len(self._infosets)
        weight = side.plan_sum[1:]
        weight = np.where(weight > NEGLIGIBLE * sum_by(self._owner, weight, count)[self._owner], weight, 0.0)
        total = sum_by(self._owner, weight, count)[self._owner]
        average = np.divide(weight, total, out=side.lottery[1:].copy(), where=total > 0)
        agent.lottery[self._sequences[1:]] = average
        agent.last_used[self._sequences[1:][average > 0]] = epoch
        agent.regret[self.game.agent.sequences[self._infosets]] = sum_by(self._owner, side.regret[1:], count)


@outer
def _gather(
    tree: NatureTree,
    strategy: Strategy,
    active: Array,
    since: int,
    regret_cap: float,
    stack: TraversalStack,
    side: NatureSide,
) -> int:
    """Returns the number of histories. What `side` has no room for is only counted."""
    start(tree, stack)
    count = 0
    depth = 0
    while depth >= 0:
        _open_moves(tree, strategy, since, stack, depth)
        if _make_room(tree, active, stack, depth, side, count):
            _copy_history(tree, strategy, active, regret_cap, stack, depth, side, count)
        count += 1
        while depth >= 0 and not descend(tree, active, stack, depth):
            depth -= 1
        if depth >= 0:
            depth += 1
    return count


@summing
def _open_moves(tree: NatureTree, strategy: Strategy, since: int, stack: TraversalStack, depth: int) -> None:
    """Set `value` to 1 for the moves of the restricted game, and follow them. A last move costs nothing to keep."""
    history = stack.history[depth]
    slots = stack.slots[depth]
    options = tree.options[history]
    is_last = tree.children[history] == tree.children[history + 1]
    for slot in range(slots):
        for option in range(options):
            sequence = tree.first_sequence[history] + stack.column[depth, slot] * options + option
            is_open = is_last or strategy.lottery[sequence] > 0 or strategy.last_used[sequence] >= since
            stack.value[depth, option * slots + slot] = 1.0 if is_open else 0.0
    follow(tree, stack, depth)


@summing
def _make_room(
    tree: NatureTree, active: Array, stack: TraversalStack, depth: int, side: NatureSide, number: int
) -> bool:
    """Set the pointers past this history. False if they are past the ends of the arrays."""
    history = stack.history[depth]
    slots = stack.slots[depth]
    entries = 0
    for entry in range(tree.entries[history], tree.entries[history + 1]):
        if active[tree.agent_sequence[entry]]:
            entries += 1
    begin = side.starts[number]
    end = side.starts[number + 1]
    end[SLOT] = begin[SLOT] + slots
    end[ENTRY] = begin[ENTRY] + entries
    end[MASS] = begin[MASS] + entries * slots
    end[CELL] = begin[CELL] + tree.options[history] * slots
    has_rows = end[ENTRY] <= len(side.row) and end[MASS] <= len(side.mass)
    return has_rows and end[SLOT] <= len(side.parent_cell) and end[CELL] <= len(side.regret)


@summing
def _copy_history(
    tree: NatureTree,
    strategy: Strategy,
    active: Array,
    regret_cap: float,
    stack: TraversalStack,
    depth: int,
    side: NatureSide,
    number: int,
) -> None:
    history = stack.history[depth]
    slots = stack.slots[depth]
    options = tree.options[history]
    begin = side.starts[number]
    side.history[number] = history
    side.depth[number] = depth
    for slot in range(slots):
        first = tree.first_sequence[history] + stack.column[depth, slot] * options
        side.first_sequence[begin[SLOT] + slot] = first
        side.parent_cell[begin[SLOT] + slot] = place_in_parent(stack, depth, slot) if depth else 0
        regret_sum = min(strategy.regret[first], regret_cap)
        for option in range(options):
            cell = begin[CELL] + option * slots + slot
            side.is_open[cell] = int(stack.value[depth, option * slots + slot])
            side.lottery[cell] = strategy.lottery[first + option]
            side.regret[cell] = strategy.lottery[first + option] * regret_sum
            side.plan_sum[cell] = 0.0
    copied = 0
    first_entry = tree.entries[history]
    for entry in range(tree.entries[history + 1] - first_entry):
        if active[tree.agent_sequence[first_entry + entry]]:
            side.row[begin[ENTRY] + copied] = tree.first_row[history] + entry * options
            for slot in range(slots):
                side.mass[begin[MASS] + copied * slots + slot] = stack.mass[depth, entry * slots + slot]
            copied += 1


@outer
def _write_nature(side: NatureSide, histories: int, strategy: Strategy, epoch: int) -> None:
    for number in range(histories):
        begin = side.starts[number]
        end = side.starts[number + 1]
        slots = end[SLOT] - begin[SLOT]
        for slot in range(slots):
            total_plan = 0.0
            total_regret = 0.0
            for cell in range(begin[CELL] + slot, end[CELL], slots):
                total_plan += side.plan_sum[cell]
                total_regret += side.regret[cell]
            sequence = int(side.first_sequence[begin[SLOT] + slot])
            strategy.regret[sequence] = total_regret
            for cell in range(begin[CELL] + slot, end[CELL], slots):
                share = side.plan_sum[cell] / total_plan if total_plan > 0 else side.lottery[cell]
                strategy.lottery[sequence] = share if share > NEGLIGIBLE else 0.0
                if share > NEGLIGIBLE:
                    strategy.last_used[sequence] = epoch
                sequence += 1
