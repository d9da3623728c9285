"""A model's steps as arrays, for runs of any length."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from posg.arrays import Array, distinct, members, sum_by
from posg.model import Model, Row
from posg.numbers import Q
from posg.policy import Assignment, NaturePolicy
from posg.polynomial import NIL, Polynomial
from posg.uncertainty import Box
from reductions.rules import Rules
from reductions.steps import Steps
from solvers.cells import Cells
from solvers.tables import Tables

MAX_CELLS = 200  # into which U is cut for one state


class EndlessRules(Rules):
    @cached_property
    def reachable(self) -> list[int]:
        """The states in which the agent can have to decide."""
        found, rows = set(self.starts), self.model.transitions
        pending = list(found)
        for state in pending:
            for row in rows[state].values():
                for target in row.entries:
                    if target not in found and rows[target]:
                        found.add(target)
                        pending.append(target)
        return sorted(found)

    @cached_property
    def stalled(self) -> float:
        """What a run that never ends is worth to the agent, if there is no discount."""
        return -np.inf if self.model.objective == "cost" else 0.0

    @cached_property
    def observable(self) -> bool:
        """Whether the agent's last observation tells it the state."""
        behind: dict[tuple[int, int], int] = {}
        seen = ((s, z) for s in self.reachable for z in self.readings(s))
        return all(behind.setdefault((self.model.public.of[s], z), s) == s for s, z in seen)

    @cached_property
    def scenarios(self) -> list[Box]:
        """Under full stickiness, each scenario as a box; else none."""
        blocks = self.model.uncertainty.blocks if self.question.stickiness == "full" else ()
        return [{v: (x, x) for v, x in zip(b.variables, point)} for b in blocks for point in b.scenarios]


class SharedSteps(Steps):
    """Large models repeat a few rows over and over. Steps that hold the same polynomials are tabulated once."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._known: dict[object, Any] = {}

    def _tabulate(self, steps: list[int], named: list[int], box: Box, cells: Sequence[Box]) -> Any:
        key = (*map(self._signature, steps), *(frozenset(cell.items()) for cell in (box, *cells)))
        if key not in self._known:
            self._known[key] = super()._tabulate(steps, named, box, cells)
        return self._known[key]

    def _signature(self, step: int) -> tuple[object, ...]:
        model, (state, action) = self.model, self.keys[step]
        row, (fixed, by_next) = model.transitions[state][action], model.amounts(state, action)
        sensed = [_shape(model.sensors[t][action]) if model.sensors[t] else None for t in row.entries]
        return _shape(row), id(fixed), *sensed, *([id(by_next.get(t)) for t in row.entries] if by_next else ())

    @cached_property
    def branch(self) -> Array:
        """By outcome."""
        return np.repeat(np.arange(len(self.layout.target)), np.diff(self.layout.by_branch))

    @cached_property
    def outcomes(self) -> Array:
        """Pointers by step."""
        return self.layout.by_branch[self.layout.by_step]

    def find(self, state: Array, action: Array) -> Array:
        """The step of each state and action, or -1 where the action is not offered."""
        width = len(self.model.actions)
        codes, wanted = self.layout.state * width + self.layout.action, state * width + action
        step = np.minimum(codes.searchsorted(wanted), len(codes) - 1)
        return np.where(codes[step] == wanted, step, -1)

    @cached_property
    def _written(self) -> tuple[list[Polynomial], Array, list[Array]]:
        """The polynomials, whether each varies, and their numbers by step, by branch (twice) and by outcome."""
        model = self.model
        rows, amounts = [model.transitions[s][a] for s, a in self.keys], [model.amounts(*key) for key in self.keys]
        sensors = (model.sensor(t, a) for (_, a), row in zip(self.keys, rows) for t in row.entries)
        lists = [
            [fixed for fixed, _ in amounts],
            [p for row in rows for p in row.entries.values()],
            [paid.get(t, NIL) for row, (_, paid) in zip(rows, amounts) for t in row.entries],
            [p for sensor in sensors for p in sensor.entries.values()],
        ]
        joined = [p for listed in lists for p in listed]
        _, first, number = np.unique(np.array(list(map(id, joined)), dtype=int), return_index=True, return_inverse=True)
        polynomials = [joined[i] for i in first.tolist()]
        varies = np.array([not p.is_constant for p in polynomials], dtype=bool)
        return polynomials, varies, np.split(number, np.cumsum(list(map(len, lists)))[:-1])

    def under(self, nature: NaturePolicy, step: Array, assignment: Array) -> tuple[Array, Array]:
        """Each step's reward under an assignment of `nature`, and the probabilities of its outcomes, end to end."""
        polynomials, varies, (fixed, moved, paid, read) = self._written

        def at(polynomial: Array, chosen: Array) -> Array:
            first, kind = distinct(polynomial, chosen * varies[polynomial])
            points = {k: Assignment(nature.base, nature.assignments[k]) for k in set(chosen[first].tolist())}
            pairs = zip(polynomial[first].tolist(), chosen[first].tolist())
            return np.array([polynomials[p](points[k]) for p, k in pairs], dtype=float)[kind]

        owner, branch = members(self.layout.by_step, step)
        holder, outcome = members(self.layout.by_branch, branch)
        chance = at(moved[branch], assignment[owner])
        reward = at(fixed[step], assignment) + sum_by(owner, chance * at(paid[branch], assignment[owner]), len(step))
        return self.model.sign * reward, chance[holder] * at(read[outcome], assignment[owner[holder]])


def _shape(row: Row) -> tuple[object, ...]:
    """Equal polynomials are one object. An interval's bounds are not part of a table."""
    if row.block is None:
        return tuple(map(id, row.entries.values()))
    return tuple([id(p) if p.is_constant else None for p in row.entries.values()])


@lru_cache(maxsize=2)
def steps_of(rules: EndlessRules) -> SharedSteps:
    return SharedSteps(rules)


@lru_cache(maxsize=2)
def tabulate(rules: EndlessRules) -> Tables:
    """Nature's options in every step that can be reached."""
    steps = steps_of(rules)
    return Tables(steps, *steps.options())


def cells_of(rules: EndlessRules) -> Cells:
    return Cells(steps_of(rules), MAX_CELLS)


def tables_within(rules: EndlessRules, box: Box, cells: Cells | None = None) -> Tables:
    """Nature's options within `box`, with some states' steps cut into `cells`."""
    steps, boxes = steps_of(rules), cells.boxes if cells else {}
    return Tables(steps, *steps.options(box, boxes)) if box or boxes else tabulate(rules)


def pinned(model: Model, point: Sequence[Q]) -> Model:
    """The model with U narrowed to one of its points."""
    return model.narrowed({v: (x, x) for v, x in enumerate(point)})
