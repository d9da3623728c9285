"""Without a horizon: which discounted games the search over beliefs is run on, for a question."""

from contextlib import suppress

from posg.model import Model
from posg.numbers import Q
from solvers.belief.baseline_growth import FarthestPoints, ValueIteration
from solvers.belief.growth import HeuristicSearch
from solvers.belief.infinite_horizon import MIN_CONTROLLER_CELLS, DiscountedAnswers, cautious_game
from solvers.belief.search import BeliefSearch, GrowthRule
from solvers.belief.undiscounted import LongRunSearch, StandIn
from solvers.budget import Budget, OutOfTimeError
from solvers.mdp import natures
from solvers.mdp.evaluation import robust_values
from solvers.mdp.robust import fully_observed_bound
from solvers.mdp.tables import InfiniteHorizonRules, pinned, tabulate
from solvers.method import Answers
from solvers.sticky.scenarios import ScenarioAnswers, ScenarioSolver, scenario_points

GROWTH_RULES: dict[str, GrowthRule] = {
    "hsvi": HeuristicSearch,
    "pbvi": FarthestPoints,
    "value-iteration": ValueIteration,
}
# Without a discount the baselines run with these in turn, each for a share of the time that is left.
BASELINE_DISCOUNTS = ((Q(99, 100), 0.4), (Q(999, 1000), 1.0))
LONG_RUN_DISCOUNT = Q(995, 1000)  # above this, HSVI closes cycles by policy iteration
PATIENCES = (1, 100)  # of the stand-ins that HSVI runs on in turn


def over_beliefs(rules: InfiniteHorizonRules, budget: Budget, method: str) -> Answers:
    growth = GROWTH_RULES[method]
    if rules.model.discount < 1:
        if method == "hsvi" and rules.model.discount > LONG_RUN_DISCOUNT:
            growth = LongRunSearch
        yield from _discounted(rules, budget, growth, rules.model.discount)
        return
    yield from fully_observed_bound(rules, budget)
    if method != "hsvi":
        for discount, share in BASELINE_DISCOUNTS:
            with suppress(OutOfTimeError):
                yield from _discounted(rules, budget.part(share), growth, discount)
        return
    for patience in PATIENCES:
        if patience == 1 or budget.remaining > budget.spent:
            stand_in = StandIn(rules, budget, patience)
            yield from _discounted(rules, budget, stand_in.growth, stand_in.discount, stand_in.model(rules.model))


def _discounted(
    rules: InfiniteHorizonRules, budget: Budget, growth: GrowthRule, discount: Q, model: Model | None = None
) -> Answers:
    """`model` may stand in for that of the rules, with other amounts."""
    model = model or rules.model
    if points := scenario_points(rules):
        yield from ScenarioAnswers(rules, ScenarioSolver(rules, points, budget, growth, discount, model)).run(budget)
        return
    is_cautious = rules.question.stickiness == "zero" and rules.question.nature_sees == "all"
    is_exact = rules.certain or (is_cautious and _options_are_legal(rules))
    own = budget if is_exact else budget.part(0.5)
    cautious = DiscountedAnswers(rules, BeliefSearch(cautious_game(rules, model, discount), own, growth))
    yield from cautious.run(own, both_sides=is_exact or is_cautious)
    if is_exact:
        return
    # The cautious lower bound holds, and any one model bounds the other end. Take nature's mean against the controller.
    lower, upper = cautious.search.interval()
    policy = cautious.small_controller(1e-4 * max(abs(lower), abs(upper)), MIN_CONTROLLER_CELLS)
    game = robust_values(rules, policy)
    point = natures.mean_point(game.tables, natures.plays_of(game, game.visits()))
    yield from fully_observed_bound(rules, Budget(scale=budget.scale))
    rest = budget.part()
    search = BeliefSearch(cautious_game(rules, pinned(model, point), discount), rest, growth)
    yield from DiscountedAnswers(rules, search, point).run(rest)


def _options_are_legal(rules: InfiniteHorizonRules) -> bool:
    """Whether every option of nature is a true step, and not just a control point that bounds one."""
    return all(point.corner for points in tabulate(rules).control_points for point in points)
