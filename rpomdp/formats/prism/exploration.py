"""Find the reachable states of a PRISM program, and the choices in each."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from math import prod
from typing import Any

from posg.errors import InputError, TooLargeError
from posg.numbers import ONE, Q, plain
from posg.reading import MAX_ENTRIES, MAX_STATES
from rpomdp.formats.explicit import UNLABELLED, Choice
from rpomdp.formats.prism.commands import Changes, Command
from rpomdp.formats.prism.program import Program
from rpomdp.formats.prism.terms import (
    Valuation,
    memoised,
    variables_read,
)

Step = tuple[Command, ...]  # the commands that move together: one of each module that takes part
_NO_CHANGE = ((),)  # the changes of a command whose one update is `true`


class StateSpace:
    """The states in the order of a breadth-first search, in which the initial one is first."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._enabled = [_enabled_commands(commands) for commands in program.modules]
        shared = [action for action, modules in program.participants.items() if len(modules) > 1]
        self._shared_actions = {action: rank for rank, action in enumerate(shared)}
        self._steps_from = cache(self._steps)
        self._numbers = {program.initial: 0}
        self._entry_count = 0
        self._named_positions = sorted((name, variable.position) for name, variable in program.variables.items())
        self.valuations: list[Valuation] = [program.initial]
        self.deadlocks: list[int] = []  # the states in which no command can move; each gets a self-loop
        self.choices: list[list[Choice]] = []
        for number, state in enumerate(self.valuations):  # the list grows as it is read
            try:
                self._expand(number, state)
            except InputError as error:
                raise type(error)(f"state {self.name(state)}: {error}") from None
            if len(self.valuations) > MAX_STATES or self._entry_count > MAX_ENTRIES:
                raise TooLargeError(f"a model is limited to {MAX_STATES:,} states and {MAX_ENTRIES:,} entries")

    def name(self, state: Valuation) -> str:
        """As in `x=1,y=2`."""
        return ",".join([f"{name}={value_text(state[position])}" for name, position in self._named_positions]) or "0"

    def _expand(self, number: int, state: Valuation) -> None:
        steps = self._steps_from(tuple([enabled(state) for enabled in self._enabled]))
        if not steps:
            self.deadlocks.append(number)
            choices = [Choice(UNLABELLED, {number: ONE})]
        elif self._program.is_chain:
            choices = [self._choice(state, steps)]
        else:
            choices = [self._choice(state, (step,)) for step in steps]
        self.choices.append(choices)

    def _steps(self, enabled: tuple[tuple[Command, ...], ...]) -> tuple[Step, ...]:
        """A command needs a partner in each other module that knows its label.

        The order is Storm's: first the commands that move alone, then the shared actions. It sets the order of the
        model's actions, and with that the hash in saved results.
        """
        shared = self._shared_actions
        commands = [command for of_module in enabled for command in of_module]
        steps: list[Step] = [(command,) for command in commands if command.action not in shared]
        for action in sorted({command.action for command in commands} & shared.keys(), key=shared.__getitem__):
            partners = [
                [command for command in enabled[module] if command.action == action]
                for module in self._program.participants[action]
            ]
            _check_count([len(of_module) for of_module in partners])
            steps += product(*partners)
        return tuple(steps)

    def _choice(self, state: Valuation, steps: tuple[Step, ...]) -> Choice:
        """The choice that draws one of `steps` uniformly."""
        successors: list[Valuation] = []
        distributions = []
        for step in steps:
            effects = [command.effect(state) for command in step]
            if len(effects) > 2:
                _check_count([len(effect.changes) for effect in effects])
            reached = [state]
            for effect in effects:
                if effect.changes != _NO_CHANGE:
                    reached = [_changed(earlier, changes) for earlier in reached for changes in effect.changes]
            successors += reached
            distributions.append(tuple([effect.distribution for effect in effects]))
        targets = [self._number(successor) for successor in successors]
        self._entry_count += len(targets)
        try:
            entries = self._program.distributions.row(tuple(distributions), _first_alike(targets))
        except InputError as error:
            raise type(error)(f"line {steps[0][0].line}: {error}") from None
        row = {targets[outcome]: entry for outcome, entry in entries.items()}
        label = max([step[0].action for step in steps])  # a chain's one choice takes any of the labels
        return Choice(label or UNLABELLED, row, steps)

    def _number(self, state: Valuation) -> int:
        number = self._numbers.setdefault(state, len(self.valuations))
        if number == len(self.valuations):
            self.valuations.append(state)
        return number


def value_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, int) else str(plain(Q(value)))


def _enabled_commands(commands: Sequence[Command]) -> Callable[[Valuation], tuple[Command, ...]]:
    """The function from a state to those of a module's commands whose guards hold there.

    A generated file may list a command for each state. So the commands are filed under the value that they require
    of one variable, and only those that agree with the state are tried.
    """
    required = Counter(position for command in commands for position in command.guard.requires)
    key_position = max(required, key=required.__getitem__, default=None)
    filed: dict[Any, list[int]] = {}
    for index, command in enumerate(commands):
        key = None if key_position is None else command.guard.requires.get(key_position)
        filed.setdefault(key, []).append(index)

    @cache
    def candidates(key: Any) -> list[Command]:
        return [commands[index] for index in sorted({*filed.get(key, ()), *filed.get(None, ())})]

    def enabled(state: Valuation) -> tuple[Command, ...]:
        found = []
        for command in candidates(None if key_position is None else state[key_position]):
            try:
                if command.guard.evaluate(state):
                    found.append(command)
            except InputError as error:
                raise type(error)(f"line {command.line}: {error}") from None
        return tuple(found)

    return memoised(enabled, variables_read([command.guard for command in commands]))


def _changed(state: Valuation, changes: Changes) -> Valuation:
    values = list(state)
    for position, value in changes:
        values[position] = value
    return tuple(values)


def _first_alike(targets: list[int]) -> tuple[int, ...] | None:
    """For each outcome, the first that has the same target; or None if all targets differ."""
    if len(targets) == 1 or len(set(targets)) == len(targets):
        return None
    firsts: dict[int, int] = {}
    return tuple([firsts.setdefault(target, outcome) for outcome, target in enumerate(targets)])


def _check_count(factors: list[int]) -> None:
    if prod(factors) > MAX_STATES:
        raise TooLargeError(f"synchronised commands are limited to {MAX_STATES:,} combinations in one state")
