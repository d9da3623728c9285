"""A robust POMDP. States, actions, labels and variables are known by number, with their names beside them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

from posg.display import Displayed
from posg.errors import InputError
from posg.flat import Flat, by_identity
from posg.numbers import ZERO, Q
from posg.objective import Objective
from posg.polynomial import NIL, UNIT, Polynomial
from posg.sets import Point, Scenarios
from posg.sets.block import within
from posg.sparse.on_demand import source_of
from posg.uncertainty import Box, UncertaintySet

BLANK = 0  # the label of "nothing", and of a noisy sensor at the start


class Row(NamedTuple):
    """A distribution over next states or readings. No entry is identically zero."""

    entries: dict[int, Polynomial]
    block: int | None = None  # the number of the block that keeps it a distribution, as an interval row or a ball does


class UncertainStart(Mapping[int, Q]):
    """It lists the states in which a run can start. Code that asks for their probabilities gets a refusal."""

    def __init__(self, row: Row) -> None:
        self.row = row

    def __getitem__(self, state: int) -> Q:
        raise InputError("this needs known probabilities under 'initial', but the model's start is uncertain")

    def __contains__(self, state: object) -> bool:
        return state in self.row.entries

    def __iter__(self) -> Iterator[int]:
        return iter(self.row.entries)

    def __len__(self) -> int:
        return len(self.row.entries)


class Labelling(NamedTuple):
    names: tuple[str, ...]  # names[BLANK] is ""
    of: tuple[int, ...]  # by state


class StickRule(NamedTuple):
    """The variables stick when every condition that is not None holds."""

    variables: frozenset[int]
    nature: frozenset[int] | None
    public: frozenset[int] | None
    actions: frozenset[int] | None


@dataclass(frozen=True, eq=False, repr=False)
class Model(Displayed):
    """A robust POMDP: a POMDP whose probabilities and amounts depend on a point of an uncertainty set.

    Get one from `load_model`, `from_arrays`, `from_function` or `estimate`, which validate it. It never changes, and
    its numbers are exact rationals. States and actions are known by their places in `states` and `actions`.

    Attributes:
        name: Free text from the file.
        states: The states' names.
        actions: The actions' names.
        initial: The probability of each state in which a run can start. If those are uncertain, it only lists the
            states, and `start` has the row.
        terminal: The states in which a run ends.
        goal: The terminal states that count for the objectives "reach" and "avoid".
        discount: In (0, 1].
        objective: "reward", "cost", "reach" or "avoid".
        final: What a run is paid if it is in one of these states at the horizon.
        copy_of: For each state "state|reading" that a joint row leads to, the state of which it is a copy.
        nature_helps: Whether the best case is asked for, rather than the worst.
        rectangularity: "(s,a)", "s" or None: how far the uncertainty of different steps is independent.

    Examples:
        >>> import rpomdp
        >>> model = rpomdp.load_model("tiger")
        >>> len(model.states), model.objective
        (2, 'reward')
    """

    name: str
    source: str
    states: tuple[str, ...]
    actions: tuple[str, ...]
    initial: Mapping[int, Q]
    terminal: frozenset[int]
    goal: frozenset[int]
    discount: Q
    objective: Objective
    uncertainty: UncertaintySet
    transitions: tuple[dict[int, Row], ...]  # [state][offered action], actions in rising order
    rewards: tuple[dict[int, Polynomial | dict[int, Polynomial]], ...]  # [state][action], or further [next state]
    agent: Labelling  # the agent's own label; for a state with sensors, its blank start label
    sensors: tuple[dict[int, Row], ...]  # [state arrived in][action]; empty for a state with a fixed label
    public: Labelling
    nature: Labelling | None
    sticks: tuple[StickRule, ...] | None
    shaping: Mapping[str, Any] = field(default_factory=dict)  # the options that made this model from its file
    final: Mapping[int, Q] = field(default_factory=dict)  # without zeros
    copy_of: Mapping[int, int] = field(default_factory=dict)  # the copies come after all other states
    nature_helps: bool = False
    prepaid: Q = ZERO  # an amount that every run gets before it starts; only `posg.standard_form` sets one

    def __repr__(self) -> str:
        sizes = f"{len(self.states)} states, {len(self.actions)} actions, {len(self.uncertainty.names)} variables"
        return f"<Model {self.name!r}: {sizes}>"

    @property
    def sign(self) -> int:
        """1 if the agent maximises the model's amounts, -1 if it minimises them."""
        return self.objective.sign

    @property
    def start(self) -> Row | None:
        """The row from which the first state is drawn, if it is uncertain."""
        return self.initial.row if isinstance(self.initial, UncertainStart) else None

    def sensor(self, state: int, action: int) -> Row:
        """What the agent reads on arriving in `state` by `action`."""
        return self.sensors[state][action] if self.sensors[state] else Row({self.agent.of[state]: UNIT})

    def amounts(self, state: int, action: int) -> tuple[Polynomial, Mapping[int, Polynomial]]:
        """What a step pays, in the model's own units: one amount in any case, and one by next state."""
        if self.goal:
            return NIL, {t: UNIT for t in self.transitions[state][action].entries if t in self.goal}
        amount = self.rewards[state].get(action, NIL)
        return (amount, {}) if isinstance(amount, Polynomial) else (NIL, amount)

    def variables_of(self, state: int, action: int) -> set[int]:
        """The variables that occur in a step's row, its reward or a successor's sensor row."""
        row = self.transitions[state][action].entries
        fixed, by_next = self.amounts(state, action)
        sensed = [p for t in row if self.sensors[t] for p in self.sensors[t][action].entries.values()]
        return {v for p in (*row.values(), fixed, *by_next.values(), *sensed) for m in p.terms for v in m}

    def narrowed(self, box: Box | None = None, points: Mapping[int, Sequence[Point]] | None = None) -> Model:
        """The model on a part of U, which must not be empty.

        `box` gives some variables narrower bounds, and drops the scenarios outside them. `points` turns some blocks of
        named variables, by number, into scenarios.
        """
        box = box or {}
        points = points or {}
        uncertainty = self.uncertainty
        bounds = [box.get(variable, ends) for variable, ends in enumerate(uncertainty.bounds)]
        blocks = list(uncertainty.blocks)
        for index, block in enumerate(blocks):
            if listed := points.get(index, block.scenarios):
                limits = tuple(bounds[variable] for variable in block.variables)
                kept = tuple(point for point in listed if within(point, limits))
                blocks[index] = Scenarios(block.variables, kept)
                for variable, values in zip(block.variables, zip(*kept)):
                    bounds[variable] = min(values), max(values)
        return replace(self, uncertainty=replace(uncertainty, bounds=tuple(bounds), blocks=tuple(blocks)))

    def discounted(self, discount: Q) -> Model:
        """The same model with another discount."""
        model = replace(self, discount=discount)
        vars(model)["flat"] = self.flat  # which does not depend on it
        return model

    @cached_property
    def flat(self) -> Flat:
        steps = source_of(self.transitions, self.rewards)
        if steps and self.uncertainty is steps.uncertainty:
            return steps.flat(self)
        return Flat(self)

    @cached_property
    def distinct_amounts(self) -> list[Polynomial]:
        """The amounts in `rewards`, or for sparse steps the extreme ones. The readers give equal amounts one object."""
        if steps := source_of(self.rewards):
            return steps.extreme_amounts()
        paid = by_identity(chain.from_iterable(map(dict.values, self.rewards)))
        by_next_state = (amounts.values() for amounts in paid if isinstance(amounts, dict))
        fixed = (amount for amount in paid if isinstance(amount, Polynomial))
        return by_identity(chain(fixed, chain.from_iterable(by_next_state)))

    @cached_property
    def rectangularity(self) -> Literal["(s,a)", "s"] | None:
        """Is "(s,a)" if no block of U is used by two state-action pairs, else "s" if none is used by two states.

        Rewards, sensors and the start count. A block whose bounds leave one point couples nothing.
        """
        bounds = self.uncertainty.bounds
        uses = {
            (block, self.copy_of.get(state, state), action)
            for state, rows in enumerate(self.transitions)
            for action in rows
            for block in self.uncertainty.blocks_of(
                v for v in self.variables_of(state, action) if bounds[v][0] < bounds[v][1]
            )
        }
        of_start = (v for entry in self.start.entries.values() for v in entry.variables) if self.start else ()
        uses |= {
            (block, -1, -1) for block in self.uncertainty.blocks_of(v for v in of_start if bounds[v][0] < bounds[v][1])
        }
        if all(n == 1 for n in Counter(use[0] for use in uses).values()):
            return "(s,a)"
        by_state = {use[:2] for use in uses}
        return "s" if all(n == 1 for n in Counter(use[0] for use in by_state).values()) else None
