"""Read Cassandra's .pomdp format."""

import re
from collections.abc import Mapping
from dataclasses import fields
from itertools import product
from typing import Any

from posg.errors import InputError
from posg.model import Model
from posg.numbers import ONE, Q, plain
from posg.objective import COST
from posg.reading import read_model
from rpomdp.builders.sparse_models import sparse_model
from rpomdp.formats.cassandra_dense import MANY_TRANSITIONS, DenseTables, may_be_dense
from rpomdp.formats.cassandra_model import CassandraModel, FileOrder
from rpomdp.formats.cassandra_syntax import Statement, parse_statements
from rpomdp.formats.cassandra_tables import Distribution, FileTables, matching_amount

# The comment in a file that we wrote for a model of costs.
NEGATED_COSTS = "# rpomdp: the rewards are negated costs"


def read_cassandra(text: str, name: str = "", exact: bool = False) -> CassandraModel:
    """The model in the text of a .pomdp file. With `exact`, even millions of probabilities keep all their digits.

    Raises:
        InputError: The text is malformed. The message names the line.

    Example:
        >>> read_cassandra("states: on off  actions: wait  T: wait identity  R: wait : on : * 1").order.states
        ('on', 'off')
    """
    statements = parse_statements(text)
    tables = FileTables(_settings(statements))
    has_comment = re.search(r"\s*".join(NEGATED_COSTS.split()), text) is not None  # however an editor has spaced it
    negated_costs = has_comment and tables.objective.sign > 0
    if not exact and may_be_dense(statements, tables) and (model := _dense_model(statements, name, negated_costs)):
        return model
    _enter_all(tables, statements)
    builder = _DocumentBuilder(tables, negated_costs)
    return _with_extras(
        read_model({"name": name} | builder.document()),
        order=builder.order,
        reading_rewards=builder.reading_rewards,
        terminal_sensors=builder.terminal_sensors,
    )


def _enter_all(tables: FileTables, statements: list[Statement]) -> None:
    for statement in statements:
        if statement.fields:
            try:  # cheaper than `at`, and a file can have millions of entries
                tables.enter(statement)
            except InputError as error:
                raise type(error)(f"line {statement.line}: {error}") from None


def _with_extras(model: Model, **extras: Any) -> CassandraModel:
    return CassandraModel(**{part.name: getattr(model, part.name) for part in fields(Model)}, **extras)


def _dense_model(statements: list[Statement], name: str, negated_costs: bool) -> CassandraModel | None:
    """One whose transitions stay arrays, or None if they are few or the file needs what arrays cannot hold."""
    tables = DenseTables(_settings(statements))
    objective = COST if negated_costs else tables.objective
    if tables.discount == 1 and objective.infinite_if_never_ending:  # it may have terminal states
        return None
    if not "".join(tables.states.names).isascii():
        return None
    _enter_all(tables, statements)
    entries = tables.transitions()
    amounts = tables.amounts(entries, -1 if negated_costs else 1) if len(entries.state) >= MANY_TRANSITIONS else None
    states, actions, readings = order = FileOrder(tables.states.names, tables.actions.names, tables.readings.names)
    places = list(product(tables.actions.all, tables.states.all)) if tables.is_pomdp else []
    if amounts is None or not all(tables.rows["O"].get(place) for place in places):
        return None
    sensors: dict[str, Any] = {state: {} for state in states}
    for action, state in places:
        row = tables.distribution("O", action, state)
        sensors[states[state]][actions[action]] = {readings[reading]: row[reading] for reading in sorted(row)}
    document = {
        "actions": list(actions),
        "initial": {states[state]: probability for state, probability in tables.start.items()},
        "terminal": [],
        "observations": {"agent": sensors if tables.is_pomdp else "state"},
    }
    keys = {"name": name, "discount": plain(tables.discount), "objective": str(objective)}
    return _with_extras(sparse_model(list(states), entries, amounts, document, (), keys), order=order)


def _settings(statements: list[Statement]) -> dict[str, Statement]:
    """By the first word of their keyword, so that `start include:` is found under "start"."""
    settings: dict[str, Statement] = {}
    for statement in statements:
        if not statement.fields:
            earlier = settings.setdefault(statement.keyword.split()[0], statement)
            if earlier is not statement:
                raise InputError(
                    f"line {statement.line}: '{earlier.keyword}:' was already given on line {earlier.line}"
                )
    return settings


class _DocumentBuilder:
    """Turns the finished tables into the keys of a model file, and keeps what those cannot hold."""

    def __init__(self, tables: FileTables, negated_costs: bool) -> None:
        self.tables = tables
        self.objective = COST if negated_costs else tables.objective
        self.sign = -1 if negated_costs else 1
        self.order = FileOrder(tables.states.names, tables.actions.names, tables.readings.names)
        self.rows = {
            (action, state): tables.distribution("T", action, state)
            for state in tables.states.all
            for action in tables.actions.all
        }
        self.sensors = self._sensors() if tables.is_pomdp else {}
        self.reading_rewards: dict[tuple[str, str], dict[str, dict[str, Q]]] = {}
        self.terminal_sensors: dict[tuple[str, str], dict[str, Q]] = {}

    def _sensors(self) -> dict[tuple[int, int], Distribution]:
        """By action and state arrived in. A row may be left out where its action cannot lead."""
        needed = {(action, successor) for (action, _), row in self.rows.items() for successor in row}
        given = {place for place, row in self.tables.rows["O"].items() if row}
        return {place: self.tables.distribution("O", *place) for place in sorted(needed | given)}

    def document(self) -> dict[str, Any]:
        states = self.order.states
        transitions = self._named(self.rows, states)
        sensors = self._named(self.sensors, self.order.observations)
        rewards = self._rewards()
        terminal = []
        if self.tables.discount == 1 and self.objective.infinite_if_never_ending:
            # The format has no terminal states, so a shortest-path problem ends in free self-loops.
            terminal = [
                state
                for state in states
                if not rewards[state] and all(row == {state: 1} for row in transitions[state].values())
            ]
        for state in terminal:
            self.terminal_sensors |= {(state, action): row for action, row in sensors[state].items()}
            del transitions[state], rewards[state], sensors[state]
        return {
            "actions": self.order.actions,
            "initial": {states[state]: probability for state, probability in self.tables.start.items()},
            "terminal": terminal,
            "discount": plain(self.tables.discount),
            "objective": str(self.objective),
            "transitions": transitions,
            "rewards": rewards,
            "observations": {"agent": sensors if self.tables.is_pomdp else "state"},
        }

    def _named(self, rows: Mapping[tuple[int, int], Distribution], outcomes: tuple[str, ...]) -> dict[str, Any]:
        """Rows by action and state, as a document's [state][action][outcome]."""
        states, actions, _ = self.order
        named: dict[str, Any] = {name: {} for name in states}
        for (action, state), row in rows.items():
            named[states[state]][actions[action]] = {outcomes[outcome]: row[outcome] for outcome in sorted(row)}
        return named

    def _rewards(self) -> dict[str, Any]:
        states, actions, _ = self.order
        rewards: dict[str, Any] = {name: {} for name in states}
        for action, state in self.rows:
            reward = self._reward(action, state)
            pays = any(reward.values()) if isinstance(reward, dict) else reward != 0
            if pays or (states[state], actions[action]) in self.reading_rewards:
                rewards[states[state]][actions[action]] = reward
        return rewards

    def _reward(self, action: int, state: int) -> Q | dict[str, Q]:
        """One amount, or r(s, a, t) = Σ_z O(z | a, t) R(a, s, t, z) for each next state t."""
        states, actions, readings = self.order
        rules = self.tables.reward_rules(action, state)
        if all(len(group) == 1 and (None, None) in group for group in rules):
            return self.sign * matching_amount(rules, None, None)
        by_next = {}
        for successor in self.rows[action, state]:
            sensor = self.sensors.get((action, successor), {successor: ONE})
            self.tables.count_entries(len(sensor))
            by_reading = {reading: self.sign * matching_amount(rules, successor, reading) for reading in sensor}
            by_next[states[successor]] = sum((sensor[reading] * by_reading[reading] for reading in sensor), Q(0))
            if len(set(by_reading.values())) > 1:
                step = self.reading_rewards.setdefault((states[state], actions[action]), {})
                step[states[successor]] = {readings[reading]: amount for reading, amount in by_reading.items()}
        return by_next
