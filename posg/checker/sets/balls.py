"""Balls and budgets: {(p_1, …, p_k) : each p_a is a distribution, and Σ_a d(p_a, q_a) ≤ radius}.

Any prices y split the costs c in two, and each part is bounded apart:

    min Σ_a c_a · p_a  ≥  Σ_a min_i (c_ai − y_ai)  +  min Σ_a y_a · p_a.

Within a cell of U, the first part is bounded by inequality (6). Each distance's module bounds the last, by duality.
The prices and the multiplier come from the search in `posg.sets`, as hints: they decide only how tight the bound is.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from posg.arrays import Array, best_by, sum_by
from posg.checker.arithmetic import DOWN, EPSILON, Arithmetic
from posg.checker.sets import interval_row, kl_ball, l1_ball, l2_ball, wasserstein_ball
from posg.checker.sets.rows import RowBatch
from posg.errors import TooLargeError
from posg.numbers import ZERO, Q
from posg.sets import Ball, IntervalRow, KLBall, L1Ball, L2Ball, Point, Ranges, WassersteinBall
from posg.sets.ball import BallRows, Minimisers, distribution_bounds
from posg.sets.ball_table import BallBatch, BallTable

MAX_HINT = 1e100
MAX_BOX_OUTCOMES = 3  # for which the corners of the enclosing box stand in for a curved ball


class Distance(NamedTuple):
    # At least d(values, q), for a ball, the number of one of its rows, and a distribution.
    distance: Callable[[Any, int, Point], Q]
    # By ball, at most min Σ price × p, given the prices and the multipliers.
    least_price: Callable[[Arithmetic, BallRows, Array, Array], Array]
    is_rational: bool = False  # whether that, and the search for its hints, run in rationals too


DISTANCES: dict[type[Ball], Distance] = {
    L1Ball: Distance(l1_ball.distance, l1_ball.least_price, is_rational=True),
    L2Ball: Distance(l2_ball.distance, l2_ball.least_price),
    KLBall: Distance(kl_ball.distance, kl_ball.least_price),
    WassersteinBall: Distance(wasserstein_ball.distance, wasserstein_ball.least_price),
}


def contains(block: Ball, point: Point, limits: Ranges) -> bool:
    if not all(low <= x <= high and x >= 0 for x, (low, high) in zip(point, limits)):
        return False
    spent = ZERO
    for row, values in enumerate(_by_row(block, point)):
        if values != block.centres[row]:
            if sum(values) != 1:
                return False
            spent += DISTANCES[type(block)].distance(block, row, values)
    return spent <= block.radius


def is_empty(block: Ball, limits: Ranges) -> bool:
    return any(interval_row.is_empty(IntervalRow(()), own) for own in _by_row(block, limits))


def corners(block: Ball, limits: Ranges) -> tuple[Point, ...]:
    if len(block.centres) == 1 and len(limits) <= MAX_BOX_OUTCOMES:
        return interval_row.corners(IntervalRow(block.variables), limits)
    if len(block.centres) == 1 and isinstance(block, L1Ball):
        return l1_ball.corners(block, limits)
    raise TooLargeError(f"a ball in {block.kind} has no list of corners")


def least(arithmetic: Arithmetic, rows: RowBatch, cost: Array) -> Array:
    """By row, with the whole radius for each."""
    assert rows.uncertainty and rows.variable is not None
    total = rows.total[rows.row]
    weighted = cost * total
    bound = arithmetic.add(DOWN, best_by(np.minimum, rows.row, weighted, len(rows.total)))
    limits = distribution_bounds(rows.low, rows.high, total)
    table = rows.uncertainty.balls
    for batch, ball_bound in least_by_ball(arithmetic, table, rows.variable, rows.row, weighted, limits=limits):
        bound[batch.rows] = ball_bound
    return bound


def least_by_ball(
    arithmetic: Arithmetic,
    table: BallTable,
    variable: Array,
    row: Array,
    cost: Array,
    choice: Array | None = None,
    limits: tuple[Array, Array] | None = None,
) -> Iterator[tuple[BallBatch, Array]]:
    """The module's inequality, for each ball of each of the table's `batches`. `limits` are low and high, by entry."""
    is_rational = arithmetic.exact and all(DISTANCES[kind].is_rational for kind in table.kinds)
    # Otherwise the term of the prices is found in floats, even if all else is exact.
    own = Arithmetic(False, roundings=4) if arithmetic.exact and not is_rational else arithmetic
    for batch in table.batches(variable, row, choice, is_rational):
        balls = batch.balls
        own_cost = cost[batch.entries]
        own_limits = limits and (limits[0][batch.entries], limits[1][batch.entries])
        price, multiplier, is_cut = _hints(own, batch, own_cost if is_rational else own_cost.astype(float), own_limits)
        priced = DISTANCES[batch.kind].least_price(own, balls, price, multiplier)
        if own is not arithmetic:
            price = arithmetic.given(price)
            priced = arithmetic.given(priced)
        unpriced = arithmetic.add(DOWN, own_cost, -price)
        rest = best_by(np.minimum, balls.row, unpriced, len(balls.ball))
        if own_limits and is_cut:
            cell = RowBatch(balls.row, *own_limits, arithmetic.numbers([1] * len(rest)))
            rest = np.maximum(rest, interval_row.least(arithmetic, cell, unpriced))
        count = len(balls.radius)
        yield batch, arithmetic.sums(DOWN, count, (balls.ball, rest), (np.arange(count), priced))


def _hints(
    arithmetic: Arithmetic, batch: BallBatch, cost: Array, limits: tuple[Array, Array] | None
) -> tuple[Array, Array, bool]:
    """Finite prices and multipliers that are not negative, and whether the limits have changed any."""
    balls = batch.balls
    whole = batch.kind.minimisers(balls, cost)
    found = rounded = Minimisers(*(part.astype(float) for part in whole))
    if limits:
        in_floats = balls._replace(centre=balls.centre.astype(float), radius=balls.radius.astype(float))
        low, high = (ends.astype(float) for ends in limits)
        found = batch.kind.within_cell(in_floats, cost.astype(float), low, high, rounded)
    is_cut = found is not rounded
    if arithmetic.exact and not is_cut:
        return whole.price, whole.multiplier, False
    _, price, multiplier = found
    price = np.where(np.abs(price) < MAX_HINT, price, 0.0)
    if not arithmetic.exact:
        # With prices a little lower, the rounding of a large cost counts only as often as its outcome happens.
        price = price - (arithmetic.term_roundings + 4) * EPSILON * (np.fmin(np.abs(cost), MAX_HINT) + np.abs(price))
    multiplier = np.where((multiplier > 0) & (multiplier < MAX_HINT), multiplier, 0.0)
    return arithmetic.given(price), arithmetic.given(multiplier), is_cut


def least_value(block: Ball, costs: Array, limits: Ranges) -> Q:
    """At most min Σ cost × p over one ball within the limits, in rationals."""
    arithmetic = Arithmetic(exact=True, roundings=0)
    sizes = list(map(len, block.centres))
    row = np.repeat(np.arange(len(sizes)), sizes)
    low, high = np.array(limits, dtype=object).T
    in_box = interval_row.least(arithmetic, RowBatch(row, low, high, arithmetic.numbers([1] * len(sizes))), costs)
    table = BallTable([block], max(block.variables) + 1)
    in_ball = least_by_ball(
        arithmetic, table, np.array(block.variables), row, costs, np.zeros(len(sizes), int), (low, high)
    )
    return max(Q(bound[0]) for bound in (sum_by(0 * np.array(sizes), in_box, 1), *(own for _, own in in_ball)))


def _by_row(block: Ball, entries: tuple) -> Iterator[tuple]:
    end = 0
    for centre in block.centres:
        end += len(centre)
        yield entries[end - len(centre) : end]
