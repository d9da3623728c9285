"""Cells of U with a corner marked in each, and the pieces in which the cells of two steps meet."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from posg.arrays import Array
from posg.certificate import Cover, LeaningCover, Stuck
from posg.checker.affine.blocks import has_outline, least_in_ball, outline, tight_limits
from posg.checker.affine.chart import Chart
from posg.checker.cells import limits_of, sides
from posg.errors import VerificationError
from posg.numbers import float_above, float_below
from posg.sets import Ball, Block
from posg.uncertainty import Box

MAX_BALL_MINIMA = 20_000  # in one call; for more, the box around a ball has to do

_below = lru_cache(maxsize=100_000)(float_below)
_above = lru_cache(maxsize=100_000)(float_above)


class Cells:
    """Parts of U, each within a box. An affine function on one is [value at its origin, slope along each axis].

    The origin is a corner of the box, and `extent` leads from there to the opposite corner or a little beyond.
    """

    def __init__(
        self, chart: Chart, axes: Sequence[int], boxes: Sequence[Box], leans: Array, whole_boxes: bool = False
    ) -> None:
        """With `whole_boxes`, minima are taken over all of each box, whether or not that lies in U."""
        self.chart = chart
        self.whole_boxes = whole_boxes
        self.axes = tuple(axes)
        self.boxes = boxes
        self.leans = leans
        bounds = chart.uncertainty.bounds
        limits = [box.get(axis, bounds[axis]) for box in boxes for axis in axes]
        self.low = np.array([_below(low) for low, _ in limits]).reshape(leans.shape)
        self.high = np.array([_above(high) for _, high in limits]).reshape(leans.shape)
        width = (self.high - self.low) * (1 + 2.0**-51)
        self.origin = np.where(leans >= 0, self.low, self.high)
        self.extent = np.where(leans >= 0, width, -width)
        # For the margins: no coordinate in a box is larger than this, and no difference of two.
        self.reach = np.abs(self.low) + np.abs(self.high)

    def __len__(self) -> int:
        return len(self.boxes)

    def least_rise(self, slopes: Array) -> Array:
        """min slopes · (u − origin) over each cell, for slopes [cell, axis, function]. The caller adds the margin."""
        by_axis = np.minimum(slopes * self.extent[:, :, None], 0.0)
        # A block with several axes gets its minimum in the place of the first.
        for columns, offsets in self.vertex_offsets:
            by_axis[:, columns[1:]] = 0
            by_axis[:, columns[0]] = (offsets @ slopes[:, columns]).min(axis=1)
        cells, _, functions = slopes.shape
        for ball, columns in self._blocks:
            if isinstance(ball, Ball) and cells * functions <= MAX_BALL_MINIMA and np.isfinite(slopes).all():
                own = slopes[:, columns]
                places = [ball.variables.index(self.axes[column]) for column in columns]
                least = least_in_ball(self.chart.uncertainty, ball, places, np.hstack(list(own)).T).reshape(
                    cells, functions
                )
                in_ball = least - (self.origin[:, None, columns] @ own)[:, 0]
                by_axis[:, columns[0]] = np.fmax(by_axis[:, columns].sum(axis=1), in_ball)
                by_axis[:, columns[1:]] = 0
        return by_axis.sum(axis=1)

    def some(self, chosen: slice) -> "Cells":
        return Cells(self.chart, self.axes, self.boxes[chosen], self.leans[chosen], self.whole_boxes)

    @cached_property
    def _blocks(self) -> list[tuple[Block, list[int]]]:
        """Those with several axes, and their columns. One axis is just a range, which `narrowed` has made exact."""
        uncertainty = self.chart.uncertainty
        columns_of = defaultdict(list)
        for column, axis in enumerate(() if self.whole_boxes else self.axes):
            columns_of[uncertainty.block_of[axis]].append(column)
        return [(uncertainty.blocks[number], columns) for number, columns in columns_of.items() if len(columns) > 1]

    @cached_property
    def vertex_offsets(self) -> list[tuple[list[int], Array]]:
        """For each block with several axes: their columns, and vertex − origin as [cell, vertex, column]."""
        uncertainty = self.chart.uncertainty
        found = []
        for block, columns in self._blocks:
            if not has_outline(block):
                continue
            places = [block.variables.index(self.axes[column]) for column in columns]
            outlines = (outline(block, limits_of(uncertainty, block, box)) for box in self.boxes)
            vertices = [np.array(points, dtype=float)[:, places] for points in outlines]
            most = max(map(len, vertices))
            padded = np.array([own[np.arange(most) % len(own)] for own in vertices])
            found.append((columns, padded - self.origin[:, None, columns]))
        return found


class Regime(Cells):
    """The cells that a certificate has for one set of stuck variables. Empty ones are left out."""

    def __init__(self, chart: Chart, stuck: Stuck, given: LeaningCover | None) -> None:
        axes = sorted(stuck & chart.coordinates)
        self.stuck = stuck
        self.cover = given.cover if given else Cover()
        leaves = list(self._leaves(chart, self.cover, {}))
        leans = given.leans if given else np.zeros((1, len(axes)))
        if leans.shape != (len(leaves), len(axes)) or not (np.abs(leans) < 1e100).all():
            raise VerificationError("the certificate needs one finite lean for each cell and coordinate")
        boxes = [narrowed(chart, box, stuck) for _, box in leaves]
        kept = [number for number, box in enumerate(boxes) if box is not None]
        self.leaves = [leaves[number][0] for number in kept]
        self._cell_of = {id(leaf): cell for cell, leaf in enumerate(self.leaves)}
        if len(self._cell_of) < len(kept):
            raise VerificationError("the certificate's cover uses one leaf for two cells")
        super().__init__(chart, axes, [box for box in boxes if box is not None], leans[kept])

    def _leaves(self, chart: Chart, cover: Cover, box: Box) -> Iterator[tuple[Cover, Box]]:
        if cover.variable is None:
            yield cover, box
            return
        if cover.variable not in self.stuck:
            raise VerificationError("the certificate cuts a variable that has not stuck")
        for side, half in sides(chart.uncertainty, cover, box):
            yield from self._leaves(chart, side, half)

    def overlaps(self, box: Box) -> Iterator[tuple[int, Box]]:
        """Cells that together hold all of U within `box`, each with its part of the box."""
        uncertainty = self.chart.uncertainty
        pending = [(self.cover, box)]
        while pending:
            cover, part = pending.pop()
            if cover.variable is None:
                if id(cover) in self._cell_of:
                    yield self._cell_of[id(cover)], part
                continue
            low, high = part.get(cover.variable, uncertainty.bounds[cover.variable])
            assert cover.at is not None
            if high <= cover.at:
                pending.append((cover.sides[0], part))
            elif low >= cover.at:
                pending.append((cover.sides[1], part))
            else:
                pending += sides(uncertainty, cover, part)


class Piece(NamedTuple):
    """The part of a cell from which each action leads into a single cell."""

    cell: int
    next_cells: tuple[int, ...]
    box: Box


def pieces(source: Cells, successors: Sequence[Cells]) -> list[Piece]:
    """They cover each cell of `source`, in order. Where nothing more sticks, the run stays in its cell."""
    found = [Piece(cell, (), box) for cell, box in enumerate(source.boxes)]
    for successor in successors:
        if successor is source:
            found = [Piece(cell, (*next_cells, cell), box) for cell, next_cells, box in found]
            continue
        assert isinstance(successor, Regime)
        found = [
            Piece(cell, (*next_cells, next_cell), part)
            for cell, next_cells, box in found
            for next_cell, overlap in successor.overlaps(box)
            if (part := narrowed(source.chart, overlap, successor.stuck)) is not None
        ]
    return found


def narrowed(chart: Chart, box: Box, variables: Stuck) -> Box | None:
    """A box with the same points of U, and tight on the blocks of `variables`. None if it holds no point."""
    uncertainty = chart.uncertainty
    if any(low > high for low, high in box.values()):
        return None
    for number in uncertainty.blocks_of(variables):
        block = uncertainty.blocks[number]
        if len(block.variables) > 1 or block.is_finite or block.constraints:
            limits = tight_limits(block, limits_of(uncertainty, block, box))
            if limits is None:
                return None
            box = {**box, **dict(zip(block.variables, limits))}
    return box
