"""The search over beliefs as a method for a horizon, where nothing sticks and nature sees all."""

from posg.certificate import DynamicCertificate, LowerBound, UpperBound
from posg.errors import InputError
from reductions.rules import Rules
from solvers.belief.baseline_growth import ValueIteration
from solvers.belief.merged import without_decisions
from solvers.belief.schedule import anytime
from solvers.belief.search import BeliefSearch, GrowthRule
from solvers.budget import Budget
from solvers.method import Answers

# What it takes to read the bounds out and check them, roughly.
SECONDS_PER_NUMBER = 3e-7
SECONDS_PER_STEP = 5e-4


def point_search(rules: Rules, budget: Budget, growth: GrowthRule | None = None) -> Answers:
    if not rules.reachable:
        yield from without_decisions(rules)
        return
    search = BeliefSearch(rules, budget, growth)
    counts = search.bounds.counts
    steps = int(search.bounds.graph.supports["depth"][-1]) + 1

    def forecast() -> float:
        return SECONDS_PER_NUMBER * int(counts["used"] + counts["proof_cells"] // 16) + SECONDS_PER_STEP * steps

    def answer(_: float) -> Answers:
        policy = search.controller()
        assert policy
        lower, upper = search.interval()
        yield LowerBound(policy, DynamicCertificate(), lower)
        yield UpperBound(*search.proofs().with_horizon(), upper)

    yield from anytime(search, budget, forecast, answer)


def finite_value_iteration(rules: Rules, budget: Budget) -> Answers:
    if not (rules.question.stickiness == "zero" and rules.question.nature_sees == "all" and rules.affine):
        raise InputError("the method 'value-iteration' needs zero stickiness, a nature that sees all, and affine steps")
    return point_search(rules, budget, ValueIteration)
