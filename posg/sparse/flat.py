"""The flat form of a model whose rows are arrays already."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from posg.arrays import Array
from posg.flat import Flat, Points, floats_of
from posg.model import Model
from posg.polynomial import UNIT, Polynomial
from posg.sparse.decimal_rows import ONE_IN_UNITS, DecimalPoint, amount, probability
from posg.sparse.on_demand import OnDemand

if TYPE_CHECKING:
    from posg.sparse.steps import SparseSteps


class SparseFlat(Flat):
    """Its polynomials are 1, the distinct amounts, the distinct known probabilities, other numbers, the variables."""

    def __init__(self, model: Model, steps: SparseSteps) -> None:
        self.uncertainty = model.uncertainty
        self.width = len(model.actions)
        self.by_state = steps.by_state
        self.state = np.repeat(np.arange(len(model.states)), np.diff(steps.by_state))
        self.action = steps.action
        self.by_step = steps.by_step
        self.target = steps.target
        read, outcome_read = self._list_outcomes(model)
        self._others = [*read, *map(Polynomial.constant, steps.off_grid.values())]

        fixed, paid = steps.fixed, steps.paid
        if model.goal:
            fixed, paid = np.zeros(len(fixed)), np.isin(steps.target, list(model.goal)).astype(float)
        self._amounts, place = np.unique(np.concatenate([[0.0], fixed, paid[paid != 0]]), return_inverse=True)
        self.fixed = 1 + place[1 : 1 + len(fixed)]
        self.paid = np.full(len(paid), 1 + place[0])
        self.paid[paid != 0] = 1 + place[1 + len(fixed) :]

        is_known = steps.low == steps.high
        self._known, place = np.unique(steps.low[is_known], return_inverse=True)
        self._first_known = 1 + len(self._amounts)
        self._first_other = self._first_known + len(self._known)
        self._first_variable = self._first_other + len(self._others)
        self.moved = self._first_variable + (~is_known).cumsum() - 1
        self.moved[is_known] = self._first_known + place
        self.moved[list(steps.off_grid)] = np.arange(self._first_other + len(read), self._first_variable)
        self.read = self._first_other + outcome_read

        rows = self.uncertainty.decimal_rows
        assert rows
        self.polynomials = OnDemand(self._first_variable + len(rows.low), self._polynomial)
        others = floats_of(np.array([number.offset for number in self._others], dtype=object))
        numbers = np.concatenate([[1.0], self._amounts, self._known / ONE_IN_UNITS, others])
        self.some_variable = self.interval = np.r_[np.full(len(numbers), -1), np.arange(len(rows.low))]
        self.block_of = rows.block_by_variable()
        self._float_ends = np.array([np.r_[numbers, end / ONE_IN_UNITS] for end in (rows.low, rows.high)])
        self.nonzero = self._float_ends[1] != 0

    def _polynomial(self, number: int) -> Polynomial:
        if number >= self._first_variable:
            return Polynomial.variable(number - self._first_variable)
        if number >= self._first_other:
            return self._others[number - self._first_other]
        if number >= self._first_known:
            return probability(self._known[number - self._first_known])
        return amount(self._amounts[number - 1]) if number else UNIT

    def floats_at(self, polynomial: Array, points: Points, point: Array) -> Array:
        used = points[int(point[0])] if len(point) and (point == point[0]).all() else None
        base = getattr(used, "base", None)
        if used or not isinstance(base, DecimalPoint):  # all but one point that changes nothing
            return super().floats_at(polynomial, points, point)
        values = self._float_ends[0, polynomial]
        varies = polynomial >= self._first_variable
        values[varies] = base.units[polynomial[varies] - self._first_variable] / ONE_IN_UNITS
        return values
