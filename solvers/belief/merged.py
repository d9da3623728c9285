"""The merged LP: a nature that sees all needs no memory of its own choices, so its sequences merge to (history, state).

Nature routes the probability m(h, s) through options w, branches f and outcomes g, as in `reductions.steps`:

    minimise Σ v(first histories)   subject to   v(h) >= reward of the flows under (h, a) + discount Σ_z v(h a z)
    Σ_k w_k = m,   Σ_b f_b = total w,   low w <= f <= high w,   Σ_o g_o = mass f,   low f <= g <= high f

and m is the sum of the g that lead to it. The duals of the first rows are the agent's realisation plan.
It grows exponentially with the horizon, but loads no numba.
"""

from collections.abc import Iterator
from copy import copy
from functools import lru_cache
from itertools import tee
from typing import Any, NamedTuple

import numpy as np

from posg.arrays import Array, best_by, distinct, fingerprints, members, pointers_of, sum_by
from posg.certificate import BeliefCertificate, DynamicCertificate, LowerBound, UpperBound
from posg.errors import TooLargeError
from posg.policy import ANY, AgentPolicy, NaturePolicy, constant_nature, idle_agent
from reductions.program import Assembly
from reductions.rules import Rules
from reductions.strategies import NEGLIGIBLE, Behaviour, agent_controller
from solvers import lp
from solvers.belief.supports import arrivals_after, first_beliefs
from solvers.budget import Budget, OutOfTimeError
from solvers.inner import Inner
from solvers.lotteries import Plays, Routes, controller, needs_memory, with_own_sight
from solvers.tables import Tables, tabulate

MAX_NONZEROS = 3_000_000
PRICING: dict[str, Any] = {"simplex_dual_edge_weight_strategy": 1}  # Devex, up to twice as fast here as the default
_Flow = list[tuple[Array, Array]]  # a sum of terms (column, factor), each an array with an element for each flow


class HistoryLayer(NamedTuple):
    """A pair is a history and a state. An act is a pair and a step. A choice is a history and an action."""

    history: Array  # by pair, in rising order
    state: Array
    pair: Array  # by act
    step: Array
    choice: Array
    act: Array  # by arrival: an outcome of an act after which the run goes on
    outcome: Array
    next_pair: Array


class _WaysIn(NamedTuple):
    """By pair: one way to it. At the start, the choice and the action are ANY."""

    choice: Array
    action: Array
    reading: Array


def merged_lp(rules: Rules, budget: Budget) -> Iterator[LowerBound | UpperBound]:
    if not rules.reachable:
        yield from without_decisions(rules)
        return
    size, fits = _measure(rules, MAX_NONZEROS)
    if size > MAX_NONZEROS:
        raise TooLargeError(
            f"the merged LP has {size:,} nonzeros at horizon {fits + 1}, over the limit of {MAX_NONZEROS:,}; "
            f"the largest horizon that fits is {fits}"
        )
    merged = MergedProgram(tabulate(rules))
    try:
        solution = lp.solve(merged.assembly.program(), budget, **PRICING)
    except OutOfTimeError:
        yield from without_decisions(rules)
        return
    value = merged.unit * solution.objective + float(rules.arrived)
    yield LowerBound(merged.agent(-solution.dual[: len(merged.choice_act)]), DynamicCertificate(), value)
    yield UpperBound(merged.nature(solution.primal), None, value)


def without_decisions(rules: Rules) -> Iterator[LowerBound | UpperBound]:
    """Both players' idle policies, which are optimal if nobody ever moves."""
    arrived = float(rules.arrived)
    slack = np.inf if rules.reachable else 0.0
    yield LowerBound(idle_agent(rules.model), DynamicCertificate(), arrived - slack)
    yield UpperBound(constant_nature(rules.model, rules.base), BeliefCertificate(), arrived + slack)


def merged_size(rules: Rules, limit: int = MAX_NONZEROS) -> int:
    """About how many nonzeros the merged LP has. The count stops once it is past `limit`."""
    size, _ = _measure(rules, limit)
    return size


def advance(tables: Tables, history: Array, state: Array, is_last: bool) -> tuple[HistoryLayer, Array, Array]:
    """The layer of some pairs, and the histories and states of the next one's."""
    layout = tables.steps.layout
    pair, step = members(layout.by_state, state)
    _, choice = distinct(history[pair], layout.action[step])
    arrivals = arrivals_after(tables.steps, step[:0] if is_last else step)
    _, next_history = distinct(choice[arrivals.source], arrivals.public, arrivals.reading)
    first, next_pair = distinct(next_history, arrivals.state)
    layer = HistoryLayer(history, state, pair, step, choice, arrivals.source, arrivals.outcome, next_pair)
    return layer, next_history[first], arrivals.state[first]


def _measure(rules: Rules, limit: int) -> tuple[int, int]:
    """The size, and the largest horizon within `limit`."""
    size = 0
    for steps_before, size in enumerate(copy(_counted(rules))):
        if size > limit:
            return size, steps_before
    return size, rules.question.horizon


@lru_cache(maxsize=1)
def _counted(rules: Rules) -> Iterator[int]:
    """Each copy begins at the first size, and all share one count, so no step is counted twice."""
    return tee(_sizes(rules), 1)[0]


def _sizes(rules: Rules) -> Iterator[int]:
    """The size up to each step. Histories with the same states are counted together."""
    if not rules.reachable:
        return
    tables = tabulate(rules)
    outcomes = np.diff(tables.steps.outcomes)
    by_step = np.diff(tables.options.by_step) * (3 + outcomes * np.where(tables.free, 5, 1))
    by_state = sum_by(tables.steps.layout.state, by_step.astype(float), len(rules.model.states))
    start = first_beliefs(rules).supports
    history, state = start.support, start.state
    copies = np.ones(start.count)  # by history: how many it stands for
    size = 0
    for left in range(rules.question.horizon, 0, -1):
        size += int(copies[history] @ by_state[state])
        yield size
        first, kind = distinct(fingerprints(history, len(copies), state))
        kept = first[kind[history]] == history
        copies = sum_by(kind, copies, len(first))[kind]
        layer, history, state = advance(tables, history[kept], state[kept], left == 1)
        if not len(state):
            break
        of_parent = copies[layer.history[layer.pair[layer.act]]]
        copies = best_by(np.maximum, history[layer.next_pair], of_parent, history[-1] + 1)


def _all_layers(tables: Tables) -> tuple[HistoryLayer, Array]:
    """The layers end to end as one, numbered throughout, and the depth of each history."""
    start = first_beliefs(tables.steps.rules).supports
    history, state = start.support, start.state
    layers = []
    counts = []
    histories = pairs = acts = choices = 0
    for left in range(tables.steps.rules.question.horizon, 0, -1):
        layer, history, state = advance(tables, history, state, left == 1)
        layers.append(
            layer._replace(
                history=layer.history + histories,
                pair=layer.pair + pairs,
                choice=layer.choice + choices,
                act=layer.act + acts,
                next_pair=layer.next_pair + pairs + len(layer.state),
            )
        )
        counts.append(layer.history[-1] + 1)
        histories += counts[-1]
        pairs += len(layer.state)
        acts += len(layer.step)
        choices += layer.choice.max() + 1
        if not len(state):
            break
    return HistoryLayer(*map(np.concatenate, zip(*layers))), np.repeat(np.arange(len(counts)), counts)


class MergedTree:
    """All pairs of a history and a state, and the way from play on them back to policies."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.rules = tables.steps.rules
        self.layout = tables.steps.layout
        self.start = first_beliefs(self.rules)
        self.tree, self.depth = _all_layers(tables)
        self.choice_act, _ = distinct(self.tree.choice)
        self.choice_history = self.tree.history[self.tree.pair[self.choice_act]]

    def agent(self, plan: Array) -> AgentPolicy:
        """A node for each history that the realisation plan reaches."""
        owner = self.choice_history
        histories = len(self.depth)
        plan = np.maximum(plan, 0)
        unreached = sum_by(owner, plan, histories) == 0
        plan[pointers_of(owner, histories)[:-1][unreached]] = 1  # an LP can lose a tiny weight on the way down
        chance = plan / sum_by(owner, plan, histories)[owner]

        ways = self._ways_in()
        pair, _ = distinct(self.tree.history)  # one for each history
        # The last element stands for the start, whose choice is -1.
        played = np.r_[chance > NEGLIGIBLE, True]
        parent = np.r_[ways.choice[pair][owner], -1]
        while (played & ~played[parent]).any():
            played &= played[parent]
        reached = played[ways.choice[pair]]
        pair = pair[reached]
        node = np.r_[reached.cumsum() - 1, -1]
        kept = np.flatnonzero(played[:-1])
        moves = np.column_stack([node[owner[kept]], self.layout.action[self.tree.step[self.choice_act[kept]]]])
        source = node[np.r_[owner, -1][ways.choice[pair]]]
        public = self.rules.public[self.tree.state[pair]]
        edges = np.column_stack([source, ways.action[pair], public, ways.reading[pair], np.arange(len(pair))])
        return agent_controller(self.rules, Behaviour(self.depth[reached], moves, chance[kept], edges))

    def nature_playing(self, plays: Plays) -> NaturePolicy:
        """A node for each history of the agent."""
        rules = self.rules
        tree = self.tree
        if rules.certain:
            return constant_nature(rules.model, rules.base)
        ways = self._ways_in()
        keys = np.column_stack([np.r_[self.choice_history, ANY][ways.choice], ways.action, tree.state, ways.reading])
        policy = controller(self.tables, len(self.depth), plays, Routes(keys, tree.history, np.ones(len(keys))))
        return with_own_sight(self.tables, policy) if needs_memory(rules) else policy

    def _ways_in(self) -> _WaysIn:
        tree = self.tree
        arrival, _ = distinct(tree.next_pair)
        act = tree.act[arrival]
        at_start = np.full(len(self.start.chances), ANY)
        first_reading = self.start.observations[self.start.supports.support, 1]
        return _WaysIn(
            choice=np.r_[at_start, tree.choice[act]],
            action=np.r_[at_start, self.layout.action[tree.step[act]]],
            reading=np.r_[first_reading, self.layout.reading[tree.outcome[arrival]]],
        )


class MergedProgram(MergedTree):
    """The LP, with rewards in multiples of `unit`. A trial is an act under one of nature's options."""

    def __init__(self, tables: Tables) -> None:
        super().__init__(tables)
        self.unit = lp.unit_of(np.r_[tables.options.fixed, tables.options.reward])
        self.assembly = Assembly()
        self._add_values()
        self._add_flows()

    def nature(self, primal: Array) -> NaturePolicy:
        tree = self.tree
        inner = self.inner
        weight = np.where(primal[self.option_columns] > 1e-15, primal[self.option_columns], 0)
        flows = sum(factor * primal[column] for column, factor in self.outcome_flow)
        chances = np.clip(flows / np.where(weight > 0, weight, 1)[inner.trial], 0, 1)
        node = tree.history[tree.pair[inner.act]]
        return self.nature_playing(Plays(node, tree.step[inner.act], weight, inner.number, self.first_outcome, chances))

    def _add_values(self) -> None:
        """Row (h, a):  -v(h) + discount Σ_z v(h a z) + ... <= 0. `_add_flows` adds the rewards."""
        tree = self.tree
        assembly = self.assembly
        v = assembly.columns(len(self.depth), cost=self.depth == 0, free=True)
        assembly.add(assembly.rows(len(self.choice_act)), v[self.choice_history], -1.0)
        arrival, _ = distinct(tree.history[tree.next_pair])  # one for each history after the first ones
        assembly.add(tree.choice[tree.act[arrival]], v[len(v) - len(arrival) :], float(self.rules.model.discount))

    def _add_flows(self) -> None:
        tree = self.tree
        assembly = self.assembly
        m = assembly.columns(len(tree.state))
        starting = np.pad(self.start.chances, (0, len(m) - len(self.start.chances)))
        arriving = assembly.rows(len(m), rhs=starting, equal=True)
        assembly.add(arriving, m, 1.0)

        first, decision = distinct(tree.pair, self.layout.group[tree.step])
        inner = self.inner = Inner(self.layout, self.tables.options, tree.step, first, decision)
        deciding = assembly.rows(len(first), equal=True)
        w = assembly.columns(len(inner.chooser))
        assembly.add(deciding, m[tree.pair[first]], -1.0)
        assembly.add(deciding[inner.chooser], w, 1.0)
        self.option_columns = w[inner.column]  # by trial
        choice = tree.choice[inner.act]
        assembly.add(choice, self.option_columns, self.tables.options.fixed[inner.option] / self.unit)

        branch_flow = self._divided([(self.option_columns, np.ones(len(choice)))], inner.owner, *inner.rows)
        for column, factor in branch_flow:
            assembly.add(choice[inner.owner], column, factor * inner.reward / self.unit)
        self.outcome_flow = self._divided(branch_flow, inner.holder, *inner.sensors)

        self.first_outcome = pointers_of(inner.trial, len(choice))[:-1]  # by trial
        arrival, trial = members(pointers_of(inner.act, len(tree.step)), tree.act)
        rank = tree.outcome - self.tables.steps.outcomes[tree.step[tree.act]]
        outcome = self.first_outcome[trial] + rank[arrival]
        for column, factor in self.outcome_flow:
            assembly.add(arriving[tree.next_pair[arrival]], column[outcome], -factor[outcome])

    def _divided(self, whole: _Flow, owner: Array, low: Array, high: Array, total: Array) -> _Flow:
        """The parts of some flows F:  low F + e,  with 0 <= e <= (high - low) F  and  Σ e = (total - Σ low) F."""
        assembly = self.assembly
        loose = np.flatnonzero(low < high)
        first, row = distinct(owner[loose])
        divided = owner[loose[first]]
        excess = assembly.columns(len(loose))
        sums = assembly.rows(len(divided), equal=True)
        caps = assembly.rows(len(loose))
        assembly.add(sums[row], excess, 1.0)
        assembly.add(caps, excess, 1.0)
        spare = np.maximum(total - sum_by(owner, low, len(total)), 0)
        for column, factor in whole:
            assembly.add(sums, column[divided], -(factor * spare)[divided])
            assembly.add(caps, column[owner[loose]], (factor[owner] * (low - high))[loose])
        own = np.zeros(len(owner), int)
        own[loose] = excess
        return [*((column[owner], factor[owner] * low) for column, factor in whole), (own, 1.0 * (low < high))]
