"""Each ball's minimiser, its rounding and the checker's dual bound, against a convex solver and against each other."""

from itertools import product

import cvxpy as cp
import gmpy2
import numpy as np
import pytest

import rpomdp
from posg.checker.arithmetic import Arithmetic
from posg.checker.sets import balls, kl_ball, least_value, set_kind
from posg.errors import InputError
from posg.geometry import split_point
from posg.numbers import Q
from posg.sets import BALLS
from posg.sets.ball import Minimisers
from posg.sets.ball_table import BallTable
from posg.writing import digest, write_model
from tests.convex_balls import KINDS, RADII, convex_minimum, convex_set, one_step, random_ball, random_rows


def value(cost, point):
    return sum(Q(c) * x for c, x in zip(cost, point))


def float_bound(ball, cost):
    row = np.repeat(np.arange(len(ball.centres)), list(map(len, ball.centres)))
    table = BallTable([ball], len(cost), skip_boxes=False)
    choice = np.zeros(len(ball.centres), int)
    ((_, bound),) = balls.least_by_ball(Arithmetic(False, 20), table, np.arange(len(cost)), row, cost, choice)
    return bound[0]


@pytest.mark.parametrize(("kind", "count"), list(product(KINDS, (1, 3))))
def test_the_minimum_is_the_convex_solvers(kind, count):
    for seed, radius in enumerate(RADII * 2):
        _, ball, cost = random_ball(seed, kind, radius, count)
        point = ball.minimise(cost, ball.box)
        assert float(value(cost, point)) == pytest.approx(convex_minimum(ball, cost), abs=2e-6)


@pytest.mark.parametrize(("kind", "count"), list(product(KINDS, (1, 2, 4))))
def test_the_dual_bound_meets_a_point_that_is_exactly_inside(kind, count):
    for seed, radius in enumerate((*RADII, "1e-9") * 5):
        _, ball, cost = random_ball(100 + seed + seed // 6, kind, radius, count)
        cost = cost * 10.0 ** (seed % 7 * 5 - 15)
        point = ball.minimise(cost, ball.box)
        assert ball.contains(point, ball.box)
        assert set_kind(ball).contains(ball, point, ball.box)
        accuracy = 1e-8 if kind == "kl" and 0 in point else 1e-10  # an entry that is nearly 0 is rounded to it
        for bound in (Q(float_bound(ball, cost)), least_value(ball, list(map(Q, cost)), ball.box)):
            assert 0 <= value(cost, point) - bound <= accuracy * np.abs(cost).max() + 1e-70


@pytest.mark.parametrize(("kind", "count"), list(product(KINDS, (1, 2))))
def test_the_minimum_within_a_cell(kind, count):
    is_exact = kind != "wasserstein" and (kind, count) != ("l2", 2)
    for seed, radius in enumerate(RADII[1:4] * 3):
        _, ball, cost = random_ball(seed, kind, radius, count)
        rng = np.random.default_rng(seed)
        inside = [(q + x) / 2 for q, x in zip(ball.centre, ball.minimise(rng.normal(size=len(cost)), ball.box))]
        sides = zip(inside, ball.box, rng.integers(4, size=len(cost)))
        limits = tuple((x if side == 0 else low, x if side == 1 else high) for x, (low, high), side in sides)
        points, constraints = convex_set(ball)
        low, high = np.array(limits, dtype=float).T
        constraints += [cp.hstack(points) >= low, cp.hstack(points) <= high]
        expected = cp.Problem(cp.Minimize(cost @ cp.hstack(points)), constraints).solve(solver="CLARABEL")
        bound = float(least_value(ball, list(map(Q, cost)), limits))
        assert bound <= expected + 2e-6
        if is_exact:
            assert bound == pytest.approx(expected, abs=2e-6)
            assert float(value(cost, ball.minimise(cost, limits))) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_any_hint_gives_a_sound_bound(kind, monkeypatch):
    rng = np.random.default_rng(0)
    cases = [random_ball(seed, kind, RADII[seed % 4], 1 + seed % 2)[1:] for seed in range(20)]
    least = [value(cost, ball.minimise(cost, ball.box)) for ball, cost in cases]
    true_minimisers = BALLS[kind].minimisers

    def forged(rows, cost):
        point, price, multiplier = true_minimisers(rows, cost)
        noise = rng.choice([1e-3, 0.3, 3])
        return Minimisers(point, price + noise * rng.normal(size=len(price)), multiplier * rng.normal(1, noise))

    monkeypatch.setattr(BALLS[kind], "minimisers", forged)
    for (ball, cost), expected in zip(cases * 5, least * 5):
        assert Q(float_bound(ball, cost)) <= expected


@pytest.mark.parametrize("kind", KINDS)
def test_the_box_encloses_the_ball_and_a_point_just_outside_is_refused(kind):
    for seed, radius in enumerate(RADII[:3] * 3):
        _, ball, cost = random_ball(seed, kind, radius, 1)
        simplex = ((Q(0), Q(1)),) * len(cost)
        for place, sign in product(range(len(cost)), (1, -1)):
            low, high = ball.box[place]
            row = np.zeros(len(cost), int)
            table = BallTable([ball], len(cost), skip_boxes=False)
            extreme = table.minimisers(np.arange(len(cost)), row, sign * np.eye(len(cost))[place])[place]
            assert low - 1e-13 <= extreme <= high + 1e-13
            assert len(cost) > 2 or extreme == pytest.approx(float(low if sign > 0 else high), abs=1e-11)
        point = ball.minimise(cost, ball.box)
        beyond = tuple(q + (x - q) * (1 + Q(1, 10**8)) for x, q in zip(point, ball.centre))
        if len(set(cost)) == len(cost) and ball.spent(point) > 0.99 * ball.radius:
            assert not set_kind(ball).contains(ball, beyond, simplex)
            assert ball.contains(ball.snap([float(x) for x in beyond], simplex, 1e-11), simplex)


def test_a_row_that_is_listed_twice_spends_the_budget_once():
    _, ball, _ = random_ball(0, "l1", "1/10", 2)
    first, second = ball.by_row(ball.variables)
    variable = np.array([*first, *first, *second])
    row = np.repeat([0, 1, 2], [len(first), len(first), len(second)])
    (batch,) = BallTable([ball], len(ball.variables)).batches(variable, row, np.zeros(3, int))
    ball_of = dict(zip(batch.rows.tolist(), batch.balls.ball.tolist()))
    assert ball_of[0] != ball_of[1]
    assert ball_of[2] in (ball_of[0], ball_of[1])


def test_the_checkers_exponential_is_within_its_roundings():
    exponent = np.r_[np.random.default_rng(0).uniform(-41, 80, 500), 10.0 ** -np.arange(20), 1 / 32, -1 / 32, 0]
    with gmpy2.context(precision=200):
        for s, one, other in zip(exponent, *kl_ball._expm1(exponent)):
            error = abs(gmpy2.mpfr(one) + gmpy2.mpfr(other) - gmpy2.expm1(gmpy2.mpfr(s)))
            assert error <= kl_ball.SERIES_ROUNDINGS * 2.0**-53 * (abs(one) + abs(other))


@pytest.mark.parametrize(("kind", "count"), list(product(KINDS, (1, 2))))
def test_a_written_ball_reads_as_the_same(kind, count, tmp_path):
    model, ball, _ = random_ball(3, kind, "1/3", count)
    rpomdp.save(model, tmp_path / "m.toml")
    again = rpomdp.load_model(tmp_path / "m.toml")
    assert (again.uncertainty.blocks[0].centres, again.uncertainty.bounds) == (ball.centres, ball.box)
    assert digest(again) == digest(model) != digest(random_ball(3, kind, "1/4", count)[0])
    assert model.rectangularity == ("s" if count > 1 else "(s,a)")


def test_a_ball_of_one_point_is_a_plain_row():
    rows = random_rows(np.random.default_rng(0), "l2", 0, 1)
    assert not rpomdp.load_model(one_step(rows)).uncertainty.names
    certain = rpomdp.load_model(one_step([{"around": {"t0": 1, "t1": 0}, "kl": 1}]))
    assert write_model(certain)["transitions"] == {"s": {"a0": "t0"}}


HALVES = {"around": {"t0": 0.5, "t1": 0.5}}
THREE = {"around": {"t0": 0.5, "t1": 0.5, "t2": 0}, "wasserstein": 1}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HALVES], "exactly one of the keys"),
        ([HALVES | {"l1": 0.1, "kl": 0.1}], "exactly one of the keys"),
        ([HALVES | {"l3": 0.1}], "unknown key 'l3'"),
        ([HALVES | {"l1": -0.1}], "l1: it must be 0 or at least"),
        ([HALVES | {"l1": "r"}], "expected a finite number"),
        ([HALVES | {"l1": 0.1, "per": "action"}], "expected 'row' or 'state'"),
        ([{"around": {"t0": 0.5, "t1": 0.4}, "l2": 0.1}], "sum to 0.9"),
        ([{"around": {"t0": 1.5, "t1": -0.5}, "l2": 0.1}], "t1: a probability here"),
        ([{"around": {"t0": 1, "t9": 0}, "kl": 0.1}], "unknown state 't9'"),
        ([HALVES | {"l1": 0.1, "per": "state"}, HALVES | {"l1": 0.2, "per": "state"}], "must all have l1 = 0.1"),
        ([THREE], "either 'distances' or 'positions'"),
        ([THREE | {"positions": {"t0": 0, "t1": 1}}], "unknown outcome 't2'"),
        ([THREE | {"positions": {"t0": 0, "t1": 1, "t2": 1}}], "apart"),
        ([THREE | {"distances": {"t0": {"t1": 1, "t2": 1}}}], "t1.t2: it is missing"),
        ([THREE | {"distances": {"t0": {"t1": 1, "t2": 1}, "t1": {"t2": 3}}}], "shorter by way of 't0'"),
    ],
)
def test_a_malformed_ball_is_refused(rows, message):
    with pytest.raises(InputError, match=message):
        rpomdp.load_model(one_step(rows))


@pytest.mark.parametrize(("kind", "count"), list(product(KINDS, (1, 3))))
def test_a_ball_has_the_same_arrays_alone_as_in_a_table(kind, count):
    for seed, radius in enumerate(RADII * 2):
        _, ball, _ = random_ball(seed, kind, radius, count)
        alone = ball.as_rows()
        table = BallTable([ball], len(ball.variables), skip_boxes=False)
        (batch,) = table.batches(np.array(ball.variables), alone.row, np.zeros(count, int))
        for own, gathered in zip(alone, batch.balls):
            np.testing.assert_array_equal(own, gathered, strict=True)


@pytest.mark.parametrize(("kind", "count"), list(product(KINDS, (1, 2))))
def test_both_halves_of_a_cut_hold_a_distribution(kind, count):
    """Else the checker refuses the cover. The minimisers of some kinds ignore the cell, so they alone do not tell."""
    for seed, radius in enumerate(RADII[1:4] * 2):
        _, ball, _ = random_ball(seed, kind, radius, count)
        rng = np.random.default_rng(seed)
        limits = ball.box
        for place in rng.integers(len(limits), size=12).tolist():
            least, most = ball.extent(place, limits)
            cut = split_point(least, most)
            low, high = limits[place]
            sides = [(*limits[:place], side, *limits[place + 1 :]) for side in ((low, cut), (cut, high))]
            assert not any(balls.is_empty(ball, side) for side in sides)
            limits = sides[int(rng.random() < 0.8)]
