"""Read the tables from action to row, for transitions and for sensors."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

from posg.documents import key, lookup, read_range, table
from posg.errors import InputError, TooLargeError, at
from posg.model import Row
from posg.numbers import ONE, ZERO, Q, plain
from posg.polynomial import UNIT, Polynomial
from posg.reading.variables import Variables
from posg.uncertainty import Block, Constraint

MAX_ENTRIES = 20_000_000
T = TypeVar("T")


class RowReader:
    def __init__(self, actions: list[str], variables: Variables) -> None:
        self.action_names = actions
        self.actions = {name: i for i, name in enumerate(actions)}
        self.variables = variables
        self.intervals: dict[object, tuple[Q, Q]] = {}
        self.key = cache(key)

    def check_size(self, tables: Iterable[object]) -> None:
        """Wildcards let a short file stand for a huge model."""
        wild = (entries["*"] for entries in tables if isinstance(entries, dict) and "*" in entries)
        if len(self.actions) * sum(len(row) if isinstance(row, dict) else 1 for row in wild) > MAX_ENTRIES:
            raise TooLargeError(f"a model is limited to {MAX_ENTRIES:,} entries once its wildcards are expanded")

    def by_action(
        self, place: str, state: str, value: object, read: Callable[[str, int, Any], T], offered: Collection[int] = ()
    ) -> dict[int, T]:
        """Read a state's table from action to entry. "*" stands for each other action, of the `offered` if given."""
        name, actions = None, self.actions
        try:
            entries = table(value)
            for action in entries:
                if action not in actions and action != "*":
                    lookup("action", action, actions)
                if offered and action != "*" and actions[action] not in offered:
                    raise InputError(f"the action {action!r} is not offered in this state")
            found = {}
            for a in (offered or actions.values()) if "*" in entries else sorted(map(actions.__getitem__, entries)):
                name = self.action_names[a] if self.action_names[a] in entries else "*"
                found[a] = read(state, a, entries[name])
            return found
        except InputError as error:
            raise type(error)(f"{place}.{key(state)}{'' if name is None else '.' + key(name)}: {error}") from None

    def row(self, letter: str, target: Callable[[Any], int], state: str, action: int, value: object) -> Row:
        """`letter` is T for a transition and O for a sensor, and `target` numbers the row's states or labels."""
        if type(value) is not dict and not isinstance(value, Mapping):
            return Row({target(value): UNIT})
        variables = self.variables
        entries: dict[int, Polynomial] = {}
        first, rest = len(variables.names), []
        for name, chance in table(value).items():
            if isinstance(chance, list | tuple):
                bounds = self.interval(name, chance)
                if bounds[0] != bounds[1]:
                    entries[target(name)] = Polynomial({(len(variables.names),): ONE})
                    variables.bounds.append(bounds)
                    quoted = self.key
                    variables.names.append(
                        f"{letter}({quoted(state)}, {quoted(self.action_names[action])}, {quoted(name)})"
                    )
                    continue
                chance = bounds[0]
            elif isinstance(chance, dict):
                raise InputError(f"{key(name)}: expected a probability; put a name that has a dot in quotes")
            if (polynomial := variables.polynomial(chance)).terms:
                entries[target(name)] = polynomial
                rest.append(polynomial)
            elif letter == "T":
                target(name)
        if first == len(variables.names):
            return Row(entries)
        return Row(entries, self.summing_to_one(first, rest))

    def summing_to_one(self, first: int, rest: list[Polynomial]) -> int | None:
        """Constrain the intervals from the variable `first` on. Returns their block, if they have one to themselves."""
        variables = self.variables
        fresh = tuple(range(first, len(variables.names)))
        if all(p.is_constant for p in rest):
            least = most = fixed = sum([p.offset for p in rest], ZERO)
            for low, high in variables.bounds[first:]:
                least, most = least + low, most + high
            if not least <= ONE <= most:
                raise InputError(f"no distribution fits the intervals: the row sums to [{plain(least)}, {plain(most)}]")
            variables.rows.append(Block("row", fresh, total=ONE - fixed if rest else ONE))
            return len(variables.rows) - 1
        others = Polynomial.sum(rest)
        if others.degree > 1 or any(v >= variables.ranged for v in others.variables):
            raise InputError("beside an interval, the rest of a row must sum to something linear in [variables]")
        variables.row_sums.append(Constraint(Polynomial.sum([others, *map(Polynomial.variable, fresh)]) - UNIT, True))
        return None

    def interval(self, name: str, value: list[Any] | tuple[Any, ...]) -> tuple[Q, Q]:
        text = tuple(value) if len(value) == 2 and type(value[0]) is type(value[1]) is Q else repr(value)
        if text not in self.intervals:
            with at(key(name)):
                self.intervals[text] = read_range(value)
        return self.intervals[text]
