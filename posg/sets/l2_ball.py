"""A ball in the Euclidean norm.

The minimiser of c·p is the projection of q − t c onto the simplex, for the t at which it leaves the ball. As t grows,
entries reach 0 and stay there. While those of a set Z have, and the others F have not,

    p_i = q_i + m / |F| − t (c_i − c̄) for i in F,      ‖p − q‖² = A + t² V,

where m = Σ_Z q_i, c̄ is the mean cost in F, A = Σ_Z q_i² + m² / |F| and V = Σ_F (c_i − c̄)². A unit of the radius is
then worth λ = ‖p − q‖ / t, which falls as t grows. Rows that share a budget stop at the same λ.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, isqrt
from typing import NamedTuple

import numpy as np

from posg.arrays import Array, argmin_by, best_by, sum_by
from posg.numbers import ZERO, Q
from posg.sets.ball import Ball, BallRows, Minimisers, clipped
from posg.sets.block import Point, Ranges
from posg.sets.cut_balls import Cell, Penalty, normalised

BISECTIONS = 60


def _penalised(cell: Cell, centre: Array, cost: Array, multiplier: Array) -> tuple[Array, Array]:
    """For the squared distance: the projection of q − cost / 2λ."""
    point = normalised(cell, centre - cost / (2 * multiplier), np.ones(len(cost)))
    return point, 2 * multiplier * (centre - point)


@dataclass(frozen=True, eq=False, slots=True)
class L2Ball(Ball):
    """d(p, q) = √(Σ_i (p_i − q_i)²)."""

    kind = "l2"
    penalty = Penalty(lambda point, centre: (point - centre) ** 2, _penalised, power=2)

    def distance(self, row: int, values: Point) -> Q:
        return _root_above(sum([(p - q) ** 2 for p, q in zip(values, self.centres[row])], ZERO))

    def row_box(self, row: int) -> Ranges:
        size = len(self.centres[row])
        reach = [self.radius * _reach(size)] * size
        return clipped(self.centres[row], reach, reach)

    def nearest_on_face(self, row: int, values: Point) -> Point:
        centre = self.centres[row]
        share = sum((q for p, q in zip(values, centre) if not p), ZERO) / sum(map(bool, values))
        return tuple(q + share if p else ZERO for p, q in zip(values, centre))

    @staticmethod
    def minimise_scaled(rows: BallRows, cost: Array) -> Minimisers:
        """Follow the module's path, first for the rows that are alone in their balls and then for the others."""
        is_alone = (np.bincount(rows.ball) == 1)[rows.ball]
        free = np.ones(len(cost), bool)
        time = _times_alone(rows, cost, free, is_alone) if is_alone.any() else np.zeros(len(is_alone))
        if not is_alone.all():
            time = np.where(is_alone, time, _times_on_a_budget(rows, cost, free, ~is_alone))

        face = _face(rows, cost, free)
        point = np.maximum(face.base - np.where(face.spread > 0, time, 0.0)[rows.row] * face.slope, 0.0)
        rate = np.where(face.offset > 0, 1 / time, 0.0)
        price = face.slope + (rows.centre - face.base) * rate[rows.row]  # which is (q − p) / t
        norm = np.sqrt(sum_by(rows.row, price**2, len(time)))
        return Minimisers(point, price, best_by(np.maximum, rows.ball, norm, len(rows.radius)))


class _Face(NamedTuple):
    """The stretch of the path on which the same entries are 0. There p = base − t slope."""

    base: Array  # by entry
    slope: Array
    offset: Array  # by row: A
    spread: Array  # V

    def distance(self, time: Array) -> Array:
        return np.sqrt(self.offset + np.where(self.spread > 0, time**2 * self.spread, 0.0))

    def time(self, multiplier: Array) -> Array:
        """The t at which a unit of the radius is worth λ."""
        room = multiplier**2 - self.spread
        return np.where(room > 0, np.sqrt(self.offset / room), np.where(self.offset > 0, np.inf, 0.0))


def _face(rows: BallRows, cost: Array, free: Array) -> _Face:
    count = len(rows.ball)
    size = np.bincount(rows.row, free, count)
    lift = sum_by(rows.row, rows.centre * ~free, count) / size
    mean = sum_by(rows.row, cost * free, count) / size
    base = (rows.centre + lift[rows.row]) * free
    slope = (cost - mean[rows.row]) * free
    return _Face(base, slope, sum_by(rows.row, (base - rows.centre) ** 2, count), sum_by(rows.row, slope**2, count))


def _times_alone(rows: BallRows, cost: Array, free: Array, wanted: Array) -> Array:
    """Solve A + t² V = radius², and take the entries that are then negative from `free`, until there are none.

    Each t is at most the final one, so no entry is taken in vain (as in Michelot's projection).
    """
    time = np.zeros(len(wanted))
    while True:
        face = _face(rows, cost, free)
        room = np.maximum(rows.radius[rows.ball] ** 2 - face.offset, 0.0)
        time = np.where(face.spread > 0, np.maximum(np.sqrt(room / face.spread), time), np.inf)
        negative = (wanted & (face.spread > 0))[rows.row] & (face.base < time[rows.row] * face.slope)
        if not negative.any():
            return time
        free &= ~negative


def _times_on_a_budget(rows: BallRows, cost: Array, free: Array, wanted: Array) -> Array:
    """Lower λ from one entry's arrival at 0 to the next while the budget lasts, and bisect the last stretch."""
    count = len(rows.ball)
    balls = len(rows.radius)
    early = np.zeros(count)  # times at which the budget is kept, with the multiplier `high`
    high = np.full(balls, np.sqrt(len(cost)))
    moving = np.bincount(rows.ball, wanted, balls) > 0
    while True:
        face = _face(rows, cost, free)
        arrival = np.where((face.slope > 0) & (face.spread > 0)[rows.row], face.base / face.slope, np.inf)
        first_entry = argmin_by(rows.row, arrival, count)
        end = np.maximum(arrival[first_entry], early)
        worth_at_end = np.where(end > 0, face.distance(end) / end, np.inf)
        leader = argmin_by(rows.ball, -np.nan_to_num(worth_at_end), balls)
        low = np.minimum(worth_at_end[leader], high)
        late = np.where((end[leader] > 0)[rows.ball], np.clip(face.time(low[rows.ball]), early, end), early)
        late[leader] = end[leader]
        is_kept = sum_by(rows.ball, face.distance(late), balls) <= rows.radius
        moving &= is_kept & np.isfinite(end[leader])
        if not moving.any():
            break
        free[first_entry[leader[moving]]] = False
        early = np.where(moving[rows.ball], late, early)
        high = np.where(moving, low, high)

    has_room_left = is_kept[rows.ball]
    at_the_end = late
    for _ in range(BISECTIONS):
        middle = np.sqrt(low * high)
        time = np.clip(face.time(middle[rows.ball]), early, late)
        is_kept = sum_by(rows.ball, face.distance(time), balls) <= rows.radius
        early = np.where(is_kept[rows.ball], time, early)
        late = np.where(is_kept[rows.ball], late, time)
        high = np.where(is_kept, middle, high)
        low = np.where(is_kept, low, middle)
    # A row that has not left its centre moves all at once at one λ, and so takes what is left.
    least, most = (sum_by(rows.ball, face.distance(time), balls) for time in (early, late))
    share = np.where(most > least, (rows.radius - least) / (most - least), 0.0)[rows.ball]
    return np.where(has_room_left, at_the_end, early + share * (late - early))


def _root_above(square: Q) -> Q:
    """The root if it is rational, and else at most 2⁻¹⁰⁰ more."""
    scaled = int(square.numerator * square.denominator) << 200
    root = isqrt(scaled)
    return Q(root + (root * root < scaled), int(square.denominator) << 100)


@lru_cache(maxsize=1000)
def _reach(size: int) -> Q:
    """An entry moves furthest when the others share the opposite move: by √((n − 1) / n) of the radius."""
    return Q(ceil(_root_above(Q(size - 1, size)) * 10**15), 10**15)
