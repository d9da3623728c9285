"""A ball in the Wasserstein distance of order 1."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from posg.arrays import Array, argmin_by, members, pointers_of, sum_by
from posg.numbers import ZERO, Q
from posg.sets.ball import Ball, BallRows, Minimisers, clipped
from posg.sets.block import Point, Ranges
from posg.sets.metric import Metric, end_to_end
from posg.sets.transport import transport_plan

MAX_ITERATIONS = 200


@dataclass(frozen=True, eq=False, slots=True)
class WassersteinBall(Ball):
    """d(p, q) = min Σ_ij π_ij D_ij, over the plans π ≥ 0 that move q onto p. D is the row's metric."""

    kind = "wasserstein"
    is_polytope = True

    metrics: tuple[Metric, ...] = ()  # by row

    def distance(self, row: int, values: Point) -> Q:
        metric = self.metrics[row]
        plan = transport_plan(self.centres[row], values, metric)
        return sum((amount * metric.between(*route) for route, amount in plan.items()), ZERO)

    def row_box(self, row: int) -> Ranges:
        """All that an entry gains or loses goes at least as far as its nearest neighbour."""
        reach = [self.radius / distance for distance in self.metrics[row].to_nearest]
        return clipped(self.centres[row], reach, reach)

    def nearest_on_face(self, row: int, values: Point) -> Point:
        places = [j for j, p in enumerate(values) if p]
        point = [ZERO] * len(values)
        for q, nearest in zip(self.centres[row], self.metrics[row].floats[:, places].argmin(axis=1).tolist()):
            point[places[nearest]] += q
        return tuple(point)

    def joined(self, other: Self) -> Self:
        return replace(Ball.joined(self, other), metrics=self.metrics + other.metrics)

    def only(self, row: int, variables: tuple[int, ...]) -> Self:
        return replace(Ball.only(self, row, variables), metrics=(self.metrics[row],))

    def as_rows(self) -> BallRows:
        ground, source = end_to_end(self.metrics)
        return Ball.as_rows(self)._replace(source=source, ground=ground)

    @staticmethod
    def minimise_scaled(rows: BallRows, cost: Array) -> Minimisers:
        """At the multiplier λ, each entry i sends its probability to the j with the least cost_j + λ D_ij.

        The dual is concave and piecewise linear in λ. Keep one plan that overspends and one that does not, and try
        the λ at which they tie, until no plan beats them there. The minimiser is a mixture of the two.
        """
        entries = len(cost)
        balls = len(rows.radius)
        ball = rows.entry_ball
        sender, receiver = members(pointers_of(rows.row, len(rows.ball)), rows.row)  # by route
        length = rows.ground[rows.source[sender] + rows.place[receiver]]

        def best_routes(multiplier: Array) -> Array:
            return argmin_by(sender, np.nan_to_num(cost[receiver] + multiplier[ball[sender]] * length), entries)

        def totals(routes: Array) -> tuple[Array, Array]:
            """What a plan costs and spends, by ball."""
            paid = sum_by(ball, rows.centre * cost[receiver[routes]], balls)
            return paid, sum_by(ball, rows.centre * length[routes], balls)

        far = best_routes(np.full(balls, 1e-250))  # to the nearest of the cheapest entries
        near = np.flatnonzero(sender == receiver)
        is_ample = totals(far)[1] <= rows.radius
        multiplier = np.zeros(balls)
        is_open = ~is_ample
        for _ in range(MAX_ITERATIONS):
            if not is_open.any():
                break
            far_cost, far_spent = totals(far)
            near_cost, near_spent = totals(near)
            multiplier = np.where(is_open, (near_cost - far_cost) / (far_spent - near_spent), multiplier)
            routes = best_routes(multiplier)
            paid, spent = totals(routes)
            is_open &= paid + multiplier * spent < (near_cost + multiplier * near_spent) * (1 - 1e-14)
            far = np.where((is_open & (spent > rows.radius))[ball], routes, far)
            near = np.where((is_open & (spent <= rows.radius))[ball], routes, near)

        near_spent = totals(near)[1]
        share = np.where(is_ample, 1.0, (rows.radius - near_spent) / (totals(far)[1] - near_spent))[ball]
        moved_far = sum_by(receiver[far], rows.centre * share, entries)
        return Minimisers(moved_far + sum_by(receiver[near], rows.centre * (1 - share), entries), cost, multiplier)
