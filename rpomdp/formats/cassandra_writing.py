"""Write a known model in Cassandra's .pomdp format, so that other solvers find the same optimal policies."""

import re
from collections.abc import Iterator, Sequence
from decimal import Context, Decimal
from typing import NamedTuple

from posg.errors import InputError
from posg.model import Model
from posg.numbers import ONE, ZERO, Q
from posg.question import require_standard
from rpomdp.formats.cassandra import NEGATED_COSTS
from rpomdp.formats.cassandra_model import CassandraModel
from rpomdp.nominal import fixed_value, require_known

PENALTY_FACTOR = 10  # times the largest amount: what an action loses where it is not offered
_RESERVED = {"T", "O", "R", "discount", "values", "states", "actions", "observations", "start", "include", "exclude"}
_RESERVED |= {"uniform", "identity", "reset", "reward", "cost"}

Observation = tuple[int, int]  # the public label, and the agent's own
Sensors = dict[tuple[int, int], dict[Observation, Q]]  # [action, state arrived in]


class _FileNames(NamedTuple):
    names: Sequence[str]  # as entries refer to them
    declaration: str


class _FileStep(NamedTuple):
    state: int
    action: int
    copied: int  # the action whose rows it has: itself, if the state offers it


def cassandra_text(model: Model) -> str:
    """The text of a .pomdp file with the same value and the same optimal policies as `model`.

    - SARSOP maximises even under `values: cost`, so costs are written as negative rewards. A comment says so, by
      which `read_cassandra` turns them back.
    - The format has no terminal states, so each becomes a free self-loop.
    - It offers every action everywhere. One that a state does not offer repeats the state's first and pays a penalty.
      States that can be confused offer the same actions, so at any belief that can arise it is strictly worse.

    Raises:
        InputError: The model has uncertainty, or something else that the format cannot express.

    Example:
        >>> import rpomdp
        >>> cassandra_text(rpomdp.load_model("tiger", variables={"miss": 0.15})).splitlines()[:3]
        ['discount: 0.95', 'values: reward', 'states: left right']
    """
    require_standard(model, purpose="the .pomdp format")
    require_known(model, "the .pomdp format")
    starts = (state for state in model.initial if state not in model.terminal)
    if len({(model.public.of[state], model.agent.of[state]) for state in starts}) > 1:
        raise InputError("the .pomdp format gives no observation before the first action, but this model does")
    if model.goal.intersection(model.initial):
        raise InputError("the .pomdp format cannot pay a run that starts in a goal")
    writer = _CassandraWriter(model)
    parts = (writer.header(), writer.transitions(), writer.observations(), writer.rewards())
    return "\n\n".join(filter(None, map("\n".join, parts))) + "\n"


class _CassandraWriter:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.states = _file_names(model.states)
        self.actions = _file_names(model.actions)
        self.steps = [
            _FileStep(state, action, copied=action if action in rows else min(rows))
            for state, rows in enumerate(model.transitions)
            for action in range(len(model.actions))
            if rows
        ]
        self.sensors = self._sensors()
        observation_names, self.observation_numbers = self._number_observations()
        self.readings = _file_names(observation_names)

    def _sensors(self) -> Sensors:
        model = self.model
        sensors: Sensors = {}
        for state, action, copied in self.steps:
            for successor in model.transitions[state][copied].entries.keys() - model.terminal:
                row = {
                    (model.public.of[successor], reading): fixed_value(model, probability)
                    for reading, probability in model.sensor(successor, copied).entries.items()
                }
                if sensors.setdefault((action, successor), row) != row:
                    raise InputError(
                        f"the .pomdp format offers every action everywhere, but {model.actions[action]!r} is not, "
                        f"and the sensor of {model.states[successor]!r} depends on the action"
                    )
        return sensors

    def _number_observations(self) -> tuple[Sequence[str], dict[Observation, int]]:
        model = self.model
        possible = sorted({observation for row in self.sensors.values() for observation in row}) or [(0, 0)]
        names = [
            "_".join(filter(None, (model.public.names[public], model.agent.names[own]))) or "nothing"
            for public, own in possible
        ]
        if not isinstance(model, CassandraModel):
            return names, {observation: number for number, observation in enumerate(possible)}
        # A file that we read keeps its numbering, so that policies made for it still fit.
        numbers = {name: number for number, name in enumerate(model.order.observations)}
        return model.order.observations, {seen: numbers.get(name, 0) for seen, name in zip(possible, names)}

    def header(self) -> Iterator[str]:
        model = self.model
        if model.sign < 0:
            yield NEGATED_COSTS
        yield f"discount: {_decimal(model.discount)}"
        yield "values: reward"
        yield f"states: {self.states.declaration}"
        yield f"actions: {self.actions.declaration}"
        yield f"observations: {self.readings.declaration}"
        yield "start: " + " ".join(_decimal(model.initial.get(state, ZERO)) for state in range(len(model.states)))

    def transitions(self) -> Iterator[str]:
        model = self.model
        states = self.states.names
        for step in self.steps:
            for successor, probability in model.transitions[step.state][step.copied].entries.items():
                yield f"T: {self._fields(step)} : {states[successor]} {_decimal(fixed_value(model, probability))}"
        for state in sorted(model.terminal):
            yield f"T: * : {states[state]} : {states[state]} 1"

    def observations(self) -> Iterator[str]:
        for state, state_name in enumerate(self.states.names):
            for action, action_name in enumerate(self.actions.names):
                sensor = self.sensors.get((action, state), {})
                row = {self.observation_numbers[seen]: probability for seen, probability in sensor.items()}
                # Other readers want a row even where the action cannot lead, or the run has ended.
                for number, probability in (row or {0: ONE}).items():
                    yield f"O: {action_name} : {state_name} : {self.readings.names[number]} {_decimal(probability)}"

    def rewards(self) -> Iterator[str]:
        by_step = [self._rewards_of(step) for step in self.steps]
        largest = max((abs(reward) for rewards in by_step for reward in rewards.values()), default=ZERO)
        for step, rewards in zip(self.steps, by_step):
            penalty = ZERO if step.action == step.copied else PENALTY_FACTOR * (largest or ONE)
            for successor, reward in rewards.items():
                if reward != penalty:
                    yield f"R: {self._fields(step)} : {successor} : * {_decimal(reward - penalty)}"

    def _rewards_of(self, step: _FileStep) -> dict[str, Q]:
        """By the name of the next state, or under "*" for all."""
        model = self.model
        fixed, by_next = model.amounts(step.state, step.copied)
        if not by_next:
            return {"*": model.sign * fixed_value(model, fixed)}
        return {
            self.states.names[successor]: model.sign * fixed_value(model, by_next.get(successor, fixed))
            for successor in model.transitions[step.state][step.copied].entries
        }

    def _fields(self, step: _FileStep) -> str:
        return f"{self.actions.names[step.action]} : {self.states.names[step.state]}"


def _file_names(names: Sequence[str]) -> _FileNames:
    """Numbers stand in for the names if other readers would refuse one of them."""
    are_distinct = len(set(names) - _RESERVED) == len(names)
    if are_distinct and all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name) for name in names):
        return _FileNames(names, " ".join(names))
    return _FileNames([str(number) for number in range(len(names))], str(len(names)))


def _decimal(number: Q) -> str:
    """Up to 20 digits, with a point and no exponent, which older readers need."""
    quotient = Context(prec=20).divide(Decimal(int(number.numerator)), Decimal(int(number.denominator)))
    text = format(quotient, "f")
    return text if "." in text else text + ".0"
