"""The best case of a model whose agent sees the state: both players pull the same way.

The optimistic bound is the worst case of `choice_chain`, in which nature picks the actions too. The actions that it
picks there are the agent's policy, and that policy's own best case gives the other bound.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from posg import checker
from posg.arrays import Array, argmin_by, distinct, members, pointers_from
from posg.certificate import ValueCertificate
from posg.checker.legality import assignments_of
from posg.errors import InputError, TooLargeError, VerificationError
from posg.model import BLANK, Model
from posg.policy import ANY, FIRST, AgentPolicy, Draws, NaturePolicy, Table, constant_nature, idle_agent
from posg.question import Question
from posg.result import Result
from posg.standard_form import relaxed_form, standard_form
from posg.standard_form.best_case import ChoiceChain, choice_chain
from reductions.rules import Rules
from solvers.budget import Budget, Progress
from solvers.rules import rules_for

CHAIN_SHARE = 0.5  # of the time


class WorstCase(NamedTuple):
    """The functions of `solvers.certified`, to which the best case is reduced."""

    solve: Callable[..., Result]
    plan: Callable[..., Result]
    evaluate: Callable[..., Result]


def best_case(
    worst_case: WorstCase,
    model: Model,
    question: Question,
    exact: bool,
    tolerance: float,
    time_limit: float,
    progress: Progress | None,
) -> Result:
    """Bounds on the value of the best pair of policies."""
    budget = Budget(time_limit=time_limit)
    form = relaxed_form(model, question)
    rules = rules_for(form.model, form.question)
    if not rules.observable:
        raise InputError(
            "the best case is for a given policy, or for an agent that sees the state; add --fully-observed"
        )
    chain = choice_chain(form.model)
    if chain.is_lost:
        return _infinite(model, question, tolerance, rules)
    effort = {"tolerance": tolerance / 4, "time_limit": CHAIN_SHARE * time_limit, "progress": progress}
    with budget.interruptible():
        if question.horizon is None:
            optimistic = worst_case.plan(chain.model, chain.question(None), **effort)
        else:
            optimistic = worst_case.solve(chain.model, chain.question(form.question.horizon), exact=exact, **effort)
        agent = form.given_agent(_ChoiceReader(rules, chain, optimistic.nature).agent(budget))
        attained = worst_case.evaluate(
            agent, question, exact=exact, tolerance=tolerance / 4, time_limit=budget.remaining, optimum=False
        )
    result = replace(
        attained,
        bounds=(attained.bounds[0], optimistic.bounds[1])
        if model.sign > 0
        else (optimistic.bounds[0], attained.bounds[1]),
        bounds_of="game",
        rational=optimistic.rational and attained.rational,
        tolerance=float(tolerance),
        method=" + ".join(dict.fromkeys([*optimistic.method.split(" + "), attained.method])),
        agent_certificate=optimistic.agent_certificate,
        history=(),
        interrupted=optimistic.interrupted or attained.interrupted,
    )
    if optimistic.rational != attained.rational:  # a result has one arithmetic
        try:  # one side needed rationals to close, and the question is small
            result = replace(result, rational=True, bounds=checker.rederive(replace(result, rational=True)))
        except (TooLargeError, VerificationError):  # not every kind of certificate has a check in rationals
            result = replace(result, bounds=checker.rederive(result))
    reason = "It stopped early: the optimistic bound lets nature see the state and choose anew at each step."
    stopped = optimistic.stopped or attained.stopped or reason
    return replace(result, stopped=stopped if result.status == "bounded" else None, seconds=budget.elapsed)


def _infinite(model: Model, question: Question, tolerance: float, rules: Rules) -> Result:
    """The graph alone shows that the cost is infinite, so any two policies will do."""
    claimed = Result(
        model=model,
        question=question,
        bounds=(np.inf, np.inf),
        rational=False,
        bounds_of="game",
        tolerance=float(tolerance),
        method="none",
        seconds=0.0,
        agent=idle_agent(model),
        nature=constant_nature(standard_form(model, question).model, rules.base),
        agent_certificate=ValueCertificate(),
        nature_certificate=ValueCertificate(),
        objective=model.objective,
    )
    return replace(claimed, bounds=checker.rederive(claimed))


class _Places(NamedTuple):
    """Where runs of the chain are."""

    node: Array  # of nature
    state: Array


class _ChoiceReader:
    """Follows nature's policy in the chain. The agent has a node for each of nature's nodes with a state.

    Of a lottery it takes the likeliest outcome: where both players want the same, every outcome of a best one is best.
    """

    def __init__(self, rules: Rules, chain: ChoiceChain, nature: NaturePolicy) -> None:
        self.rules = rules
        self.chain = chain.model
        self.nature = nature
        self.points = assignments_of(nature)
        self.first_act = len(rules.model.states)
        self.act_action = np.array([action for _, action in chain.acts] + [FIRST])  # the last is for the chain's end
        readings = [rules.readings(state) for state in range(self.first_act)]
        self.readings_by_state = pointers_from(list(map(len, readings)))
        self.readings = np.array([reading for own in readings for reading in own])
        self.numbers: dict[tuple[int, int], int] = {}  # the agent's nodes from 1 on; node 0 is for all else

    def agent(self, budget: Budget) -> AgentPolicy:
        rules = self.rules
        state, reading, _ = rules.opening
        places = _Places(_likeliest(self.nature.begin(*self._seen(state)), len(state)), state)
        start_node, places = self._numbered(places)
        start = [np.array([[ANY, ANY, 0]]), np.column_stack([rules.public[state], reading, start_node])]
        moves = [np.array([[0, FIRST]])]
        edges = [np.array([[ANY, ANY, ANY, ANY, 0]])]
        time = 0
        while len(places.state) and time != rules.question.horizon and not (time and budget.expired):
            own_node = np.arange(len(self.numbers) - len(places.state), len(self.numbers)) + 1
            action, source, following = self._step(places)
            moves.append(np.column_stack([own_node, action]))
            next_node, next_places = self._numbered(following)
            edges.append(self._edges(own_node[source], following.state, next_node))
            places = next_places
            time += 1
        last_nodes = np.arange(len(self.numbers) - len(places.state), len(self.numbers)) + 1
        moves.append(np.column_stack([last_nodes, np.full(len(last_nodes), FIRST)]))
        return AgentPolicy(rules.model, len(self.numbers) + 1, _certain(start), _certain(moves), _certain(edges))

    def _step(self, places: _Places) -> tuple[Array, Array, _Places]:
        """The action in each place, and the places that can follow, each with the one that it follows."""
        assignment, source, target, chance = self._branches(places)
        # Of the chain's states that follow a choice, all but its end stand for an action.
        best = argmin_by(source, np.where(target == len(self.chain.states) - 1, 1.0, -chance), len(places.state))
        action = self.act_action[target[best] - self.first_act]
        acting = np.flatnonzero(action != FIRST)
        acts = self._followed(places.node[acting], assignment[acting], target[best[acting]])
        assignment, source, target, chance = self._branches(acts)
        kept = (chance > 0) & (self.rules.first_action[target] != ANY)
        source = source[kept]
        return action, acting[source], self._followed(acts.node[source], assignment[source], target[kept])

    def _branches(self, places: _Places) -> tuple[Array, Array, Array, Array]:
        """Nature's assignment in each place. Then by branch: its place, its next state and its probability."""
        flat = self.chain.flat
        only_action = np.zeros(len(places.state), int)
        assignment = _likeliest(self.nature.choose(places.node, places.state, only_action), len(places.state))
        source, branch = members(flat.by_step, flat.by_state[places.state])
        chances, which = flat.at(flat.moved[branch], self.points, assignment[source])
        return assignment, source, flat.target[branch], chances.astype(float)[which]

    def _followed(self, node: Array, assignment: Array, state: Array) -> _Places:
        drawn = self.nature.follow(node, assignment, np.zeros(len(node), int), *self._seen(state))
        return _Places(_likeliest(drawn, len(node)), state)

    def _seen(self, state: Array) -> list[Array]:
        return [np.full(len(state), BLANK), state, np.full(len(state), ANY), state + 1]

    def _numbered(self, places: _Places) -> tuple[Array, _Places]:
        """The agent's node for each place, and the places that are new, in the order of their nodes."""
        examples, case = distinct(*places)
        known = len(self.numbers)
        pairs = zip(places.node[examples].tolist(), places.state[examples].tolist())
        nodes = np.array([self.numbers.setdefault(pair, len(self.numbers) + 1) for pair in pairs], dtype=int)
        fresh = examples[nodes > known]
        return nodes[case], _Places(places.node[fresh], places.state[fresh])

    def _edges(self, node: Array, target: Array, next_node: Array) -> Array:
        """Rows (node, ANY, public label, reading, next node), for each reading that `target` can show."""
        owner, entry = members(self.readings_by_state, target)
        seen = [self.rules.public[target[owner]], self.readings[entry]]
        return np.column_stack([node[owner], np.full(len(owner), ANY), *seen, next_node[owner]])


def _likeliest(drawn: Draws, count: int) -> Array:
    query, value, chance = drawn
    return value[argmin_by(query, -chance, count)]


def _certain(parts: list[Array]) -> Table:
    """From rows that hold a key and then its one outcome."""
    rows = np.concatenate(parts)
    return Table(rows[:, :-1], rows[:, -1], np.ones(len(rows)))
