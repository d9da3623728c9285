"""The plain POMDP that another solver was given, in that file's numbering."""

from functools import cache
from math import lcm
from typing import NamedTuple

import numpy as np

from posg.arrays import Array
from posg.errors import InputError
from posg.model import Model
from posg.numbers import Q
from posg.observed import fully_observed
from rpomdp.asking import is_fully_observed
from rpomdp.formats.cassandra import file_order
from rpomdp.nominal import ShapedFile


class Kernel(NamedTuple):
    """One action's p(t, z | s) = weight / scale, in whole numbers and sorted by s. Terminal states are left out."""

    state: Array
    target: Array
    reading: Array
    weight: Array
    scale: int
    reward: Array  # by state: expected, with costs negated


class Nominal:
    def __init__(self, given: Model) -> None:
        self.order = file_order(given)
        model = given.nominal if isinstance(given, ShapedFile) else given
        if is_fully_observed(given):
            if self.order.observations != self.order.states:  # as they are in the file of an MDP
                raise InputError("this policy goes by a POMDP's observations, but here the agent sees the state")
            model = fully_observed(model)
        self.model = model
        self.actions, self.readings = self.numbers_in(model)
        number = {name: i for i, name in enumerate(self.order.states)}
        self.file_state = [number[name] for name in model.states]
        self.live = {self.file_state[s]: s for s in range(len(model.states)) if s not in model.terminal}
        self.initial = np.zeros(len(self.order.states), dtype=object)
        scale = lcm(*(int(p.denominator) for p in model.initial.values()))
        for s, p in model.initial.items():
            self.initial[self.file_state[s]] = int(p * scale)
        self.kernel = cache(self._kernel)

    def numbers_in(self, model: Model) -> tuple[list[int], list[int | None]]:
        """The file's actions and observations as `model` numbers them. None is one that can never occur there."""
        actions = [model.actions.index(name) for name in self.order.actions]
        labels = {name: z for z, name in enumerate(model.agent.names)}
        return actions, [labels.get(name) for name in self.order.observations]

    def _kernel(self, action: int) -> Kernel:
        model, a = self.model, self.actions[action]
        file_reading = {z: i for i, z in enumerate(self.readings)}
        places, chances, reward = [], list[Q](), np.zeros(len(self.order.states))

        @cache
        def sensor(t: int) -> list[tuple[int, Q]]:
            return [(file_reading[z], p.offset) for z, p in model.sensor(t, a).entries.items()]

        for i, s in sorted(self.live.items()):
            row = {t: p.offset for t, p in model.transitions[s][a].entries.items()}
            fixed, by_next = model.amounts(s, a)
            reward[i] = model.sign * (fixed.offset + sum(row[t] * paid.offset for t, paid in by_next.items()))
            for t, moved in row.items():
                if t not in model.terminal:
                    places += [(i, self.file_state[t], z) for z, _ in sensor(t)]
                    chances += [moved * read for _, read in sensor(t)]
        scale = lcm(*{int(p.denominator) for p in chances})
        weight = np.array([int(p * scale) for p in chances], dtype=object)
        state, target, reading = np.array(places, dtype=int).reshape(-1, 3).T
        return Kernel(state, target, reading, weight, scale, reward)
