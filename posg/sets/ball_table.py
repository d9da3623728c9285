"""The balls of an uncertainty set as arrays, from which any rows that use them are sorted into batches."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from posg.arrays import Array, distinct, members, pointers_from, pointers_of, spans
from posg.sets.ball import Ball, BallRows
from posg.sets.block import Block
from posg.sets.metric import Metric, end_to_end
from posg.sets.wasserstein_ball import WassersteinBall

BATCH_SIZE = 30_000  # entries, beyond those of a batch's last ball
NO_ROW = -1


class BallBatch(NamedTuple):
    kind: type[Ball]
    entries: Array  # the place of each of its entries among those that were given
    rows: Array  # and of each of its rows
    balls: BallRows


class BallTable:
    """The rows of all balls are numbered together. A ball that fills its box is left out, as the interval row it is.

    Attributes:
        kinds: The types of ball that occur.
        row_of: By variable, its row or NO_ROW. Variable -1 stands for a number.
        place: By variable, its place in its row.
        block, kind, size: By row: the number of its ball here, the place of its type in `kinds`, and its length.
        is_shared: By row, whether it shares a budget with another.
    """

    def __init__(self, blocks: Sequence[Block], variables: int, skip_boxes: bool = True) -> None:
        self._balls = [block for block in blocks if isinstance(block, Ball) and not (skip_boxes and block.fills_box)]
        self.kinds: list[type[Ball]] = list(dict.fromkeys(map(type, self._balls)))
        row_counts = np.array([len(ball.centres) for ball in self._balls], dtype=int)
        self.block = np.repeat(np.arange(len(self._balls)), row_counts)
        self.kind = np.array([self.kinds.index(type(ball)) for ball in self._balls], dtype=int)[self.block]
        self.size = np.array([len(centre) for ball in self._balls for centre in ball.centres], dtype=int)
        self.is_shared = (row_counts > 1)[self.block]

        self._variables = np.fromiter(chain.from_iterable(ball.variables for ball in self._balls), int)
        self.row_of = np.full(variables + 1, NO_ROW)
        self.place = np.zeros(variables + 1, int)
        self.row_of[self._variables], self.place[self._variables] = spans(np.zeros_like(self.size), self.size)

    def __bool__(self) -> bool:
        return bool(self._balls)

    @cached_property
    def exact_centre(self) -> Array:
        """By variable."""
        centre = np.zeros(len(self.place), object)
        centre[self._variables] = np.fromiter(chain.from_iterable(ball.centre for ball in self._balls), object)
        return centre

    @cached_property
    def exact_radius(self) -> Array:
        """By row."""
        return np.fromiter((ball.radius for ball in self._balls), object)[self.block]

    @cached_property
    def centre(self) -> Array:
        return self.exact_centre.astype(float)

    @cached_property
    def radius(self) -> Array:
        return self.exact_radius.astype(float)

    @cached_property
    def metrics(self) -> tuple[Array, Array]:
        """The distances between outcomes, end to end, and by variable where those from its outcome begin."""
        rows = list(self._rows_with_metrics())
        ground, source_by_entry = end_to_end(metric for metric, _ in rows)
        source = np.zeros(len(self.place), int)
        source[[variable for _, variables in rows for variable in variables]] = source_by_entry
        return ground, source

    @cached_property
    def position(self) -> Array:
        """By variable: how far its outcome is from the left end, if its row's metric is a line, and else NaN."""
        position = np.full(len(self.place), np.nan)
        for metric, variables in self._rows_with_metrics():
            if metric.positions:
                position[variables] = metric.floats[metric.positions.index(min(metric.positions))]
        return position

    def _rows_with_metrics(self) -> Iterator[tuple[Metric, list[int]]]:
        for ball in self._balls:
            if isinstance(ball, WassersteinBall):
                yield from zip(ball.metrics, map(list, ball.by_row(ball.variables)))

    def shares_budget(self, variable: Array) -> Array:
        """For each variable, whether it is in a ball of several rows."""
        return np.append(self.is_shared, False)[self.row_of[variable]]

    def rows_of(self, variable: Array, pointers: Array) -> Array:
        """For rows whose entries have these variables: the row of a ball that each is, whole, or NO_ROW."""
        own = self.row_of[variable]
        first = own[pointers[:-1]]
        size = np.diff(pointers)
        is_whole = np.add.reduceat(own == np.repeat(first, size), pointers[:-1], dtype=int) == size
        return np.where(is_whole & (np.append(self.size, 0)[first] == size), first, NO_ROW)

    def batches(
        self, variable: Array, row: Array, choice: Array | None = None, exact: bool = False
    ) -> Iterator[BallBatch]:
        """Those of some rows that lie in balls, by kind.

        Args:
            variable: By entry.
            row: By entry, in rising order. No row is empty.
            choice: By row, which choice of nature sets it. The rows of one choice share their state's budget.
                By default each row has all of it.
            exact: Whether centres and radii are to be rationals.
        """
        if not (self and len(row)):
            return
        pointers = pointers_of(row, int(row[-1]) + 1)
        own = self.rows_of(variable, pointers)
        for number, kind in enumerate(self.kinds):
            rows = np.flatnonzero((own != NO_ROW) & (self.kind[own] == number))
            ball = np.arange(len(rows))
            if choice is not None:
                # A row that one choice lists twice spends the budget once. Its repeats get balls of their own.
                first, same = distinct(choice[rows], own[rows])
                _, ball = distinct(choice[rows], self.block[own[rows]], np.where(first[same] == ball, -1, ball))
                order = ball.argsort(kind="stable")
                rows = rows[order]
                ball = ball[order]
            by_ball = pointers_of(ball, int(ball.max(initial=-1)) + 1)
            entries_before = pointers_from(self.size[own[rows]])[by_ball[:-1]]
            _, first_balls = np.unique(entries_before // BATCH_SIZE, return_index=True)
            for begin, end in pairwise([*by_ball[first_balls].tolist(), len(rows)]):
                batch_row, entries = members(pointers, rows[begin:end])
                balls = self._gathered(variable[entries], batch_row, ball[begin:end] - ball[begin], exact)
                yield BallBatch(kind, entries, rows[begin:end], balls)

    def minimisers(self, variable: Array, row: Array, cost: Array, choice: Array | None = None) -> Array:
        """By entry, the p that minimises Σ cost × p in each ball, and NaN in other rows. See `batches`."""
        point = np.full(len(cost), np.nan)
        for batch in self.batches(variable, row, choice):
            point[batch.entries] = batch.kind.minimisers(batch.balls, cost[batch.entries]).point
        return point

    def _gathered(self, variable: Array, row: Array, ball: Array, exact: bool) -> BallRows:
        first_entry = pointers_of(ball[row], int(ball[-1]) + 1)[:-1]
        centre, radius = (self.exact_centre, self.exact_radius) if exact else (self.centre, self.radius)
        ground, source = self.metrics
        own_radius = radius[self.row_of[variable[first_entry]]]
        return BallRows(row, ball, centre[variable], own_radius, source[variable], self.place[variable], ground)
