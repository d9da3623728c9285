"""From a PRISM file to a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from posg.errors import InputError, TooLargeError
from posg.model import Model
from posg.numbers import Q
from posg.polynomial import Polynomial
from posg.reading import read_model
from rpomdp.formats.explicit import Choice, ExplicitModel, Rewards, written
from rpomdp.formats.files import read_text
from rpomdp.formats.model_formats import ReaderOptions, model_name
from rpomdp.formats.prism.exploration import StateSpace, value_text
from rpomdp.formats.prism.operators import combine
from rpomdp.formats.prism.parsing import parse_program
from rpomdp.formats.prism.program import Program, RewardTerms
from rpomdp.formats.prism.terms import (
    Term,
    Valuation,
    as_polynomial,
    memoised,
    variables_read,
)
from rpomdp.formats.properties import missing_property, parsed_property, task_and_query
from rpomdp.formats.query import with_query


def read_prism(path: Path, options: ReaderOptions) -> Model:
    text = read_text(path)
    try:
        asked = parsed_property(options)
        program = Program(parse_program(text), options)
        if asked is None:
            raise missing_property(program.labels)
        space = StateSpace(program)
        explicit = _explicit_model(program, space, options.as_in_0_2_0)
        scope = replace(program.scope, labels=_labels(program, space))
        task, query = task_and_query(asked, explicit, scope, space.valuations)
        document = explicit.document(task)
    except RecursionError:
        raise TooLargeError("an expression is nested too deeply") from None
    return with_query(read_model(document | {"name": model_name(path), "variables": options.variables}), query)


def _explicit_model(program: Program, space: StateSpace, as_in_0_2_0: bool) -> ExplicitModel:
    return ExplicitModel(
        names=[space.name(state) for state in space.valuations],
        initial=0,
        choices=space.choices,
        deadlocks=frozenset(space.deadlocks),
        observations=_observations(program, space, as_in_0_2_0) if program.is_partially_observed else None,
        reward_structures=[_rewards(structure, program, space) for structure in program.reward_structures],
        is_chain=program.is_chain,
        rewards_are_ordered=True,
    )


def _labels(program: Program, space: StateSpace) -> dict[str, Term]:
    """What a property may put in quotes: labels, observables, and the two labels that every model has."""
    every_variable = frozenset(range(len(program.variables)))
    deadlocks = {space.valuations[number] for number in space.deadlocks}
    built_in = {
        "init": Term("bool", lambda state: state == program.initial, every_variable),
        "deadlock": Term("bool", deadlocks.__contains__, every_variable),
    }
    return built_in | program.observables | program.labels


def _observations(program: Program, space: StateSpace, as_in_0_2_0: bool) -> list[str]:
    """For each state, the values of the observables, as in `level=0.25,wall=true`."""
    observables = sorted(program.observables.items())

    def observation(state: Valuation) -> str:
        parts = []
        for name, term in observables:
            try:
                value = term.evaluate(state)
            except InputError as error:
                raise type(error)(f"state {space.name(state)}: the observable {name!r}: {error}") from None
            parts.append(f"{name}={value_text(int(value) if as_in_0_2_0 and term.type == 'double' else value)}")
        return ",".join(parts) or "0"

    return list(map(memoised(observation, variables_read(list(program.observables.values()))), space.valuations))


def _rewards(structure: RewardTerms, program: Program, space: StateSpace) -> Rewards:
    totals = cache(partial(_total, structure.terms))

    @cache
    def mean(*amounts: Any) -> Q | str:
        """A Markov chain draws one of its steps uniformly."""
        total = Polynomial.sum(map(as_polynomial, amounts))
        return written(total.scaled(Q(1, len(amounts))), program.parameters)

    def amount(state: int, choice: Choice) -> Q | str:
        # The self-loop of a deadlock is no command, so it pays for the state alone.
        actions = [step[0].action for step in choice.steps] or [None]
        return mean(*[totals(action)(space.valuations[state]) for action in actions])

    return Rewards(structure.name, amount)


def _total(terms: Mapping[str | None, Sequence[Term]], action: str | None) -> Callable[[Valuation], Any]:
    """What a step by `action` pays in a state, with the state's own reward."""
    summands = [term for key in dict.fromkeys((None, action)) for term in terms.get(key, ())]
    if not summands:
        return lambda state: 0
    total = combine("+", summands)
    return memoised(total.evaluate, total.reads)
