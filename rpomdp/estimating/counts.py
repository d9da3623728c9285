"""Observed transitions, from a CSV table or from Python, counted against the rows of a skeleton."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

from posg.errors import InputError, TooLargeError, at, brief
from posg.model import Model
from posg.numbers import rational
from rpomdp.estimating.names import NameFinder
from rpomdp.estimating.table import read_table
from rpomdp.formats.files import PathLike, read_text

Counts = dict[tuple[int, int], dict[int, float]]  # [state, action][next state]
Data = PathLike | Mapping[tuple[Any, Any, Any], float] | Iterable[Sequence[Any]]

MAX_COUNT = 10**12  # of one state and action


class TransitionCounter:
    """How often each transition of a skeleton was observed."""

    def __init__(self, skeleton: Model) -> None:
        self.skeleton = skeleton
        self.counts: Counts = {}
        self.states = NameFinder("state", skeleton.states)
        self.actions = NameFinder("action", skeleton.actions)

    def add(self, transition: Sequence[object], count: float = 1, forgetting: float = 1) -> tuple[int, int]:
        """Count a (state, action, next state), after multiplying its row by `forgetting`. Returns that row's key."""
        state = self.states.number(transition[0])
        action = self.actions.number(transition[1])
        successor = self.states.number(transition[2])
        if count:  # a full cross table lists impossible transitions too
            self._check_allowed(state, action, successor)
            row = self.counts.setdefault((state, action), {})
            if forgetting != 1:
                row |= {other: forgetting * earlier for other, earlier in row.items()}
            row[successor] = row.get(successor, 0) + count
        return state, action

    def _check_allowed(self, state: int, action: int, successor: int) -> None:
        model = self.skeleton
        if state in model.terminal:
            raise InputError(f"the state {model.states[state]!r} is terminal, so nothing can follow it")
        if action not in model.transitions[state]:
            raise InputError(f"the skeleton does not offer {model.actions[action]!r} in {model.states[state]!r}")
        if successor not in model.transitions[state][action].entries:
            raise InputError(
                f"the skeleton does not allow {model.actions[action]!r} to lead from {model.states[state]!r} to "
                f"{model.states[successor]!r}; add that successor to its row"
            )

    def read(self, data: Data, count_column: str | None = None) -> None:
        """Count all of `data`. The arguments are those of `estimate`."""
        if count_column is not None and not (isinstance(count_column, str) and isinstance(data, str | os.PathLike)):
            raise InputError("count_column: it is the heading of a column, for data in a CSV file")
        if isinstance(data, str | os.PathLike):
            with at(data):
                for transition, tally in read_table(read_text(data), count_column).items():
                    with at(f"line {tally.line}"):
                        self.add(transition, tally.total)
        else:
            for number, item in enumerate(_items(data), 1):
                try:  # cheaper than `at`, and a log can be long
                    self.add(item, _weight(item[3]) if len(item) == 4 else 1)
                except InputError as error:
                    raise InputError(f"transition {number}: {error}") from None
        if any(sum(row.values()) > MAX_COUNT for row in self.counts.values()):
            raise TooLargeError("the counts of one state and action are limited to 1e12")


def _items(data: object) -> Iterator[tuple[Any, ...]]:
    """Each (state, action, next state) of data in Python, followed by its count if it has one."""
    if not isinstance(data, Iterable):
        raise InputError(f"expected a CSV file, a dict of counts or a list of transitions, found {brief(data)}")
    counts = data if isinstance(data, Mapping) else None
    lengths = (3, 4) if counts is None else (3,)
    for item in data:
        is_list = type(item) is tuple or (isinstance(item, Iterable) and not isinstance(item, str | bytes | Mapping))
        parts = tuple(item) if is_list else ()
        if len(parts) not in lengths:
            raise InputError(f"expected (state, action, next state), found {brief(item)}")
        yield parts if counts is None else (*parts, counts[item])


def _weight(value: object) -> float:
    number = rational(value)
    if number < 0:
        raise InputError(f"a count cannot be negative, found {brief(value)}")
    return int(value) if isinstance(value, Integral) else float(number)
