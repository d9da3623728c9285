"""An uncertainty set of interval rows alone, as integer arrays, and the exact numbers that arrays stand for."""

from dataclasses import dataclass

import numpy as np

from posg.arrays import Array, order_within
from posg.numbers import Q, rational
from posg.polynomial import NIL, UNIT, Polynomial
from posg.sets import IntervalRow
from posg.sparse.on_demand import OnDemand

ONE_IN_UNITS = 10**15  # below 2⁵³, so a float of units / ONE_IN_UNITS is rounded only once
MAX_ROW_LENGTH = 9_000  # so that the sum of a row fits 64 bits
SNAP_UNITS = 16  # a value this close to a bound lies on it


def exact(units: int) -> Q:
    return Q(int(units), ONE_IN_UNITS)


def probability(units: int) -> Polynomial:
    return UNIT if units == ONE_IN_UNITS else Polynomial.constant(exact(units))


def amount(number: float) -> Polynomial:
    return Polynomial.constant(rational(float(number))) if number else NIL


class DecimalPoint(OnDemand[Q]):
    """An assignment to all variables."""

    def __init__(self, units: Array) -> None:
        super().__init__(len(units), self._value)
        self.units = units

    def _value(self, variable: int) -> Q:
        return exact(self.units[variable])


@dataclass(frozen=True, eq=False)
class DecimalRows:
    """Block k is {p : low ≤ p ≤ high, Σ p = total[k]} on the variables from pointers[k] up to pointers[k + 1].

    All are in units. Each block has a point, and 0 ≤ low < high ≤ 1.
    """

    pointers: Array
    low: Array
    high: Array
    total: Array

    def bounds(self, variable: int) -> tuple[Q, Q]:
        return exact(self.low[variable]), exact(self.high[variable])

    def block(self, number: int) -> IntervalRow:
        return IntervalRow(tuple(range(*self.pointers[number : number + 2])), exact(self.total[number]))

    def block_of(self, variable: int) -> int:
        return int(self.pointers.searchsorted(variable, "right")) - 1

    def block_by_variable(self) -> Array:
        return np.repeat(np.arange(len(self.total)), np.diff(self.pointers))

    def some_point(self) -> DecimalPoint:
        return self._filled(self.low, np.arange(len(self.low)))

    def snap(self, near: Array) -> DecimalPoint:
        """A point close to `near`. Entries inside their intervals take up the error, so those at an end stay there."""
        units = np.rint(near * ONE_IN_UNITS).astype(np.int64)
        units = np.where(units <= self.low + SNAP_UNITS, self.low, units)
        units = np.where(units >= self.high - SNAP_UNITS, self.high, units)
        at_an_end = (units == self.low) | (units == self.high)
        return self._filled(units, order_within(self.block_by_variable(), at_an_end.astype(float)))

    def _filled(self, start: Array, order: Array) -> DecimalPoint:
        """Move each block's entries, in `order` and within their bounds, until they sum to its total."""
        block = self.block_by_variable()
        missing = (self.total - np.add.reduceat(start, self.pointers[:-1]))[block]
        room = np.where(missing > 0, self.high - start, start - self.low)[order]
        before = room.cumsum() - room  # it may wrap round, and the differences within a block are still right
        before -= before[self.pointers[block]]
        units = start.copy()
        units[order] += np.sign(missing) * np.clip(np.abs(missing) - before, 0, room)
        return DecimalPoint(units)
