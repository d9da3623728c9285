"""Where the default methods hand over to this package. This module loads no numba."""

from collections.abc import Iterator

from posg.policy import AgentPolicy
from reductions.rules import Rules
from solvers.budget import Budget
from solvers.estimates import BestEstimates
from solvers.method import Stage, Stages
from solvers.methods import METHODS
from solvers.sight.scope import hides_something, refusal

FEW_STATES = 20
QUICK_SHARE = 0.05  # of the time: with few states, the cautious and the static value need no more
SLOW_SHARE = 0.5  # with many, or where variables stick
QUICK_SECONDS = 1.5  # about what loading the compiled search takes


def with_descent(others: Stages, rules: Rules, budget: Budget, seed: int = 0) -> Iterator[Stage]:
    """The `others`, whose bounds hold under any sight. Where nature sees less than all, descent goes on from them.

    They get the time back if it gives up.
    """
    if hides_something(rules) and not refusal(rules):
        from solvers.sight import descent  # loads numba

        if any(descent.games_of(rules)):
            is_quick = len(rules.reachable) <= FEW_STATES and not rules.stickable
            seconds = max(QUICK_SHARE * budget.remaining, QUICK_SECONDS) if is_quick else budget.remaining
            best = BestEstimates()
            yield from best.watching(others(budget.part(SLOW_SHARE, seconds, reports=True)))
            yield METHODS["exploitability-descent"].run(rules, budget, seed=seed, known=best)
            if budget.nearly_over:
                return
    yield from others(budget)


def with_true_response(others: Stages, rules: Rules, policy: AgentPolicy, budget: Budget) -> Iterator[Stage]:
    """The `others` bound a policy's worst case. Where something is hidden from nature, its POMDP may do so better."""
    draws_nodes = any(len(table.values) > len(table.rule_keys) for table in (policy.start, policy.edges))
    if (hides_something(rules) or (draws_nodes and not rules.certain)) and not refusal(rules):
        seconds = budget.remaining if rules.stickable else QUICK_SECONDS
        yield from others(budget.part(SLOW_SHARE, seconds, reports=True))
        from solvers.sight.evaluation import worst_case  # loads numba

        yield Stage("nature-pomdp", worst_case(rules, policy, budget.part(0.9, reports=True)))
        if budget.nearly_over:
            return
    yield from others(budget)
