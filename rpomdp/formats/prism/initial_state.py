"""Find the state that `init ... endinit` describes."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any

from posg.errors import InputError, TooLargeError
from rpomdp.formats.prism.commands import StateVariable
from rpomdp.formats.prism.scope import Scope
from rpomdp.formats.prism.syntax import Expression, Operation
from rpomdp.formats.prism.terms import (
    Valuation,
)

MAX_TRIALS = 2_000_000


def only_state_satisfying(condition: Expression, scope: Scope, variables: Sequence[StateVariable]) -> Valuation:
    """Try the values of one variable after another, and test each conjunct as soon as its variables have theirs."""
    whole = scope.compile(condition, "bool")
    conjuncts = [scope.compile(part, "bool") for part in _conjuncts(condition)]
    trials = count()

    def completions(prefix: Valuation) -> Iterator[Valuation]:
        position = len(prefix)
        if position == len(variables):
            if whole.evaluate(prefix):
                yield prefix
            return
        decided = [conjunct for conjunct in conjuncts if max(conjunct.reads, default=0) == position]
        for value in _candidates(variables[position], whole.requires.get(position)):
            if next(trials) > MAX_TRIALS:
                raise TooLargeError(f"the search for the initial state is limited to {MAX_TRIALS:,} trials")
            longer = (*prefix, value)
            if all(conjunct.evaluate(longer) for conjunct in decided):
                yield from completions(longer)

    states = list(islice(completions(()), 2))
    if not states:
        raise InputError("no state satisfies 'init ... endinit'")
    if len(states) > 1:
        raise InputError("it has several initial states, and no distribution over them")
    return states[0]


def _candidates(variable: StateVariable, required: Any) -> Sequence[Any]:
    if required is None or variable.type == "bool":
        return variable.values
    return [int(required)] if int(required) in variable.values else []


def _conjuncts(condition: Expression) -> list[Expression]:
    if isinstance(condition, Operation) and condition.operator == "&":
        return [part for operand in condition.operands for part in _conjuncts(operand)]
    return [condition]
