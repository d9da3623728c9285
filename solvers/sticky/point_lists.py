"""The points to which nature keeps under partial stickiness, and how they grow.

All blocks that can stick form one factor. Points that share a block's value leave nature a later choice between them.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice

import numpy as np

from posg.arrays import Array
from posg.certificate import Factor
from posg.checker.affine.chart import Chart
from posg.errors import TooLargeError
from posg.geometry import corners, snap
from posg.numbers import Q
from reductions.rules import Rules
from solvers.sticky.cell_points import complete
from solvers.sticky.coordinates import Point
from solvers.sticky.static_response import StaticResponse
from solvers.sticky.tracing import Runs

Listed = tuple[Q, ...]  # values for the blocks that can stick

MAX_VERTICES = 8  # of a block, for all to be listed
STAR_STEPS = (Q(1), Q(1, 2), Q(1, 4))
CANDIDATES = 150  # runs whose points are tried as a new one
SHARED = 0.15  # a block keeps a listed value if that explains all but this share of the distance to the nearest point
WORTHWHILE = 0.15  # of the first new point's gain, below which a further one is not added
SNAP = 2e-3


class PointLists:
    def __init__(self, rules: Rules, points: Sequence[Point]) -> None:
        uncertainty = rules.model.uncertainty
        self._uncertainty = uncertainty
        self._blocks = uncertainty.blocks_of(rules.stickable)
        self._variables = tuple(v for number in self._blocks for v in uncertainty.blocks[number].variables)
        ends = accumulate(len(uncertainty.blocks[number].variables) for number in self._blocks)
        # By block: where its values are in a listed point, and whether it is finite.
        self.parts = [
            (slice(end - len(block.variables), end), block.is_finite)
            for block, end in zip((uncertainty.blocks[number] for number in self._blocks), ends)
        ]
        self._points: dict[Listed, int] = {}  # with the round in which each was last wanted
        self._round = 0
        self._loose = [
            self._loose_factor(number, points)
            for number in range(len(uncertainty.blocks))
            if number not in self._blocks
        ]
        self.include(points)

    def __len__(self) -> int:
        return len(self._points)

    def factors(self) -> tuple[Factor, ...]:
        return self.factors_of(tuple(sorted(self._points)))

    def factors_of(self, points: tuple[Listed, ...]) -> tuple[Factor, ...]:
        return (Factor(self._variables, points), *self._loose)

    def listed(self, point: Point) -> Listed:
        return tuple(point[variable] for variable in self._variables)

    def include(self, points: Sequence[Point]) -> None:
        for point in points:
            self._points[self.listed(point)] = self._round

    def include_star(self, centre: Point, most: int) -> None:
        """Add `centre`, and up to `most` points that differ from it in one block, at a vertex or on the way to one."""
        listed = self.listed(centre)
        self._points[listed] = self._round
        self._include_fresh([point for step in STAR_STEPS for point in self._neighbours(listed, step)], most)

    def include_neighbours(self, drawn: Sequence[Listed], most: int) -> None:
        """Add up to `most` points that differ from a drawn one in one block, at a vertex.

        Each lets nature, on its way to the drawn point, choose that block anew at the last moment.
        """
        self._include_fresh([point for listed in drawn for point in self._neighbours(listed, Q(1))], most)

    def grow(self, runs: Runs, static: StaticResponse, most: int) -> None:
        """Add up to `most` points, each where it brings the listed ones closest to those that the runs met.

        The curvature of the `static` response scales the distances.
        """
        curvature = static.curvature
        self._round += 1
        axes = sorted(curvature)
        columns = [self._variables.index(axis) for axis in axes]
        scale = np.array([curvature[axis] for axis in axes]) ** 2 * runs.weights  # [run, axis]
        met = np.nan_to_num(runs.points)

        def distances(point: Array) -> Array:
            return (scale * (met - point) ** 2).sum(axis=1)

        listed = list(self._points)
        places = np.array(listed, dtype=float)[:, columns]
        to_each = np.array([distances(place) for place in places])
        nearest = to_each.argmin(axis=0)
        left = to_each.min(axis=0)
        for number in np.unique(nearest).tolist():
            self._points[listed[number]] = self._round

        self._round += 1  # the new points outrank those, or a full list would never change
        first_gain = 0.0
        for _ in range(most):
            tried = np.argsort(-left)[:: max(1, np.count_nonzero(left) // CANDIDATES)][:CANDIDATES]
            candidates = np.where(np.isnan(runs.points[tried]), places[nearest[tried]], met[tried])
            gains = [np.maximum(left - distances(candidate), 0.0).sum() for candidate in candidates]
            best = int(np.argmax(gains))
            first_gain = first_gain or gains[best]
            if gains[best] <= WORTHWHILE * first_gain:
                break
            near = listed[nearest[tried[best]]]
            point = self._listed_form(candidates[best], near, curvature, left[tried[best]], static.chart)
            self._points[point] = self._round
            left = np.minimum(left, distances(candidates[best]))

    def trim(self, most: int, first: Sequence[Listed] = ()) -> None:
        """Drop the points that were wanted longest ago, but not those that come `first`."""
        self._round += 1
        self._points |= dict.fromkeys(first, self._round)
        latest_first = sorted(self._points.items(), key=lambda item: -item[1])
        self._points = dict(islice(latest_first, most))

    def _neighbours(self, listed: Listed, step: Q) -> Iterator[Listed]:
        """The points in which one block has moved this share of the way to one of its vertices."""
        for number, (part, is_finite) in zip(self._blocks, self.parts):
            for vertex in self._few_vertices(number) if step == 1 or not is_finite else ():
                value = tuple(x + step * (y - x) for x, y in zip(listed[part], vertex))
                yield (*listed[: part.start], *value, *listed[part.stop :])

    def _include_fresh(self, points: Sequence[Listed], most: int) -> None:
        fresh = [point for point in dict.fromkeys(points) if point not in self._points]
        self._points |= dict.fromkeys(fresh[:most], self._round)

    def _listed_form(
        self,
        coordinates: Array,
        near: Listed,
        curvature: Mapping[int, float],
        distance: float,
        chart: Chart,
    ) -> Listed:
        """An exact point, which reuses the values of listed points where they are close. Scenarios are as in `near`."""
        point = np.zeros(len(self._uncertainty.names))
        point[list(self._variables)] = near
        point[sorted(curvature)] = coordinates
        complete(chart, point)
        values: list[Q] = []
        for number in self._blocks:
            own = list(self._uncertainty.blocks[number].variables)
            known = list({listed[len(values) : len(values) + len(own)] for listed in self._points})
            scale = np.array([curvature.get(variable, 0.0) for variable in own])
            misfit = ((scale * (np.array(known, dtype=float) - point[own])) ** 2).sum(axis=1)
            if scale.any() and misfit.min() <= SHARED * distance:
                values += known[int(misfit.argmin())]
            else:
                values += snap(self._uncertainty, number, point[own].tolist(), {}, SNAP)
        return tuple(values)

    def _loose_factor(self, number: int, points: Sequence[Point]) -> Factor:
        """A block that never sticks has its vertices if they are few, and else its values in the given points."""
        variables = self._uncertainty.blocks[number].variables
        given = tuple(dict.fromkeys(tuple(point[variable] for variable in variables) for point in points))
        return Factor(variables, self._few_vertices(number) or given[:MAX_VERTICES])

    def _few_vertices(self, number: int) -> tuple[Listed, ...]:
        """None if the block has many."""
        block = self._uncertainty.blocks[number]
        try:
            vertices = corners(self._uncertainty, number) if block.is_finite or len(block.variables) <= 4 else ()
        except TooLargeError:
            return ()
        return vertices if len(vertices) <= MAX_VERTICES else ()
