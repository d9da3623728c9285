"""What all balls around known distributions have in common. A subclass gives the distance d."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from math import floor, log10
from typing import ClassVar, NamedTuple, Self

import numpy as np
from gmpy2 import f2q

from posg.arrays import Array, best_by, spans
from posg.errors import TooLargeError
from posg.numbers import ONE, ZERO, Q
from posg.sets.block import Block, Point, Ranges, within
from posg.sets.cut_balls import Cell, Penalty, search_multiplier
from posg.sets.interval_row import IntervalRow

INWARD = 1e-12  # a point in floats moves this share of the way to the centre, so that rounding leaves it inside
NEGLIGIBLE = 1e-30  # a smaller probability is rounded to 0
# A KL ball's minimisers only tend to 0 where nature means to close a way, which can decide a run without a discount.
CLOSED = 1e-8  # of its nominal value: a smaller probability in a curved ball is rounded to 0
OUTSIDE = 1e-12  # a minimiser that passes a bound by more shows that the bound cuts the ball
FINE_SLACK = 1e-9  # up to here, the points of a curved ball are not worth simplifying


class BallRows(NamedTuple):
    """Many rows at once, in floats or in rationals. The rows of one ball share its radius."""

    row: Array  # by entry, in rising order
    ball: Array  # by row, in rising order
    centre: Array  # by entry
    radius: Array  # by ball
    # Moving a unit of probability from entry i to entry j of a row takes ground[source[i] + place[j]] of the radius.
    source: Array
    place: Array
    ground: Array

    @property
    def entry_ball(self) -> Array:
        return self.ball[self.row]


class Minimisers(NamedTuple):
    """The minimiser of Σ cost × p in each ball, with the dual solution from which the checker bounds that minimum.

    For a smooth distance, price = −multiplier × ∂d/∂p at the point. In each row, cost − price is then least, and the
    same, wherever p > 0. A poor price or multiplier loosens the checker's bound, and cannot falsify it.
    """

    point: Array  # by entry
    price: Array  # by entry: the part of the cost against which the radius, and not p ≥ 0, holds nature back
    multiplier: Array  # by ball: what a unit of the radius is worth to nature


@dataclass(frozen=True, eq=False, slots=True)
class Ball(Block):
    """{(p_1, …, p_k) : each p_a is a distribution, and Σ_a d(p_a, q_a) ≤ radius}, for a distance d that is convex in p.

    With one row this is a ball around q. With several, the radius is their *budget*, and the set is s-rectangular
    (Wiesemann, Kuhn and Rustem 2013). The bounds of the variables are those of `box`.
    """

    is_row = True
    is_polytope: ClassVar[bool] = False  # whether its faces are flat, so that its minimisers are short fractions
    keeps_zeros: ClassVar[bool] = False  # whether an outcome with q = 0 stays impossible; the reader then leaves it out
    penalty: ClassVar[Penalty | None] = None  # for exact minima where a cell cuts the ball

    centres: tuple[Point, ...]  # q, by row; the variables are the rows' entries, end to end
    radius: Q
    is_budget: bool = False  # whether the file lets the other rows of its state share the radius

    # What a kind of ball provides

    @abstractmethod
    def distance(self, row: int, values: Point) -> Q:
        """d(values, q) for a row. Where that is irrational or hard to find, it is a little more."""

    @abstractmethod
    def row_box(self, row: int) -> Ranges:
        """Bounds that no entry of a row can pass. For two outcomes they are tight, but for outward rounding.

        They become the bounds of the variables, which the checker trusts. A box that is too small cuts the set itself.
        """

    @staticmethod
    @abstractmethod
    def minimise_scaled(rows: BallRows, cost: Array) -> Minimisers:
        """`minimisers`, for costs that are at most 1, and whose least in each row is 0."""

    @abstractmethod
    def nearest_on_face(self, row: int, values: Point) -> Point:
        """A distribution that is nearest to a row's centre, of those that are 0 wherever `values` is."""

    # What follows from that

    @classmethod
    def minimisers(cls, rows: BallRows, cost: Array) -> Minimisers:
        """argmin Σ cost × p, for each ball. A row whose costs are all equal stays at its centre."""
        with np.errstate(all="ignore"):
            scaled, scale = _scaled(rows, cost)
            point, price, multiplier = cls.minimise_scaled(rows, scaled)
            return Minimisers(point, price * scale[rows.entry_ball], multiplier * scale)

    @classmethod
    def within_cell(cls, rows: BallRows, cost: Array, low: Array, high: Array, found: Minimisers) -> Minimisers:
        """`found`, the minimisers over whole balls, with those that pass the bounds found again within them.

        One still passes them if its kind has no `penalty` for it, or if the bounds leave nothing of the ball.
        """
        ball = rows.entry_ball
        is_cut = np.bincount(ball, passes(found.point, low, high)) > 0
        if cls.penalty and cls.penalty.power != 1:
            is_cut &= np.bincount(rows.ball) == 1
        if cls.penalty is None or not is_cut.any():
            return found
        own = np.flatnonzero(is_cut[ball])
        cell = Cell(np.unique(rows.row[own], return_inverse=True)[1], low[own], high[own])
        own_ball = (is_cut.cumsum() - 1)[ball[own]]
        with np.errstate(all="ignore"):
            scaled, scale = _scaled(rows, cost)
            own_point, own_price, own_multiplier, is_met = search_multiplier(
                cls.penalty, cell, own_ball, rows.centre[own], scaled[own], rows.radius[is_cut]
            )
        point, price, multiplier = (part.copy() for part in found)
        met = is_met[own_ball]
        point[own[met]] = own_point[met]
        price[own[met]] = (own_price * scale[ball[own]])[met]
        multiplier[np.flatnonzero(is_cut)[is_met]] = (own_multiplier * scale[is_cut])[is_met]
        return Minimisers(point, price, multiplier)

    @property
    def centre(self) -> Point:
        return tuple([q for centre in self.centres for q in centre])

    @property
    def box(self) -> Ranges:
        """The bounds that enclose the ball."""
        return tuple([ends for row in range(len(self.centres)) for ends in self.row_box(row)])

    @property
    def fills_box(self) -> bool:
        """Whether it is the interval row of its `box`, but for the rounding of that."""
        return len(self.variables) == 2

    @property
    def has_vertices(self) -> bool:
        return self.fills_box

    def joined(self, other: Self) -> Self:
        """The rows of both, with one budget."""
        return replace(self, variables=self.variables + other.variables, centres=self.centres + other.centres)

    def only(self, row: int, variables: tuple[int, ...]) -> Self:
        """One row, which has these variables, with all of the budget."""
        return replace(self, variables=variables, centres=(self.centres[row],))

    def row_of(self, variable: int) -> Self:
        """The row that has a variable, as a ball of its own."""
        if len(self.centres) == 1:
            return self
        rows = enumerate(self.by_row(self.variables))
        return next(self.only(row, variables) for row, variables in rows if variables[0] <= variable <= variables[-1])

    def by_row(self, entries: Sequence) -> Iterator[tuple]:
        """Something that is given by variable, cut into rows."""
        ends = accumulate(map(len, self.centres), initial=0)
        return (tuple(entries[begin:end]) for begin, end in pairwise(ends))

    def as_rows(self) -> BallRows:
        """This ball alone, in floats."""
        sizes = np.array([len(centre) for centre in self.centres])
        row, place = spans(np.zeros_like(sizes), sizes)
        return BallRows(
            row=row,
            ball=np.zeros_like(sizes),
            centre=np.array(self.centre, dtype=float),
            radius=np.array([self.radius], dtype=float),
            source=np.zeros_like(row),
            place=place,
            ground=np.zeros(0),
        )

    def spent(self, point: Point) -> Q:
        """Σ_a d(p_a, q_a)."""
        moved = ((row, values) for row, values in enumerate(self.by_row(point)) if values != self.centres[row])
        return sum((self.distance(row, values) for row, values in moved), ZERO)

    def contains(self, point: Point, limits: Ranges) -> bool:
        are_distributions = min(point) >= 0 and all(sum(values) == 1 for values in self.by_row(point))
        return are_distributions and within(point, limits) and self.spent(point) <= self.radius

    def vertices(self, limits: Ranges) -> tuple[Point, ...]:
        if not self.fills_box:
            raise TooLargeError(f"a ball in {self.kind} around {len(self.variables)} entries has no list of corners")
        return tuple(map(self.pulled_inside, IntervalRow(self.variables).vertices(limits)))

    def some_point(self, limits: Ranges) -> Point:
        """The centre, if the limits allow it."""
        centre = self.centre
        return centre if within(centre, limits) else self.snap([float(q) for q in centre], limits, 0.0)

    def extent(self, place: int, limits: Ranges) -> tuple[Q, Q]:
        """Without vertices it is found in floats, and may be too wide.

        It never passes what the limits of the entry's row allow, so both halves of a cut within it hold a distribution.
        """
        if self.has_vertices:
            least, most = Block.extent(self, place, limits)
        else:
            unit = np.arange(len(limits)) == place
            margin = Q(1e-9) * (limits[place][1] - limits[place][0])
            least = Q(self._minimiser(1.0 * unit, limits)[place]) - margin
            most = Q(self._minimiser(-1.0 * unit, limits)[place]) + margin
        row = next(places for places in self.by_row(range(len(limits))) if place in places)
        low, high = IntervalRow(row).extent(row.index(place), tuple(limits[i] for i in row))
        return min(max(low, least), high), max(min(high, most), low)

    def minimise(self, costs: Sequence[Q], limits: Ranges) -> Point | None:
        """It is found in floats and rounded. Under narrower limits, see `within_cell` and `snap`."""
        return self.snap(self._minimiser(np.array(costs, dtype=float), limits).tolist(), limits, 1e-13)

    def _minimiser(self, costs: Array, limits: Ranges) -> Array:
        rows = self.as_rows()
        low, high = np.array(limits, dtype=float).T
        return self.within_cell(rows, costs, low, high, self.minimisers(rows, costs)).point

    def snap(self, near: Sequence[float], limits: Ranges, slack: float) -> Point:
        """The point is always in the ball. It leaves the limits only if they are narrower than `box`, and it must."""
        if self.is_polytope and self.fills_box:
            return IntervalRow(self.variables).snap(near, limits, slack)
        point: list[Q] = []
        for centre, own, own_limits in zip(self.centres, self.by_row(near), self.by_row(limits)):
            rounded = self._rounded_row(centre, own, slack)
            point += rounded if within(rounded, own_limits) else _into_limits(rounded, own_limits)
        return self.pulled_inside(tuple(point))

    def pulled_inside(self, point: Point) -> Point:
        """Distributions that may spend too much, moved along a line until they do not.

        The line leads to the nearest point that has the same zeros, so that an outcome which nature has closed stays
        closed, or else to the centre. Since d is convex, the share of the way follows from the two ends.
        """
        spent = self.spent(point)
        if spent <= self.radius:
            return point
        faces = (self.nearest_on_face(row, values) for row, values in enumerate(self.by_row(point)))
        anchor = tuple(x for face in faces for x in face)
        spent_at_anchor = self.spent(anchor)
        if spent_at_anchor > self.radius:
            anchor = self.centre
            spent_at_anchor = ZERO
        share = (self.radius - spent_at_anchor) / (spent - spent_at_anchor)
        if not self.is_polytope:
            share = Q(floor(share * 10**15), 10**15)
        for caution in (0, INWARD, 1e-6):  # `distance` may overstate d, and need not be quite convex
            step = share * (1 - Q(caution))
            pulled = tuple(a + step * (x - a) for a, x in zip(anchor, point))
            if self.spent(pulled) <= self.radius:
                return pulled
        return anchor

    def _rounded_row(self, centre: Point, near: Sequence[float], slack: float) -> Point:
        """A distribution in short fractions. An entry that is about 0, or about at the centre, is exactly so."""
        simplifies = self.is_polytope or slack > FINE_SLACK
        room = slack * min(float(self.radius), 1.0) if simplifies else 0.0
        values = []
        moved = []
        for place, (q, x) in enumerate(zip(centre, near)):
            nominal = float(q)
            if abs(x - nominal) <= max(slack, 1e-15) * min(nominal, room or nominal):
                values.append(q)
            elif x <= max(NEGLIGIBLE, room * nominal, 1e-15 if self.is_polytope else CLOSED * nominal):
                values.append(ZERO)
            else:
                values.append(_simple(x, room) if simplifies else _decimal(x + INWARD * (nominal - x)))
                moved.append(place)
        excess = sum(values, -ONE)
        if excess:
            largest = max(moved or range(len(values)), key=near.__getitem__)
            if values[largest] < excess:
                return tuple(x / (1 + excess) for x in values)
            values[largest] -= excess
        return tuple(values)


def distribution_bounds(low: Array, high: Array, total: Array) -> tuple[Array, Array]:
    """Bounds on p, from those on total × p. Only a positive total is divided out."""
    is_positive = total > 0
    divisor = np.where(is_positive, total, 0 * total + 1)
    return np.where(is_positive, low / divisor, 0 * total), np.where(is_positive, high / divisor, divisor)


def passes(point: Array, low: Array, high: Array) -> Array:
    """By entry, whether it is outside its bounds by more than rounding."""
    return (point < low - OUTSIDE) | (point > high + OUTSIDE)


def _scaled(rows: BallRows, cost: Array) -> tuple[Array, Array]:
    """The costs above the least of their row, as shares of the greatest such in their ball; and that, by ball."""
    excess = cost - best_by(np.minimum, rows.row, cost, len(rows.ball))[rows.row]
    scale = best_by(np.maximum, rows.entry_ball, excess, len(rows.radius))
    return excess / np.where(scale > 0, scale, scale + 1)[rows.entry_ball], scale


def _simple(value: float, room: float) -> Q:
    """A fraction with a small denominator, at most `room` away and in proportion for a small value."""
    return Q(f2q(value, max(room * min(1.0, 1e3 * value), 4e-16 * value)))


def _decimal(value: float) -> Q:
    """With 15 decimal places, and more for a small value."""
    places = 15 if value >= 1e-3 else 12 - floor(log10(value))
    return Q(round(value * 10.0**places), 10**places)


def _into_limits(values: Point, limits: Ranges) -> Point:
    return IntervalRow(()).snap([float(x) for x in values], limits, 0.0)


def clipped(centre: Point, down: Sequence[Q], up: Sequence[Q]) -> Ranges:
    """[q − down, q + up] within [0, 1], entry by entry."""
    return tuple([(max(q - less, ZERO), min(q + more, ONE)) for q, less, more in zip(centre, down, up)])
