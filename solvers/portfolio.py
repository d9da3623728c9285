"""Which solvers run, and in what order. Cheap sound bounds come first, and each later stage can only improve on them.

Stages are listed lazily, so the work of choosing one is spared once the bounds have met.
"""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from posg.arrays import distinct, members
from posg.certificate import LowerBound, UpperBound
from posg.errors import TooLargeError
from reductions.rules import Rules
from solvers import cautious
from solvers.belief import cutting_planes, merged
from solvers.budget import Budget
from solvers.mdp import backward_induction
from solvers.method import Answers, Method, Stage
from solvers.methods import METHODS, method_named
from solvers.sight.stages import with_descent
from solvers.sticky.stages import point_sets_alone, with_point_sets, with_sticky_bounds
from solvers.tree import cfr

if TYPE_CHECKING:
    from solvers.mdp.tables import InfiniteHorizonRules

QUICK_LP = 1.0  # seconds, which is about what loading the compiled search takes
WIDE = 40  # states in a belief: past this, mixtures of belief points bound a neighbour poorly
VERY_WIDE = 500  # states at the start: from here on, cutting planes may beat the search over beliefs
NONZEROS_PER_HISTORY = 10_000  # of the merged LP, which they need too
SECONDS_PER_NONZERO = 3e-6
FEW_HISTORIES = 100  # of the agent: up to here the double oracle is about as quick as the cautious question
SOME_HISTORIES = 500  # up to here CFR is about as quick, too
FEW_SEQUENCES = 1_000_000  # of nature, up to which that holds
FIRST_TURN = 1.5  # seconds for the double oracle: what loading the compiled loops and answering that question may take
CAUTIOUS_SECONDS = 3.0
CFR_HISTORIES = 100_000  # past this, CFR shares the time with descent
MANY_HISTORIES = 2e6  # past this the double oracle may not finish a round
SEARCH_SHARE = 0.5  # without a discount: of the time, which the search over beliefs gets in any case
GAINING = 0.7  # it keeps the rest while its gap is at most this much of what it was at half the time
NEAR = 2.0  # and at most this many times the smaller end: a huge gap halves often, and is still of no use
LARGE_MODEL = 2_000  # outcomes of all steps: past this, a search over beliefs takes a while to give its first bounds
LARGE_RUN = 300_000  # the same, times the horizon
LONG_HORIZON = 500


def with_horizon(rules: Rules, budget: Budget, exact: bool) -> Iterator[Stage]:
    """The default for `solve`."""
    is_robust_mdp = backward_induction.applies(rules)
    one_pass = Stage("backward-induction", backward_induction.backward_induction(rules, budget))
    if is_robust_mdp and _one_pass_is_quick(rules, budget):
        yield one_pass
    cuts_seconds = math.inf if is_robust_mdp or exact else _seconds_of_cuts(rules)
    cuts = METHODS["merged-cuts"].run(rules, budget)
    if cuts_seconds < budget.remaining:
        yield cuts
    yield from first_bounds(rules, budget, exact)
    if not exact and horizon_is_negligible(rules, budget):
        from solvers import stationary  # loads numba

        stages = without_horizon(stationary.without_horizon(rules), budget, cheap_first=False)
        yield from stationary.at_the_horizon(rules, stages, budget, walk=False)
        if budget.nearly_over:
            return
    if is_robust_mdp:
        yield one_pass  # which has nothing more to give if it has run already
    if cuts_seconds < math.inf:
        yield cuts  # likewise
    histories = _log_histories(rules)
    is_long = histories > math.log(MANY_HISTORIES)
    if cautious.applies(rules):
        yield from _cautious_game(rules, budget, exact, is_long)
    elif rules.memoryless:
        if not exact or is_long:
            yield Stage("point-sets", _dynamic_points(rules, budget))
        yield METHODS["double-oracle"].run(rules, budget, exact)
    elif is_long:
        any_sight = partial(with_point_sets, partial(_cautious_lower_bound, rules), rules, exact=exact)
        yield from any_sight(budget) if exact else with_descent(any_sight, rules, budget)
        yield METHODS["double-oracle"].run(rules, budget, exact)
    else:
        yield from _on_the_tree(rules, budget, exact, histories)


def without_horizon(
    rules: InfiniteHorizonRules, budget: Budget, cheap_first: bool = True, seed: int = 0, **options: Any
) -> Iterator[Stage]:
    """The default for `plan`. `options` go to the method that it chooses."""
    dynamic = partial(_against_a_dynamic_nature, rules, cheap_first=cheap_first, seed=seed, **options)
    any_sight = dynamic if options else partial(with_sticky_bounds, dynamic, rules)
    return with_descent(any_sight, rules, budget, seed)


def _against_a_dynamic_nature(
    rules: InfiniteHorizonRules, budget: Budget, cheap_first: bool, seed: int, **options: Any
) -> Iterator[Stage]:
    """Bounds that hold under any semantics. They meet if nothing sticks and nature sees all, or has only scenarios."""
    # An agent that sees the state may still learn which scenario it is in.
    has_one_scenario = len(rules.scenarios) < 2
    if rules.observable and has_one_scenario:
        yield method_named("plan", "policy-iteration", options).run(rules, budget)
        return
    name = "controller" if rules.model.discount == 1 and has_one_scenario else "hsvi"
    method = method_named("plan", name, options)
    if name == "controller" and not options:
        yield from _before(METHODS["hsvi"], rules, budget)
        yield METHODS["hsvi"].run(rules, _while_it_gains(budget))
    elif cheap_first:
        yield from _before(method, rules, budget)
    yield method.run(rules, budget, seed=seed, **options)


def named(method: Method, rules: Rules, budget: Budget, exact: bool = False, **options: Any) -> Iterator[Stage]:
    """The method that the user chose, after those cheap bounds that do not take the place of its own."""
    if rules.question.horizon is None:
        yield from _before(method, rules, budget)  # type: ignore[arg-type]
    else:
        yield from first_bounds(rules, budget, exact)
    yield method.run(rules, budget, exact, **options)


def first_bounds(rules: Rules, budget: Budget, exact: bool) -> Iterator[Stage]:
    """For a horizon: one repeated action and the robust MDP, unless the question is so small as not to need them."""
    if is_large(rules):
        from solvers import stationary  # loads numba

        infinite = stationary.without_horizon(rules)
        yield from stationary.at_the_horizon(rules, _blind_and_observed(infinite, budget), budget, exact)


def is_large(rules: Rules) -> bool:
    """Whether a pass over all the steps of a run with a horizon takes a noticeable time."""
    horizon = rules.question.horizon
    flat = rules.model.flat
    outcomes = np.diff(flat.outcomes[flat.by_state])[rules.reachable].sum()  # a short run meets few of many states
    return horizon > LONG_HORIZON or (horizon > 1 and horizon * int(outcomes) > LARGE_RUN)


def horizon_is_negligible(rules: Rules, budget: Budget) -> bool:
    """Whether what follows the horizon is discounted to far below the tolerance."""
    return float(rules.model.discount) ** rules.question.horizon < budget.tolerance / 100


def _seconds_of_cuts(rules: Rules) -> float:
    """Roughly what cutting planes take where a few histories each hold very many states; elsewhere infinity."""
    if len(rules.starts) < VERY_WIDE or not rules.question.horizon or rules.certain or not cautious.applies(rules):
        return math.inf
    histories = math.exp(min(_log_histories(rules), 100))
    if histories * NONZEROS_PER_HISTORY > cutting_planes.MAX_SIZE:
        return math.inf
    size = merged.merged_size(rules, cutting_planes.MAX_SIZE)
    is_wide = histories * NONZEROS_PER_HISTORY < size <= cutting_planes.MAX_SIZE
    return SECONDS_PER_NONZERO * size if is_wide and not cautious.has_small_lp(rules) else math.inf


def _one_pass_is_quick(rules: Rules, budget: Budget) -> bool:
    """Whether backward induction needs no cheaper answer before it, and none could take its place."""
    allowed = QUICK_LP if horizon_is_negligible(rules, budget) else math.inf
    return backward_induction.expected_seconds(rules) < min(allowed, budget.remaining / 3)


def _before(method: Method, rules: InfiniteHorizonRules, budget: Budget) -> Iterator[Stage]:
    """Without a horizon: the cheap bounds that go before a method."""
    if method.own == "neither" and not rules.observable and len(rules.model.flat.reading) > LARGE_MODEL:
        yield from _blind_and_observed(rules, budget)
    elif method.own == "policy":
        yield _observed(rules, budget.part())


def _while_it_gains(budget: Budget) -> Budget:
    """A share of the time, which grows to all of it while the reported bounds are near and keep closing."""
    part = budget.part()
    kept_back = (1 - SEARCH_SHARE) * budget.remaining if budget.remaining < math.inf else 0.0
    times: list[float] = []
    gaps: list[float] = []

    def watch(_: float, lower: float, upper: float) -> None:
        budget.report(lower, upper)
        times.append(part.spent)
        gaps.append(upper - lower)
        gap_before = gaps[max(bisect(times, part.spent / 2) - 1, 0)]
        is_near = gaps[-1] < NEAR * min(abs(lower), abs(upper))
        part.reserve(0.0 if is_near and gaps[-1] < GAINING * gap_before else kept_back)

    part.progress = watch
    part.reserve(kept_back)
    return part


def _blind_and_observed(rules: InfiniteHorizonRules, budget: Budget) -> Iterator[Stage]:
    from solvers.mdp.blind import blind_lower_bound

    if rules.reachable:
        yield Stage("one-action", blind_lower_bound(rules, budget.part(0.5)))
        yield _observed(rules, budget.part(0.7))


def _observed(rules: InfiniteHorizonRules, budget: Budget) -> Stage:
    """Nature's choices against an agent that sees the state bound every other agent too."""
    from solvers.mdp.robust import fully_observed_bound

    return Stage("robust-mdp", fully_observed_bound(rules, budget))


def _cautious_game(rules: Rules, budget: Budget, exact: bool, is_long: bool) -> Iterator[Stage]:
    """Where nothing sticks and nature sees all: the faster method, and then those that may close what it leaves."""
    merged_lp, point_search = METHODS["merged-lp"], METHODS["point-search"]
    if not exact or is_long:
        if cautious.has_small_lp(rules):
            # A small LP can still be a hard one, and on short beliefs the search is then faster.
            is_narrow = len(rules.reachable) <= WIDE
            yield merged_lp.run(rules, budget.part(seconds=QUICK_LP, reports=True) if is_narrow else budget)
        yield point_search.run(rules, budget)
        if cautious.fits_an_lp(rules):
            yield merged_lp.run(rules, budget)
    yield METHODS["double-oracle"].run(rules, budget, exact)
    if exact and rules.finite:
        yield METHODS["sequence-form"].run(rules, budget, exact)
    if exact and not is_long:
        yield point_search.run(rules, budget)


def _on_the_tree(rules: Rules, budget: Budget, exact: bool, log_histories: float) -> Iterator[Stage]:
    """Something sticks or nature sees less than all, and the horizon is short enough for a tree of histories."""
    uses_cfr = cfr.applies(rules) and not exact
    is_small = log_histories < math.log(SOME_HISTORIES)
    # These often close the game in the time of the cautious question, the first before the compiled loops have loaded.
    if log_histories < math.log(FEW_HISTORIES):
        yield METHODS["double-oracle"].run(rules, budget.part(0.2, seconds=FIRST_TURN, reports=True), exact)
    if uses_cfr and is_small:
        yield Stage("cfr", _quick_cfr(rules, budget.part(0.2, seconds=1.0, reports=True)))
    # No answer should guarantee less than the cautious one, so under a short limit that comes before all else.
    yield from _cautious_lower_bound(rules, budget.part(0.9, seconds=max(CAUTIOUS_SECONDS, 0.3 * budget.remaining)))
    if not exact and log_histories > math.log(CFR_HISTORIES if uses_cfr else SOME_HISTORIES):
        yield from with_descent(lambda _: (), rules, budget.part(0.5, reports=True))  # the tree may not get far
    if uses_cfr:
        if is_small:  # the last digits are an LP's job
            yield METHODS["double-oracle"].run(rules, budget.part(0.5, seconds=3.0, reports=True))
        yield METHODS["cfr"].run(rules, budget.part(0.85 if is_small else 1.0, reports=True))
    yield METHODS["double-oracle"].run(rules, budget, exact, patience=0.4)
    if exact and rules.finite:
        yield METHODS["sequence-form"].run(rules, budget, exact)
    if exact:
        yield point_sets_alone(rules, budget, exact)
    else:
        yield from with_descent(lambda part: [point_sets_alone(rules, part, exact)], rules, budget)


def _quick_cfr(rules: Rules, budget: Budget) -> Answers:
    """Nothing if nature's tree is large. Then even one epoch and its check may use up a short time limit."""
    _, bounds = METHODS["cfr"].run(rules, budget, max_sequences=FEW_SEQUENCES)
    with suppress(TooLargeError):
        yield from bounds


def _cautious_lower_bound(rules: Rules, budget: Budget) -> Iterator[Stage]:
    """What the agent can guarantee where nothing sticks and nature sees all."""
    relaxed = cautious.relaxed(rules)

    def lower_bounds() -> Iterator[LowerBound | UpperBound]:
        solver = cautious.fastest if cautious.applies(relaxed) else _dynamic_points
        bounds = cautious.until_closed(solver, relaxed, budget.part())  # whose progress is on another question
        return (found for found in bounds if isinstance(found, LowerBound))

    if not rules.certain:
        yield Stage("cautious", lower_bounds())


def _dynamic_points(rules: Rules, budget: Budget) -> Answers:
    from solvers.curved_steps import dynamic_points  # loads the best responses, which few quick questions need

    return dynamic_points(rules, budget)


def _log_histories(rules: Rules) -> float:
    """The logarithm of about how many histories the agent has, from the branching of the first few states."""
    flat = rules.model.flat
    states = np.array(rules.reachable[:50], dtype=int)
    _, steps = members(flat.by_state, states)
    step, outcome = members(flat.outcomes, steps)
    target = flat.target[flat.branch[outcome]]
    goes_on = rules.first_action[target] >= 0
    signals, _ = distinct(step[goes_on], rules.public[target[goes_on]], flat.reading[outcome[goes_on]])
    branching = max(1.0, len(signals) / max(1, len(states)))
    return (rules.question.horizon - 1) * math.log(branching)
