"""Where the default methods hand over to this package. This module loads neither numba nor SciPy."""

from collections.abc import Iterator
from pkgutil import resolve_name

from posg.certificate import AffineCertificate, LowerBound, PointsCertificate
from posg.errors import TooLargeError, VerificationError
from posg.policy import AgentPolicy
from reductions.rules import Rules
from solvers.budget import Budget
from solvers.estimates import BestEstimates
from solvers.method import Answers, Stage, Stages

POINT_SETS = "point-sets"
AFFINE = "affine-response"
# These load numba, so they are imported on first use.
_WORST_CASE = "solvers.sticky.responses:worst_case"
_ALTERNATE = "solvers.sticky.undiscounted:alternate"
FEW_STATES = 20
QUICK_SHARE = 0.06  # of the time: with few states, the cautious question needs no more
SLOW_SHARE = 0.4
UNDISCOUNTED_SHARE = 0.6  # for finding a controller, before its true worst case is


def has_affine_bounds(rules: Rules) -> bool:
    """Whether something sticks, and in few enough variables for values that are affine in them."""
    if rules.question.stickiness == "zero" or rules.certain or not rules.reachable:
        return False
    from solvers.sticky.coordinates import tracked_variables  # loads SciPy

    try:
        return bool(tracked_variables(rules))
    except TooLargeError:
        return False


def with_point_sets(cautious: Stages, rules: Rules, budget: Budget, exact: bool = False) -> Iterator[Stage]:
    """The `cautious` stages for a part of the time, and then the cutting planes, from their best controller on."""
    is_quick = len(rules.reachable) <= FEW_STATES and has_affine_bounds(rules)
    best = BestEstimates()
    first = budget.part(QUICK_SHARE if is_quick else SLOW_SHARE, reports=True)
    yield from best.watching(cautious(first))
    was_cut_short = first.nearly_over
    yield Stage(POINT_SETS, _point_sets(rules, budget, best.guarantee, exact))
    if was_cut_short and budget.remaining > 1.2 * first.time_limit:  # the cutting planes gave up early
        yield from cautious(budget)


def point_sets_alone(rules: Rules, budget: Budget, exact: bool) -> Stage:
    return Stage(POINT_SETS, _point_sets(rules, budget, None, exact))


def with_sticky_bounds(others: Stages, rules: Rules, budget: Budget) -> Iterator[Stage]:
    """Without a horizon. The `others` let nature choose anew at each step, unless all of U is a list of scenarios."""
    if not has_affine_bounds(rules) or (rules.question.stickiness == "full" and _has_only_scenarios(rules)):
        yield from others(budget)
    elif rules.model.discount < 1:
        yield from with_point_sets(others, rules, budget)
    else:
        best = BestEstimates()
        yield from best.watching(others(budget.part(UNDISCOUNTED_SHARE, reports=True)))
        if best.guarantee:
            yield Stage(AFFINE, _defined(_ALTERNATE, rules, best.guarantee.policy, budget))


def with_affine_response(others: Stages, rules: Rules, policy: AgentPolicy, budget: Budget) -> Iterator[Stage]:
    """The `others` bound a policy's worst case, and get a short turn first, in which they may close small questions."""
    if has_affine_bounds(rules):
        yield from others(budget.part(QUICK_SHARE, reports=True))
        yield Stage(AFFINE, _defined(_WORST_CASE, rules, policy, budget.part(0.9, reports=True)))
        if budget.nearly_over:
            return
    yield from others(budget)


def _has_only_scenarios(rules: Rules) -> bool:
    from solvers.sticky.coordinates import tracked_variables

    uncertainty = rules.model.uncertainty
    return all(uncertainty.blocks[number].is_finite for number in uncertainty.blocks_of(tracked_variables(rules)))


def _point_sets(rules: Rules, budget: Budget, cautious: LowerBound | None, exact: bool) -> Answers:
    from solvers.best_response import finite_horizon
    from solvers.sticky.cutting_planes import point_sets  # loads numba

    for found in point_sets(rules, budget, cautious) if rules.reachable else ():
        if not (exact and isinstance(found.certificate, AffineCertificate | PointsCertificate)):
            yield found
        elif isinstance(found, LowerBound):  # the controller needs a certificate that can be checked in rationals
            proofs = finite_horizon.worst_case(rules, found.policy, budget.part(0.2, seconds=budget.spent), exact)
            yield from (proof for proof in proofs if isinstance(proof, LowerBound))


def _defined(solver: str, rules: Rules, policy: AgentPolicy, budget: Budget) -> Answers:
    try:
        yield from resolve_name(solver)(rules, policy, budget)
    except VerificationError:  # the policy has no rule for an outcome that is written down but cannot happen
        return
