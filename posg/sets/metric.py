"""The distances between the outcomes of a row, which a Wasserstein ball is built on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import lcm

import numpy as np

from posg.arrays import Array
from posg.numbers import Q


@dataclass(frozen=True, eq=False)
class Metric:
    """Outcomes are known by their places in the row. It has either a square `table` or `positions` on a line."""

    table: tuple[tuple[Q, ...], ...] = ()
    positions: tuple[Q, ...] = ()

    def __len__(self) -> int:
        return len(self.table or self.positions)

    def between(self, one: int, other: int) -> Q:
        return self.table[one][other] if self.table else abs(self.positions[one] - self.positions[other])

    @cached_property
    def floats(self) -> Array:
        """[outcome, outcome], each with at most two roundings."""
        unit = lcm(*(int(x.denominator) for x in self.positions))
        if self.positions and unit < 2**1000 and max(map(abs, self.positions)) * unit < 2**52:
            whole = np.array([int(x * unit) for x in self.positions], dtype=float)  # whose differences are exact
            return np.abs(whole[:, None] - whole) / float(unit)
        places = range(len(self))
        return np.array([[float(self.between(one, other)) for other in places] for one in places])

    @cached_property
    def to_nearest(self) -> list[Q]:
        """By outcome, the distance to its nearest neighbour."""
        if self.table:
            return [min(row[:place] + row[place + 1 :]) for place, row in enumerate(self.table)]
        order = sorted(range(len(self)), key=self.positions.__getitem__)
        gaps = list(map(self.between, order, order[1:]))
        nearest = dict(zip(order, map(min, [gaps[0], *gaps], [*gaps, gaps[-1]])))
        return [nearest[place] for place in range(len(self))]


def end_to_end(metrics: Iterable[Metric]) -> tuple[Array, Array]:
    """For rows with these metrics: all distances, and by entry where those from its outcome begin."""
    ground = [np.zeros(0)]
    source = [np.zeros(0, int)]
    length = 0
    first_of: dict[int, int] = {}  # by id, since the reader shares equal metrics
    for metric in metrics:
        if id(metric) not in first_of:
            first_of[id(metric)] = length
            ground.append(metric.floats.ravel())
            length += len(metric) ** 2
        source.append(first_of[id(metric)] + len(metric) * np.arange(len(metric)))
    return np.concatenate(ground), np.concatenate(source)
