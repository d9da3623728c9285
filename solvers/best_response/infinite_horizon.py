"""The worst case of a finite-state controller without a horizon.

The lower bound is its value against a nature that sees state and node, which may be more than the question allows.
Each upper bound is its value against one legal policy of nature.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from posg.certificate import LowerBound, UpperBound, ValueCertificate
from posg.errors import TooLargeError
from posg.objective import HELPED_COST
from posg.policy import ANY, AgentPolicy, NaturePolicy, constant_nature
from solvers.budget import Budget
from solvers.mdp import natures
from solvers.mdp.certificates import upper_bound_of
from solvers.mdp.evaluation import evaluations, value_parts
from solvers.mdp.game import StochasticGame
from solvers.mdp.product import MAX_LINKS
from solvers.mdp.tables import InfiniteHorizonRules

MAX_RANDOM_COPY_LINKS = 3_000_000  # if the controller's edges are random, nature's copy of it squares the nodes


def worst_case(rules: InfiniteHorizonRules, policy: AgentPolicy, budget: Budget) -> Iterator[LowerBound | UpperBound]:
    """Lower bounds for the policy, and legal responses of nature that hold it down."""
    if rules.model.objective is HELPED_COST:  # the checker needs no values to see that the policy stalls
        yield LowerBound(policy, ValueCertificate(), -math.inf)
    for bound, games in evaluations(rules, policy, budget):
        yield bound
        if len(games) > 1:
            yield upper_bound_against(rules, _committing_response(games), policy, budget)
        else:
            yield from _dynamic_responses(games[0], policy, budget)


def controller_lower_bounds(rules: InfiniteHorizonRules, policy: AgentPolicy, budget: Budget) -> Iterator[LowerBound]:
    """For a planner's result. The first few are found even if the time has run out; finer cells of U take the rest."""
    for number, (bound, _) in enumerate(evaluations(rules, policy, Budget())):
        yield bound
        if number >= 20 or (number >= 3 and budget.expired):
            return


def upper_bound_against(
    rules: InfiniteHorizonRules, nature: NaturePolicy, policy: AgentPolicy, budget: Budget, limit: int = MAX_LINKS
) -> UpperBound:
    return upper_bound_of(natures.against(rules, nature, policy, budget, limit))


def _dynamic_responses(game: StochasticGame, policy: AgentPolicy, budget: Budget) -> Iterator[UpperBound]:
    """Nature's best response as far as the question allows it: by node and state, by state, and at one point of U."""
    rules = game.rules
    tables = game.tables
    if rules.certain:
        yield upper_bound_against(rules, constant_nature(rules.model, rules.base), policy, budget)
        return
    if natures.sees_state(rules) and rules.question.nature_sees == "all":
        is_random = any(len(table.values) > len(table.rule_keys) for table in (policy.start, policy.edges))
        with suppress(TooLargeError):
            nature = natures.tracking(tables, natures.plays_of(game), policy)
            yield upper_bound_against(rules, nature, policy, budget, MAX_RANDOM_COPY_LINKS if is_random else MAX_LINKS)
    plays = natures.plays_of(game, game.visits())
    if natures.sees_state(rules) or natures.infers_state(rules):
        nature = natures.memoryless(tables, natures.one_option_per_group(game, plays))
        yield upper_bound_against(rules, nature, policy, budget)
    yield upper_bound_against(rules, constant_nature(rules.model, natures.mean_point(tables, plays)), policy, budget)


def _committing_response(games: list[StochasticGame]) -> NaturePolicy:
    """From a game for each scenario: nature keeps to the worst one, under agent first for each first action."""
    rules = games[0].rules
    points = []
    for game, scenario in zip(games, rules.scenarios):
        point = list(natures.mean_point(game.tables, natures.plays_of(game, game.visits())))
        for variable, (value, _) in scenario.items():
            point[variable] = value
        points.append(point)
    worst_scenario = np.array([value_parts(game) for game in games]).argmin(axis=0)
    action = np.arange(len(worst_scenario)) if rules.question.agent_first else np.array([ANY])
    return natures.committing(rules, points, action, worst_scenario, np.ones(len(action)))
