"""Guarded commands, and what one does in a state."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from posg.errors import InputError, unknown
from posg.numbers import Q
from posg.polynomial import Polynomial
from rpomdp.formats.prism import syntax
from rpomdp.formats.prism.distributions import Distribution, Distributions, Probability
from rpomdp.formats.prism.scope import Scope
from rpomdp.formats.prism.terms import (
    Term,
    Valuation,
    memoised,
    variables_read,
    without_parameters,
)

Changes = tuple[tuple[int, Any], ...]  # the position of each variable that an update sets, and its new value


class StateVariable(NamedTuple):
    name: str
    position: int
    type: str
    values: Sequence[Any]
    owner: str | None  # the module that may change it; None if it is global


class Effect(NamedTuple):
    """The updates of a command that can happen in a state."""

    distribution: Distribution
    changes: tuple[Changes, ...]  # one for each of its probabilities


class _Update(NamedTuple):
    probability: tuple[Term, ...]  # one term, or the two ends of an interval
    assignments: tuple[tuple[StateVariable, Term], ...]


class Command:
    """`[action] guard -> p1 : update1 + ... + pn : updaten` of one module."""

    def __init__(
        self,
        source: syntax.Command,
        module: str,
        scope: Scope,
        variables: Mapping[str, StateVariable],
        distributions: Distributions,
    ) -> None:
        self.line = source.line
        self.action = scope.new_name(source.action)
        self.guard = scope.compile(source.guard, "bool")
        self._distributions = distributions
        self._updates = [_compiled(update, module, scope, variables) for update in source.updates]
        self.has_intervals = any(len(update.probability) == 2 for update in self._updates)
        self.writes = {variable for update in self._updates for variable, _ in update.assignments}
        terms = [term for update in self._updates for term in update.probability]
        terms += [term for update in self._updates for _, term in update.assignments]
        self.effect: Callable[[Valuation], Effect] = memoised(self._effect, variables_read(terms))

    def _effect(self, state: Valuation) -> Effect:
        try:
            probabilities = tuple([_probability(update.probability, state) for update in self._updates])
            distribution = self._distributions.checked(probabilities)
            # An update that cannot happen may well leave a variable's range.
            changes = tuple([_changes(self._updates[index], state) for index in distribution.support])
        except InputError as error:
            raise type(error)(f"line {self.line}: {error}") from None
        return Effect(distribution, changes)


def _compiled(update: syntax.Update, module: str, scope: Scope, variables: Mapping[str, StateVariable]) -> _Update:
    if isinstance(update.probability, syntax.IntervalExpression):
        probability = tuple(scope.compile(end, "double") for end in update.probability)
    else:
        probability = (scope.compile(update.probability, "double"),)
    assignments: dict[StateVariable, Term] = {}
    for written, value in update.assignments:
        name = scope.new_name(written)
        if name not in variables:
            raise unknown("variable", name, variables)
        variable = variables[name]
        if variable.owner not in (None, module):
            raise InputError(f"the module {module!r} cannot change {name!r}, which belongs to {variable.owner!r}")
        if variable in assignments:
            raise InputError(f"one update sets {name!r} twice")
        assignments[variable] = without_parameters(scope.compile(value, variable.type))
    return _Update(probability, tuple(assignments.items()))


def _probability(terms: tuple[Term, ...], state: Valuation) -> Probability:
    first = terms[0].evaluate(state)
    if isinstance(first, Polynomial):
        return first.offset if first.is_constant else first
    if len(terms) == 1:
        return first
    return Q(first), Q(terms[1].evaluate(state))


def _changes(update: _Update, state: Valuation) -> Changes:
    changes = []
    for variable, term in update.assignments:
        value = term.evaluate(state)
        if value not in variable.values:
            raise InputError(f"an update gives {variable.name} the out-of-bounds value {value}, {outside(variable)}")
        changes.append((variable.position, value))
    return tuple(changes)


def outside(variable: StateVariable) -> str:
    return f"outside [{variable.values[0]}..{variable.values[-1]}]"
