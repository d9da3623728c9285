"""Resolve the names in an expression."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce

from posg.errors import InputError, at, unknown
from rpomdp.formats.prism.operators import combine
from rpomdp.formats.prism.syntax import Constant, Definition, Expression, Label, Literal, Name, Operation
from rpomdp.formats.prism.terms import (
    Term,
    constant_term,
    converted,
    evaluated,
    memoised,
    without_parameters,
)

_LITERAL_TYPES = {bool: "bool", int: "int"}


@dataclass
class Scope:
    """The names that an expression may use. Declarations may come in any order, so each is compiled on first use."""

    terms: dict[str, Term] = field(default_factory=dict)  # the variables, and the constants that are known so far
    constants: Mapping[str, Constant] = field(default_factory=dict)
    formulas: Mapping[str, Definition] = field(default_factory=dict)
    labels: Mapping[str, Term] | None = None  # only a property has them
    renaming: Mapping[str, str] = field(default_factory=dict)
    as_in_0_2_0: bool = False
    _formula_terms: dict[str, Term] = field(default_factory=dict, init=False)
    _in_progress: set[str] = field(default_factory=set)

    def renamed(self, renaming: Mapping[str, str]) -> "Scope":
        """The scope of a renamed module. Formulas are expanded first, so the renaming reaches into them."""
        return replace(self, renaming=renaming)

    def new_name(self, name: str) -> str:
        return self.renaming.get(name, name)

    def compile(self, expression: Expression, type_name: str | None = None) -> Term:
        term = self._term(expression)
        if self.as_in_0_2_0 and type_name == "int" and term.type == "double":
            term = combine("floor", [term], trust_doubles=True)
        return term if type_name is None else converted(term, type_name)

    def constant_value(self, expression: Expression, type_name: str) -> int:
        """The value of an int or a bool that must be the same in every state."""
        term = without_parameters(self.compile(expression, type_name))
        if term.reads:
            raise InputError("expected a constant, but this depends on the state")
        return term.evaluate(())

    def constant(self, name: str) -> Term:
        if name not in self.terms:
            line, _, type_name, value = self.constants[name]
            assert value is not None  # constants without a value are in `terms` from the start
            with self._defining(name), at(f"the constant {name!r} on line {line}"):
                term = self.renamed({}).compile(value, type_name)
                if term.reads:
                    raise InputError("it depends on the state; make it a formula")
                self.terms[name] = evaluated(term)
        return self.terms[name]

    def formula(self, name: str) -> Term:
        if name not in self._formula_terms:
            line, _, expression = self.formulas[name]
            with self._defining(name), at(f"the formula {name!r} on line {line}"):
                term = self.compile(expression)
            # Formulas that use one another twice would otherwise take exponential time.
            self._formula_terms[name] = term._replace(
                evaluate=memoised(term.evaluate, term.reads),
                in_doubles=term.in_doubles and memoised(term.in_doubles, term.reads),
            )
        return self._formula_terms[name]

    def _term(self, expression: Expression) -> Term:
        match expression:
            case Literal(value):
                return constant_term(_LITERAL_TYPES.get(type(value), "double"), value)
            case Name(name):
                return self._named(name)
            case Label(name):
                return self._label(name)
            case Operation(symbol, operands):
                terms = [self._term(operand) for operand in operands]
                if self.as_in_0_2_0:
                    return _combined_as_in_0_2_0(self.new_name(symbol), terms)
                return combine(self.new_name(symbol), terms)  # a renaming may swap min and max

    def _named(self, name: str) -> Term:
        if name in self.formulas:
            return self.formula(name)
        name = self.new_name(name)
        if name in self.terms:
            return self.terms[name]
        if name in self.constants:
            return self.constant(name)
        if self.labels and name in self.labels:
            raise InputError(f'a label needs quotes, which a shell removes unless it is within single ones: "{name}"')
        raise unknown("name", name, [*self.terms, *self.constants, *self.formulas])

    def _label(self, name: str) -> Term:
        if self.labels is None:
            raise InputError(f'only a property can use a label, such as "{name}"; use a formula')
        if name not in self.labels:
            raise unknown("label", name, sorted(self.labels))
        return self.labels[name]

    @contextmanager
    def _defining(self, name: str) -> Iterator[None]:
        if name in self._in_progress:
            raise InputError(f"{name!r} is defined in terms of itself")
        self._in_progress.add(name)
        try:
            yield
        finally:
            self._in_progress.remove(name)


def _combined_as_in_0_2_0(symbol: str, terms: list[Term]) -> Term:
    """Storm grouped `=>` to the left, let an integer have a negative exponent, and compared in doubles."""
    if symbol == "=>":
        return reduce(lambda left, right: combine(symbol, [left, right]), terms)
    if symbol in ("^", "pow"):
        terms = [converted(term, "double") for term in terms]
    return combine(symbol, terms, trust_doubles=True)
