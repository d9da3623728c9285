"""Continuous uncertainty that sticks: grids never beat a certified bound, and corners are not enough."""

from fractions import Fraction
from functools import partial
from itertools import count, product

import numpy as np
import pytest

import rpomdp
from posg import checker
from posg.certificate import LowerBound
from posg.policy import FIRST
from posg.question import ask
from reductions.rules import Rules
from solvers.belief.merged import merged_lp
from solvers.budget import Budget
from solvers.curved_steps import dynamic_points
from solvers.sticky.cutting_planes import point_sets
from solvers.sticky.partial_game import PointsSearch
from solvers.tree.sequence_form import equilibrium
from tests.random_models import ORDERS, SIGHTS, random_model


def grid(model, steps):
    uncertainty = model.uncertainty
    axes = [[low + (high - low) * i / steps for i in range(steps + 1)] for low, high in uncertainty.bounds]
    inside = (p for p in product(*axes) if all(c.excess(p) <= 0 for c in uncertainty.constraints))
    return [p for p in inside if not any(c.equality and c.excess(p) for c in uncertainty.constraints)]


def values_at(policy, points, horizon):
    """The policy's value in each fixed model, by plain recursion over its runs."""
    model, columns = policy.model, np.array(points, dtype=float).T

    def at(polynomial):
        return sum(float(c) * columns[list(m)].prod(axis=0) for m, c in polynomial.terms.items())

    def draw(table, *key):
        return zip(*table.draw(*np.array(key)[:, None])[1:])

    def value(state, node, left):
        total = 0
        for action, chance in draw(policy.moves, node) if left else ():
            action = min(model.transitions[state]) if action == FIRST else action
            fixed, by_next = model.amounts(state, action)
            total += chance * at(fixed)
            for t, moved in model.transitions[state][action].entries.items():
                later = at(by_next[t]) if t in by_next else 0
                for z, read in model.sensor(t, action).entries.items() if left > 1 and t not in model.terminal else ():
                    for target, p in draw(policy.edges, node, action, model.public.of[t], z):
                        later = later + float(model.discount) * at(read) * p * value(t, target, left - 1)
                total = total + chance * at(moved) * later
        return total

    return sum(
        float(p) * (s in model.goal)
        if s in model.terminal
        else float(p)
        * sum(q * value(s, n, horizon) for n, q in draw(policy.start, model.public.of[s], model.agent.of[s]))
        for s, p in model.initial.items()
    ) + np.zeros(len(points))


def test_no_fixed_model_beats_the_guarantee_and_corners_are_wrong_on_some():
    corners_wrong = 0
    for seed in range(24):
        variables = 1 + seed % 3
        model = rpomdp.load_model(random_model(seed, ("box", "curved")[seed % 2], variables))
        question = {"stickiness": "full", "order": "nature-first"}
        result = rpomdp.solve(model, 4, **question)
        assert result.status == "optimal"
        worst = (model.sign * values_at(result.agent, grid(model, (400, 60, 16)[variables - 1]), 4)).min()
        assert model.sign * result.value - 1e-12 <= worst <= model.sign * result.value + 0.1
        game = rpomdp.reduce(model, 4, **question)
        corners_wrong += equilibrium(game.tree, Budget(1e-6)).value > model.sign * result.value + 1e-3
    assert corners_wrong >= 3


@pytest.mark.parametrize("stickiness", ["zero", "observation", "model"])
@pytest.mark.parametrize("order", ORDERS)
def test_no_game_on_a_grid_falls_below_the_lower_bound(stickiness, order):
    for seed, sight in enumerate(SIGHTS):
        variables = 1 + seed % 2
        model = rpomdp.load_model(random_model(seed, ("curved", "box", "coupled")[seed % 3], variables))
        question = {"stickiness": stickiness, "order": order, "nature_sees": sight}
        result = rpomdp.solve(model, 3, **question)
        assert result.status == "optimal"
        named = [dict(zip("pq", map(str, point))) for point in grid(model, (6, 2)[variables - 1])]
        if named and len(model.uncertainty.names) == variables:
            on_grid = equilibrium(rpomdp.reduce(model, 3, **question, points=named).tree, Budget(1e-6)).value
            assert on_grid >= model.sign * result.value - 1e-9


def test_corners_alone_are_never_called_optimal():
    result = rpomdp.solve("coin-twice", 3, stickiness="full", method="sequence-form")
    assert (result.status, result.value) == ("bounded", None)
    assert (result.lower, result.upper) == pytest.approx((0.5, 1))


def test_irrational_value_has_rational_bounds_and_no_exact():
    result = rpomdp.solve("coin-irrational", 4, stickiness="full", exact=True)
    low, high = result.bounds
    # v = 1 - 2/(3√3) is the smaller root of 27 (1 - v)² = 4.
    assert result.rational and result.exact is None
    assert 27 * (1 - high) ** 2 < 4 < 27 * (1 - low) ** 2


def test_exact_sees_differences_that_floats_cannot():
    tiny = Fraction(1, 10**25)
    model = {
        "actions": ["a", "b", "c"],
        "initial": "s",
        "terminal": ["end"],
        "scenarios": [{"p": 0}, {"p": 1}],
        "transitions": {"s": {"*": "end"}},
        "rewards": {"s": {"a": "p", "b": f"(1 - p)*(1 + {tiny})", "c": "1/2"}},
        "observations": {"agent": "nothing"},
    }
    assert rpomdp.solve(model, 1, order="nature-first", exact=True).exact == (1 + tiny) / (2 + tiny)


def test_a_variable_that_an_equality_fixes_has_stuck():
    document = rpomdp.load_model("coin-twice")
    tied = {
        "actions": ["flip"],
        "initial": "start",
        "terminal": ["end"],
        "variables": {"p": [0, 1], "q": [0, 1]},
        "constraints": ["p + q == 1"],
        "sticks": [{"variables": ["p"]}],
        "transitions": {
            "start": {"flip": {"heads": "p", "tails": "1 - p"}},
            "heads": {"flip": {"match": "1 - q", "end": "q"}},
            "tails": {"flip": {"match": "q", "end": "1 - q"}},
            "match": {"flip": "end"},
        },
        "rewards": {"match": {"flip": 1}},
        "observations": {"agent": "nothing"},
    }
    assert rpomdp.solve(tied, 3, exact=True).exact == rpomdp.solve(document, 3, stickiness="full", exact=True).exact


@pytest.mark.parametrize("stickiness", ["observation", "full"])
def test_regions_alone_close_a_model_with_many_variables(stickiness, monkeypatch):
    reference = rpomdp.solve("maintenance", 4, stickiness=stickiness)
    monkeypatch.setattr("solvers.best_response.nature.expansion.MAX_CHOICES", 0)
    result = rpomdp.solve("maintenance", 4, stickiness=stickiness, tolerance=1e-4)
    assert result.status == "optimal"
    assert result.lower <= reference.upper and reference.lower <= result.upper


def test_long_horizon_is_bracketed():
    result = rpomdp.solve("tiger", 20, stickiness="full", order="nature-first", time_limit=600)
    assert result.value == pytest.approx(5.0153673125, abs=1e-5)


def test_no_time_still_gives_sound_bounds():
    result = rpomdp.solve("shared-a", 4, stickiness="full", time_limit=0)
    assert result.status == "bounded"
    assert result.lower <= 17.070907898 <= result.upper


def test_scenarios_at_a_horizon_that_no_tree_reaches():
    short, long = (
        rpomdp.solve("experts", h, stickiness="full", order="nature-first", time_limit=600) for h in (12, 40)
    )
    assert (long.method, long.status) == ("point-sets", "optimal")
    assert short.lower < long.value < short.upper + 0.9**12 * 9 / (1 - 0.9)


@pytest.mark.parametrize("order", ORDERS)
def test_point_sets_agree_with_the_double_oracle(order):
    for seed in range(12):
        stickiness, kind = ("zero", "curved") if order == "agent-first" else ("full", ("box", "scenarios")[seed % 2])
        question = {"stickiness": stickiness, "order": order, "nature_sees": "all"}
        model = rpomdp.load_model(random_model(seed, kind))
        rules = Rules(model, ask(model, 3, **question))
        value = model.sign * rpomdp.solve(model, 3, **question, method="double-oracle").value
        low, high = -np.inf, np.inf
        solver = partial(dynamic_points, solver=merged_lp) if stickiness == "zero" else point_sets
        for found in solver(rules, Budget(1e-6)):
            if isinstance(found, LowerBound):
                low = checker.lower_bound(model, rules.question, found.policy, found.certificate, False)
            else:
                high = checker.upper_bound(model, rules.question, found.policy, found.certificate, False)
            if high - low < 1e-4:
                break
        assert (float(low), float(high)) == pytest.approx((value, value), abs=2e-4)


def test_a_first_estimate_that_the_clock_cut_short_does_not_end_the_rounds(monkeypatch):
    estimate = PointsSearch.estimate
    calls = count()

    def first_without_time(search, accuracy, budget, **options):
        if next(calls) == 0:
            budget.end()
        return estimate(search, accuracy, budget, **options)

    monkeypatch.setattr(PointsSearch, "estimate", first_without_time)
    cautious = rpomdp.solve("maintenance", 14, tolerance=1e-3)
    assert rpomdp.solve("maintenance", 14, stickiness="observation", tolerance=4e-3).lower > cautious.upper
