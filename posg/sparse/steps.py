"""The rows and amounts of an interval model as arrays, and the parts of a `Model` that stand for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from posg.arrays import Array, pointers_from
from posg.documents import key
from posg.model import Model, Row
from posg.numbers import Q
from posg.polynomial import Polynomial
from posg.sparse.decimal_rows import ONE_IN_UNITS, DecimalRows, amount, probability
from posg.sparse.flat import SparseFlat
from posg.sparse.on_demand import OnDemand
from posg.uncertainty import UncertaintySet


@dataclass(frozen=True, eq=False)
class SparseSteps:
    """Steps and branches are as in `posg.flat`. A branch whose bounds differ has a variable, in the order of branches.

    An amount is the shortest decimal that gives its float.
    """

    states: tuple[str, ...]
    actions: tuple[str, ...]
    by_state: Array
    action: Array  # by step
    fixed: Array  # by step: its amount
    by_step: Array
    target: Array  # by branch
    low: Array  # by branch, in units of `posg.sparse.decimal_rows`
    high: Array
    paid: Array  # by branch: its amount; a step has no such amounts if it has a fixed one
    off_grid: Mapping[int, Q]  # by branch, in rows without intervals: a probability that replaces its bounds

    def model_parts(self) -> dict[str, Any]:
        """The fields `uncertainty`, `transitions` and `rewards` of a model."""
        count = len(self.states)
        return {
            "uncertainty": self.uncertainty,
            "transitions": OnDemand(count, self._rows_of, self),
            "rewards": OnDemand(count, self._rewards_of, self),
        }

    def flat(self, model: Model) -> SparseFlat:
        """The flat form of a model that has these `model_parts`."""
        return SparseFlat(model, self)

    @cached_property
    def uncertainty(self) -> UncertaintySet:
        is_interval = self.low < self.high
        intervals = np.add.reduceat(is_interval, self.by_step[:-1], dtype=int)
        known = np.add.reduceat(self.low * ~is_interval, self.by_step[:-1])
        rows = DecimalRows(
            pointers=pointers_from(intervals[intervals > 0]),
            low=self.low[is_interval],
            high=self.high[is_interval],
            total=ONE_IN_UNITS - known[intervals > 0],
        )
        variables = len(rows.low)
        parts: dict[str, Any] = {
            "names": OnDemand(variables, self._name),
            "bounds": OnDemand(variables, rows.bounds, rows),
            "blocks": OnDemand(len(rows.total), rows.block, rows),
            "block_of": OnDemand(variables, rows.block_of, rows),
        }
        return UncertaintySet(declared=0, constraints=(), **parts)

    @cached_property
    def branch_of(self) -> Array:
        """By variable."""
        return np.flatnonzero(self.low < self.high)

    def extreme_amounts(self) -> list[Polynomial]:
        """The least, the greatest, and the one nearest to 0, of those that are not 0."""
        amounts = np.concatenate([self.fixed[self.fixed != 0], self.paid[self.paid != 0]])
        places = (amounts.argmin(), amounts.argmax(), np.abs(amounts).argmin()) if len(amounts) else ()
        return [amount(amounts[place]) for place in places]

    def _name(self, variable: int) -> str:
        branch = self.branch_of[variable]
        step = self.by_step.searchsorted(branch, "right") - 1
        state = self.by_state.searchsorted(step, "right") - 1
        names = self.states[state], self.actions[self.action[step]], self.states[self.target[branch]]
        return f"T({', '.join(map(key, names))})"

    def _steps_of(self, state: int) -> list[tuple[int, int, range]]:
        """Each with its action and its branches."""
        steps = range(*self.by_state[state : state + 2])
        return [(step, int(self.action[step]), range(*self.by_step[step : step + 2])) for step in steps]

    def _rows_of(self, state: int) -> dict[int, Row]:
        return {action: self._row(branches) for _, action, branches in self._steps_of(state)}

    def _row(self, branches: range) -> Row:
        first = variable = int(self.branch_of.searchsorted(branches.start))
        entries = {}
        for branch in branches:
            if self.low[branch] < self.high[branch]:
                entries[int(self.target[branch])] = Polynomial.variable(variable)
                variable += 1
            elif branch in self.off_grid:
                entries[int(self.target[branch])] = Polynomial.constant(self.off_grid[branch])
            else:
                entries[int(self.target[branch])] = probability(self.low[branch])
        return Row(entries, self.uncertainty.block_of[first] if variable > first else None)

    def _rewards_of(self, state: int) -> dict[int, Polynomial | dict[int, Polynomial]]:
        rewards: dict[int, Polynomial | dict[int, Polynomial]] = {}
        for step, action, branches in self._steps_of(state):
            by_next = {int(self.target[branch]): amount(self.paid[branch]) for branch in branches if self.paid[branch]}
            if reward := by_next or amount(self.fixed[step]):
                rewards[action] = reward
        return rewards
