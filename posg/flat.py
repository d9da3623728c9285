"""A model's rows as arrays. They restate what is written, and know nothing of a question."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from posg.arrays import Array, distinct, members, pointers_from
from posg.numbers import ONE, ZERO, Q
from posg.polynomial import NIL, UNIT, Polynomial
from posg.uncertainty import Box

if TYPE_CHECKING:
    from posg.model import Model, Row

Entry = TypeVar("Entry")
Points = Sequence[Mapping[int, Q]] | Mapping[int, Mapping[int, Q]]


class Flat:
    """A step is a state and an action. It has a branch for each next state, which has an outcome for each reading.

    Entries of the model are held as their numbers among `polynomials`, of which the first is 1. Amounts are in the
    model's own units.

    Attributes:
        by_state: Pointers from states to steps.
        state, action: By step.
        fixed: By step, the amount that it pays whatever follows.
        by_step, outcomes: Pointers from steps to branches, and from steps to outcomes.
        target: By branch, the next state.
        moved, paid: By branch, its probability and the further amount that it pays.
        by_branch: Pointers from branches to outcomes.
        branch, reading: By outcome.
        read: By outcome, the probability of its reading within its branch.
    """

    def __init__(self, model: Model) -> None:
        self.uncertainty = model.uncertainty
        self.width = len(model.actions)

        self.by_state = pointers_from(list(map(len, model.transitions)))
        self.state = np.repeat(np.arange(len(model.states)), np.diff(self.by_state))
        self.action = np.fromiter(chain.from_iterable(model.transitions), int)
        rows = [row for offered in model.transitions for row in offered.values()]
        self.by_step, self.target, moved = _entries(rows)

        # This is `model.amounts` for all steps. Most branches pay nothing of their own, and are not listed.
        tables = zip(model.transitions, model.rewards)
        amounts = [rewards.get(action, NIL) for offered, rewards in tables for action in offered]
        fixed = [NIL if model.goal or not isinstance(amount, Polynomial) else amount for amount in amounts]
        paid = dict.fromkeys(np.flatnonzero(np.isin(self.target, list(model.goal))).tolist(), UNIT)
        for first, row, amount in zip(self.by_step.tolist(), rows, () if model.goal else amounts):
            if not isinstance(amount, Polynomial):
                paid.update((first + i, amount[target]) for i, target in enumerate(row.entries) if target in amount)

        read, outcome_read = self._list_outcomes(model)

        # The reader gives equal entries one object, so identity is enough to tell them apart.
        self.polynomials: Sequence[Polynomial] = by_identity(chain([UNIT, NIL], fixed, moved, paid.values(), read))
        number_of = dict(zip(map(id, self.polynomials), count()))

        def numbered(entries: Iterable[Polynomial]) -> Array:
            return np.fromiter(map(number_of.__getitem__, map(id, entries)), int)

        self.fixed = numbered(fixed)
        self.moved = numbered(moved)
        self.paid = np.full(len(self.target), number_of[id(NIL)])
        self.paid[list(paid)] = numbered(paid.values())
        self.read = numbered(read)[outcome_read]

    def _list_outcomes(self, model: Model) -> tuple[list[Polynomial], Array]:
        """Returns the entries of the sensors, and the place of each outcome's among them."""
        # Many branches share a sensor row, so each row is listed once.
        action = np.repeat(self.action, np.diff(self.by_step))
        is_noisy = np.fromiter(map(bool, model.sensors), bool)[self.target]
        noisy = np.flatnonzero(is_noisy)
        example, noisy_sensor = distinct(self.target[noisy], action[noisy])
        sensors = list(map(model.sensor, self.target[noisy[example]].tolist(), action[noisy[example]].tolist()))
        by_sensor, reading, read = _entries(sensors)
        # After the noisy rows comes one for each label, which it shows for certain.
        labels = np.arange(len(model.agent.names))
        by_sensor = np.r_[by_sensor, by_sensor[-1] + 1 + labels]
        reading = np.r_[reading, labels]
        sensor = len(sensors) + np.array(model.agent.of)[self.target]
        sensor[noisy] = noisy_sensor
        self.branch, sensor_entry = members(by_sensor, sensor)
        self.by_branch = pointers_from(np.diff(by_sensor)[sensor])
        self.outcomes = self.by_branch[self.by_step]
        self.reading = reading[sensor_entry]
        return [*read, UNIT], np.minimum(sensor_entry, len(read))

    @cached_property
    def first_action(self) -> Array:
        """By state; -1 for a terminal one."""
        return np.where(np.diff(self.by_state) > 0, np.append(self.action, -1)[self.by_state[:-1]], -1)

    def find(self, state: Array, action: Array) -> Array:
        """The step of each state and action, or -1 where the action is not offered."""
        wanted = state * self.width + action
        step = self._codes[:-1].searchsorted(wanted)
        return np.where(self._codes[step] == wanted, step, -1)

    @cached_property
    def _codes(self) -> Array:
        """Each step as one number, in rising order, and at the end one that matches nothing."""
        return np.append(self.state * self.width + self.action, -2)

    @cached_property
    def some_variable(self) -> Array:
        """By polynomial: one of its variables, or -1 for a number."""
        return np.array([(max(p.terms, default=()) or (-1,))[0] for p in self.polynomials])

    @cached_property
    def nonzero(self) -> Array:
        """By polynomial."""
        return np.array([bool(p.terms) for p in self.polynomials])

    @cached_property
    def block_of(self) -> Array:
        """By variable."""
        return np.array(self.uncertainty.block_of, dtype=int)

    @cached_property
    def interval(self) -> Array:
        """By polynomial: its variable if it is an interval of an interval row, else -1."""
        rows = np.array([block.is_row for block in self.uncertainty.blocks], dtype=bool)
        in_row = np.append(rows[self.block_of], False)
        return np.where(in_row[self.some_variable], self.some_variable, -1)

    @cached_property
    def named(self) -> Array:
        """By polynomial: its own number, or that of 1 for a number or an interval."""
        return np.arange(len(self.polynomials)) * (self.some_variable != self.interval)

    @cached_property
    def _ends(self) -> Array:
        ends = np.empty((2, len(self.polynomials)), object)
        ends[:] = ONE
        numbers = np.flatnonzero(self.some_variable < 0)
        ends[:, numbers] = np.fromiter((self.polynomials[p].terms.get((), ZERO) for p in numbers.tolist()), object)
        intervals = np.flatnonzero(self.interval >= 0)
        limits = map(self.uncertainty.bounds.__getitem__, self.interval[intervals].tolist())
        ends[:, intervals] = np.fromiter(chain.from_iterable(limits), object).reshape(-1, 2).T
        return ends

    @cached_property
    def _float_ends(self) -> Array:
        return floats_of(self._ends)

    @cached_property
    def _of_interval(self) -> dict[int, int]:
        return {v: p for p, v in enumerate(self.interval.tolist()) if v >= 0}

    def ends(self, box: Box, exact: bool) -> Array:
        """By polynomial, the least and the greatest factor by which it can differ from its `named` part in `box`."""
        ends = self._ends if exact else self._float_ends
        if cut := [v for v in box if v in self._of_interval]:
            ends = ends.copy()
            ends[:, [self._of_interval[v] for v in cut]] = np.array([box[v] for v in cut], dtype=ends.dtype).T
        return ends

    def at(self, polynomial: Array, points: Points, point: Array) -> tuple[Array, Array]:
        """Each polynomial's exact value at its point, as the distinct values and a place among them for each."""
        example, place = distinct(polynomial, point * (self.some_variable[polynomial] >= 0))
        values = self._ends[0, polynomial[example]]  # which is right for the numbers
        varies = self.some_variable[polynomial[example]] >= 0
        varying = polynomial[example[varies]]
        queries = zip(varying.tolist(), self.interval[varying].tolist(), point[example[varies]].tolist())
        polynomials = self.polynomials
        found = (polynomials[p](points[k]) if variable < 0 else points[k][variable] for p, variable, k in queries)
        values[varies] = np.fromiter(found, object)
        return values, place

    def floats_at(self, polynomial: Array, points: Points, point: Array) -> Array:
        """The values of `at`, each rounded once."""
        values, place = self.at(polynomial, points, point)
        return floats_of(values)[place]


def by_identity(entries: Iterable[Entry]) -> list[Entry]:
    """Each object once, in the order of first appearance."""
    listed = list(entries)
    return list(dict(zip(map(id, listed), listed)).values())


def floats_of(numbers: Array) -> Array:
    """A number that would underflow to 0 becomes the float of its sign that is nearest to 0, so that it still shows."""
    floats = numbers.astype(float)
    vanished = floats == 0
    rest = numbers[vanished]
    floats[vanished] = ((rest > 0).astype(int) - (rest < 0)) * np.finfo(float).smallest_subnormal
    return floats


def _entries(rows: list[Row]) -> tuple[Array, Array, list[Polynomial]]:
    """The rows end to end: pointers, the next state or reading of each entry, and its probability."""
    tables = [row.entries for row in rows]
    keys = np.fromiter(chain.from_iterable(tables), int)
    return pointers_from(list(map(len, tables))), keys, list(chain.from_iterable(map(dict.values, tables)))
