"""The rounds of CFR+ on a restricted game, and the compact arrays that they work on.

With v(a) the counterfactual value of a move and σ the lottery of its information set, regret matching+ updates

    R(a) ← max(0, decay × R(a) + v(a) − Σ_b σ(b) v(b)),     σ(a) ← R(a) / Σ_b R(b),

with the sign of the values reversed for nature, which minimises.
"""

from typing import NamedTuple

from posg.arrays import Array
from solvers.compiling import outer, summing

NO_REGRET = 1e-30  # with payoffs of about 1: regrets that sum to less leave the lottery as it is
FORGETTING = 4.0  # round t decays the regrets by 1 / (1 + FORGETTING / t^1.5); a lasting decay would keep the gap open

# The columns of `NatureSide.starts`.
SLOT = 0
ENTRY = 1
MASS = 2
CELL = 3


class NatureSide(NamedTuple):
    """Nature's histories, each before its children. A cell is an option in a slot, at place option × slots + slot."""

    history: Array  # its number in the whole game
    depth: Array
    starts: Array  # [history, SLOT or ENTRY or MASS or CELL]: pointers into the arrays below

    first_sequence: Array  # by slot, in the whole game
    parent_cell: Array  # by slot, counted from the parent's first
    row: Array  # by entry: the payoff's row for option 0
    mass: Array  # by entry and slot

    # By cell:
    is_open: Array  # 1 if the restricted game has the move, and else 0
    regret: Array
    lottery: Array
    plan_sum: Array


class AgentSide(NamedTuple):
    """The agent's information sets and sequences, numbered anew. Sequence 0 is the empty one."""

    parent: Array  # by information set
    sequences: Array  # pointers by information set

    # By sequence:
    regret: Array
    lottery: Array
    plan: Array
    plan_sum: Array
    value: Array
    terms: Array  # pointers to the entries of its column of the payoff

    # By term:
    row: Array
    payoff: Array


class Scratch(NamedTuple):
    payoffs: Array  # by row; all 0 between rounds
    probabilities: Array  # by row
    value: Array  # [depth, cell]; all 0 between rounds
    plan: Array  # [depth, cell]
    mean: Array  # by slot
    total: Array  # by slot


@outer
def play_rounds(
    agent: AgentSide,
    nature: NatureSide,
    histories: int,
    scratch: Scratch,
    first_round: int,
    rounds: int,
    tremble: float,
) -> None:
    """In each round nature learns against the agent's plan, and then the agent against nature's new one."""
    _update_plan(agent, tremble, 0.0)
    for now in range(first_round, first_round + rounds):
        decay = 1 / (1 + FORGETTING / now**1.5)
        for sequence in range(len(agent.plan)):
            if agent.plan[sequence] > 0:
                for term in range(agent.terms[sequence], agent.terms[sequence + 1]):
                    scratch.payoffs[agent.row[term]] += agent.payoff[term] * agent.plan[sequence]
        for number in range(histories - 1, -1, -1):
            _nature_learns(nature, number, scratch, decay)
        for number in range(histories):
            _nature_plays(nature, number, scratch)
        _agent_learns(agent, scratch.probabilities, decay)
        _update_plan(agent, tremble, 1.0)


@summing
def _nature_learns(side: NatureSide, number: int, scratch: Scratch, decay: float) -> None:
    """Update a history whose children have added their values to its own, and add that to its parent's."""
    begin = side.starts[number]
    end = side.starts[number + 1]
    slots = end[SLOT] - begin[SLOT]
    options = (end[CELL] - begin[CELL]) // slots
    depth = side.depth[number]
    mean = scratch.mean
    total = scratch.total
    for slot in range(slots):
        mean[slot] = 0.0
        total[slot] = 0.0

    # v(slot, o) gains Σ_e m(e, slot) payoffs[e, o].
    for option in range(options):
        value = scratch.value[depth, option * slots :]
        for entry in range(end[ENTRY] - begin[ENTRY]):
            row = side.row[begin[ENTRY] + entry] + option
            payoff = scratch.payoffs[row]
            if payoff != 0:
                scratch.payoffs[row] = 0.0
                mass = side.mass[begin[MASS] + entry * slots :]
                for slot in range(slots):
                    value[slot] += payoff * mass[slot]
        lottery = side.lottery[begin[CELL] + option * slots :]
        for slot in range(slots):
            mean[slot] += lottery[slot] * value[slot]

    for option in range(options):
        value = scratch.value[depth, option * slots :]
        regret = side.regret[begin[CELL] + option * slots :]
        is_open = side.is_open[begin[CELL] + option * slots :]
        for slot in range(slots):
            updated = decay * regret[slot] + mean[slot] - value[slot]
            updated = updated * is_open[slot] if updated > 0 else 0.0
            regret[slot] = updated
            total[slot] += updated
            value[slot] = 0.0
    for option in range(options):
        regret = side.regret[begin[CELL] + option * slots :]
        lottery = side.lottery[begin[CELL] + option * slots :]
        for slot in range(slots):
            lottery[slot] = regret[slot] / total[slot] if total[slot] > NO_REGRET else lottery[slot]

    if depth:
        parent_value = scratch.value[depth - 1]
        parent_cell = side.parent_cell[begin[SLOT] :]
        for slot in range(slots):
            parent_value[parent_cell[slot]] += mean[slot]


@summing
def _nature_plays(side: NatureSide, number: int, scratch: Scratch) -> None:
    """Extend nature's plan y to a history, and set probabilities[e, o] = Σ_slots m(e, slot) y(slot, o)."""
    begin = side.starts[number]
    end = side.starts[number + 1]
    slots = end[SLOT] - begin[SLOT]
    depth = side.depth[number]
    reach = scratch.mean
    parent_plan = scratch.plan[depth - 1]
    parent_cell = side.parent_cell[begin[SLOT] :]
    for slot in range(slots):
        reach[slot] = parent_plan[parent_cell[slot]] if depth else 1.0
    for option in range((end[CELL] - begin[CELL]) // slots):
        plan = scratch.plan[depth, option * slots :]
        lottery = side.lottery[begin[CELL] + option * slots :]
        plan_sum = side.plan_sum[begin[CELL] + option * slots :]
        for slot in range(slots):
            plan[slot] = reach[slot] * lottery[slot]
            plan_sum[slot] += plan[slot]
        for entry in range(end[ENTRY] - begin[ENTRY]):
            mass = side.mass[begin[MASS] + entry * slots :]
            probability = 0.0
            for slot in range(slots):
                probability += mass[slot] * plan[slot]
            scratch.probabilities[side.row[begin[ENTRY] + entry] + option] = probability


@summing
def _agent_learns(side: AgentSide, probabilities: Array, decay: float) -> None:
    for sequence in range(1, len(side.value)):
        value = 0.0
        for term in range(side.terms[sequence], side.terms[sequence + 1]):
            value += side.payoff[term] * probabilities[side.row[term]]
        side.value[sequence] = value
    for infoset in range(len(side.parent) - 1, -1, -1):
        begin, end = side.sequences[infoset], side.sequences[infoset + 1]
        mean = 0.0
        for sequence in range(begin, end):
            mean += side.lottery[sequence] * side.value[sequence]
        total = 0.0
        for sequence in range(begin, end):
            side.regret[sequence] = max(decay * side.regret[sequence] + side.value[sequence] - mean, 0.0)
            total += side.regret[sequence]
        if total > NO_REGRET:
            for sequence in range(begin, end):
                side.lottery[sequence] = side.regret[sequence] / total
        side.value[side.parent[infoset]] += mean


@summing
def _update_plan(side: AgentSide, tremble: float, weight: float) -> None:
    """The realisation plan of the lotteries, which is added to their sum with this weight."""
    for infoset in range(len(side.parent)):
        begin, end = side.sequences[infoset], side.sequences[infoset + 1]
        reach = side.plan[side.parent[infoset]]
        for sequence in range(begin, end):
            side.plan[sequence] = reach * ((1 - tremble) * side.lottery[sequence] + tremble / (end - begin))
            side.plan_sum[sequence] += weight * reach * side.lottery[sequence]
