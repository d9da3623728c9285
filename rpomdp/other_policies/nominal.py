"""The plain POMDP that another solver was given, in that file's numbering."""

from functools import cache
from math import lcm
from typing import NamedTuple

import numpy as np

from posg.arrays import Array, pointers_of
from posg.errors import InputError
from posg.model import Model
from posg.numbers import Q
from posg.observed import fully_observed
from rpomdp.asking import is_fully_observed
from rpomdp.formats.cassandra_model import file_order
from rpomdp.nominal import ShapedFile


class ActionKernel(NamedTuple):
    """One action's p(t, z | s) = weight / scale, in whole numbers and sorted by s. Terminal states are left out."""

    state: Array
    successor: Array
    reading: Array
    weight: Array
    scale: int
    by_state: Array  # pointers into the entries
    reward: Array  # by state: expected, with costs negated


class NominalPomdp:
    """`given` is the model of a .pomdp file, or uncertainty around one."""

    def __init__(self, given: Model) -> None:
        self.order = file_order(given)
        model = given.nominal if isinstance(given, ShapedFile) else given
        if is_fully_observed(given):
            if self.order.observations != self.order.states:  # as they are in the file of an MDP
                raise InputError("this policy goes by a POMDP's observations, but here the agent sees the state")
            model = fully_observed(model)
        self.model = model
        self.actions, self.readings = self.numbers_in(model)
        file_numbers = {name: number for number, name in enumerate(self.order.states)}
        self.file_state = [file_numbers[name] for name in model.states]  # by the model's number
        # The model's number of each state that is not terminal, by the file's.
        self.non_terminal = {
            number: state for state, number in enumerate(self.file_state) if state not in model.terminal
        }
        self.initial = np.zeros(len(self.order.states), dtype=object)  # in proportion, as whole numbers
        scale = lcm(*(int(probability.denominator) for probability in model.initial.values()))
        for state, probability in model.initial.items():
            self.initial[self.file_state[state]] = int(probability * scale)
        self.kernel = cache(self._kernel)

    def numbers_in(self, model: Model) -> tuple[list[int], list[int | None]]:
        """The file's actions and observations as `model` numbers them. None is one that can never occur there."""
        actions = [model.actions.index(name) for name in self.order.actions]
        labels = {name: label for label, name in enumerate(model.agent.names)}
        return actions, [labels.get(name) for name in self.order.observations]

    def _kernel(self, file_action: int) -> ActionKernel:
        model = self.model
        action = self.actions[file_action]
        file_reading = {reading: number for number, reading in enumerate(self.readings)}

        @cache
        def sensor(state: int) -> list[tuple[int, Q]]:
            entries = model.sensor(state, action).entries
            return [(file_reading[reading], probability.offset) for reading, probability in entries.items()]

        places: list[tuple[int, int, int]] = []
        probabilities: list[Q] = []
        reward = np.zeros(len(self.order.states))
        for number, state in sorted(self.non_terminal.items()):
            row = {successor: entry.offset for successor, entry in model.transitions[state][action].entries.items()}
            fixed, by_next = model.amounts(state, action)
            expected = fixed.offset + sum(row[successor] * amount.offset for successor, amount in by_next.items())
            reward[number] = model.sign * expected
            for successor, moving in row.items():
                if successor not in model.terminal:
                    places += [(number, self.file_state[successor], reading) for reading, _ in sensor(successor)]
                    probabilities += [moving * sensing for _, sensing in sensor(successor)]
        scale = lcm(*{int(probability.denominator) for probability in probabilities})
        weights = np.array([int(probability * scale) for probability in probabilities], dtype=object)
        states, successors, readings = np.array(places, dtype=int).reshape(-1, 3).T
        return ActionKernel(states, successors, readings, weights, scale, pointers_of(states, len(reward)), reward)
