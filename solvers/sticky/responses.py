"""The worst case of a given controller where variables stick, at any horizon."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from posg import checker
from posg.certificate import UpperBound
from posg.policy import ANY, AgentPolicy
from reductions.rules import Rules
from solvers.best_response import finite_horizon, infinite_horizon
from solvers.budget import Budget
from solvers.mdp.natures import committing
from solvers.mdp.tables import InfiniteHorizonRules
from solvers.method import Answers
from solvers.rounding import exact_point
from solvers.sticky.coordinates import tracked_variables
from solvers.sticky.partial_game import in_model, points_game
from solvers.sticky.partial_response import PartialResponse
from solvers.sticky.point_lists import PointLists
from solvers.sticky.static_response import StaticResponse

SEARCHES = 6
FIRST_ACCURACY = 1e-2  # of the value
TIGHTER = 30  # from one accuracy to the next
CHECK_SHARE = 0.45  # of the time that is left is for a proof, so that as much remains for its check
MAX_POINTS = 48
STALE_ROUNDS = 4


def worst_case(rules: Rules, agent: AgentPolicy, budget: Budget, both_sides: bool = True) -> Answers:
    """Ever closer bounds. Without `both_sides`, just the lower ones."""
    first = explored(rules, agent, budget)
    if both_sides:
        yield static_upper_bound(rules, first, budget)
    if not math.isfinite(first.upper):
        return
    if rules.question.stickiness != "full":
        yield from _under_partial_stickiness(rules, first, budget, both_sides)
        return
    size = max(abs(first.upper), budget.scale * 1e-3, 1e-300)
    allowed = max(budget.allowed_gap(first.upper, first.upper), 1e-11 * size)
    accuracy = max(FIRST_ACCURACY * size, allowed)
    response = first
    while True:
        response = response.with_accuracy(accuracy / 2)
        response.prove(accuracy / 2, budget.part(CHECK_SHARE))
        if response.lower > -math.inf:
            yield response.lower_bound()
        if both_sides and response.upper < first.upper:
            first = response
            yield static_upper_bound(rules, response, budget)
        budget.report(response.lower, response.upper)
        if accuracy <= allowed or response.upper - response.lower > accuracy:
            return
        accuracy = max(accuracy / TIGHTER, allowed)


def explored(rules: Rules, agent: AgentPolicy, budget: Budget) -> StaticResponse:
    """The controller's worst points under full stickiness, as far as local searches can tell."""
    response = StaticResponse(rules, agent, tracked_variables(rules), 0.0, budget)
    response.explore([rules.base], SEARCHES)
    return response


def static_upper_bound(rules: Rules, response: StaticResponse, budget: Budget) -> UpperBound:
    """Nature keeps to the worst point, under agent first for each first action. That is legal under any stickiness."""
    worst = response.worst()
    slack = min(1e-4, math.sqrt(budget.tolerance) / 100)  # near a minimum the value is flat
    points = [exact_point(rules.model.uncertainty, minimum.point, slack) for minimum in worst]
    action = response.first_actions if rules.question.agent_first else np.array([ANY])
    nature = committing(rules, points, action, np.arange(len(points)), np.ones(len(points)))
    if isinstance(rules, InfiniteHorizonRules):
        return infinite_horizon.upper_bound_against(rules, nature, response.agent, budget)
    return UpperBound(nature, None, response.upper)


def _under_partial_stickiness(rules: Rules, static: StaticResponse, budget: Budget, both_sides: bool) -> Answers:
    """Refine the cells, and answer each time that the work so far has doubled."""
    uncertainty = rules.model.uncertainty
    lists = PointLists(rules, [exact_point(uncertainty, minimum.point, 1e-4) for minimum in static.worst()])
    upper = static.upper
    size = max(abs(upper), budget.scale * 1e-3, 1e-300)
    allowed = max(budget.allowed_gap(upper, upper), 1e-11 * size)
    response: PartialResponse | None = None
    best = -math.inf
    stale = 0
    while stale < STALE_ROUNDS and upper - best > allowed:
        accuracy = max(min(upper - best, FIRST_ACCURACY * size) / 10, allowed / 2)
        response = PartialResponse(rules, static.with_accuracy(accuracy), response)
        response.prove(upper, accuracy, budget.part(seconds=max(budget.spent, 0.2)), budget.part(CHECK_SHARE))
        stale = 0 if response.lower > best + allowed / 100 else stale + 1
        if response.lower > best:
            best = response.lower
            yield response.lower_bound()
        if both_sides and rules.question.nature_sees == "all" and response.runs:
            lists.grow(response.runs, response.static, len(lists) + 2)
            lists.trim(MAX_POINTS)
            for found in _responses_on_points(rules, static.agent, lists, budget.part(0.3)):
                if found.estimate < upper:
                    upper = found.estimate
                    yield found
        budget.report(best, upper)


def _responses_on_points(rules: Rules, agent: AgentPolicy, lists: PointLists, budget: Budget) -> Iterator[UpperBound]:
    """Nothing sticks in the game on the points, so nature's best response there is the usual one."""
    game = points_game(rules, lists.factors())
    own = type(rules)(game.model, game.question)
    agent = replace(agent, model=game.model)
    if isinstance(own, InfiniteHorizonRules):
        answers = infinite_horizon.worst_case(own, agent, budget)
    else:
        answers = finite_horizon.worst_case(own, agent, budget, exact=False)
    if first := next((found for found in answers if isinstance(found, UpperBound)), None):
        # Against random nodes nature earns less than its own figure says, since its copy of the controller strays.
        held_to = checker.upper_bound(game.model, game.question, first.policy, first.certificate, False, agent)
        yield in_model(rules, game, first._replace(estimate=float(held_to)))
