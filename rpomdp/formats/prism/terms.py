"""A PRISM expression as a typed function of the state, and the ways in which such functions are put together."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from posg.errors import InputError
from posg.numbers import Q, plain
from posg.polynomial import Polynomial

_EXPECTED_NUMBER = "expected a number, found a condition"
Valuation = tuple[Any, ...]  # a state: an int or a bool for each variable
T = TypeVar("T")


class Term(NamedTuple):
    """An expression whose names are resolved and whose type is checked."""

    type: str  # "bool", "int" or "double"
    evaluate: Callable[[Valuation], Any]  # gives a bool, an int or a Q; or a Polynomial, exactly if `parametric`
    reads: frozenset[int] = frozenset()  # the positions of the variables that it depends on
    parametric: bool = False
    requires: Mapping[int, Any] = {}  # a condition can hold only where these variables have these values
    position: int | None = None  # if it is one variable and no more
    in_doubles: Callable[[Valuation], Any] | None = None  # its value in floating point, where that can differ


def constant_term(type_name: str, value: Any) -> Term:
    if isinstance(value, Polynomial):
        return Term(type_name, lambda state: value, parametric=True)
    return Term(type_name, lambda state: value, in_doubles=(lambda state: float(value)) if type(value) is Q else None)


def evaluated(term: Term) -> Term:
    """A term that reads no variable, computed now and not again."""
    constant = constant_term(term.type, term.evaluate(()))
    if term.in_doubles is None:
        return constant
    rounded = rounded_value(term, ())
    return constant if rounded is None else constant._replace(in_doubles=lambda state: rounded)


def variable_term(type_name: str, position: int) -> Term:
    return Term(type_name, operator.itemgetter(position), frozenset({position}), position=position)


def memoised(function: Callable[[Valuation], T], reads: frozenset[int]) -> Callable[[Valuation], T]:
    """`function`, called only once for each combination of values of the variables that it reads."""
    project = operator.itemgetter(*reads) if reads else len
    known: dict[Any, T] = {}

    def looked_up(state: Valuation) -> T:
        key = project(state)
        if key not in known:
            known[key] = function(state)
        return known[key]

    return looked_up


def variables_read(terms: Sequence[Term]) -> frozenset[int]:
    return frozenset().union(*(term.reads for term in terms))


def as_polynomial(value: Any) -> Polynomial:
    return value if isinstance(value, Polynomial) else Polynomial.constant(Q(value))


def converted(term: Term, type_name: str) -> Term:
    """`term` where a value of that type is needed. A double may stand for an int as long as it is whole."""
    if (term.type == "bool") != (type_name == "bool"):
        raise InputError("expected a condition, found a number" if type_name == "bool" else _EXPECTED_NUMBER)
    if type_name == "int" and term.type == "double":
        return applied(_whole, "int", [term])._replace(in_doubles=None)
    return term._replace(type=type_name)


def without_parameters(term: Term) -> Term:
    if term.parametric:
        raise InputError(
            "a variable may occur only in probabilities and rewards, as a polynomial; give it with --const"
        )
    return term


def rounded_value(term: Term, state: Valuation) -> Any:
    """None if doubles cannot hold it."""
    try:
        return (term.in_doubles or term.evaluate)(state)
    except (ArithmeticError, ValueError):
        return None


def applied(
    function: Callable[..., Any],
    type_name: str,
    operands: Sequence[Term],
    polynomial: bool = False,
    on_doubles: Callable[..., Any] | None = None,
) -> Term:
    """The term that evaluates all operands, and then `function`. With `polynomial`, they may have parameters.

    `on_doubles` takes the place of `function` in floating point, where that needs another.
    """
    parts = [operand.evaluate if polynomial else without_parameters(operand).evaluate for operand in operands]
    first, last = parts[0], parts[-1]

    def unary(state: Valuation) -> Any:
        return function(first(state))

    def binary(state: Valuation) -> Any:
        return function(first(state), last(state))

    def general(state: Valuation) -> Any:
        return function(*[part(state) for part in parts])

    def in_doubles(state: Valuation) -> Any:
        return (on_doubles or function)(*[(operand.in_doubles or operand.evaluate)(state) for operand in operands])

    evaluate = {1: unary, 2: binary}.get(len(parts), general)
    term = Term(type_name, evaluate, variables_read(operands), parametric=polynomial)
    rounds = type_name == "double" or any(operand.in_doubles for operand in operands)
    return term._replace(in_doubles=in_doubles) if rounds and not polynomial else term


def number_type(operands: Sequence[Term]) -> str:
    types = {operand.type for operand in operands}
    if "bool" in types:
        raise InputError(_EXPECTED_NUMBER)
    return "double" if "double" in types else "int"


def _whole(value: Any) -> int:
    if value != int(value):
        raise InputError(f"expected an integer, found {str(plain(value))[:100]}; division does not round, floor does")
    return int(value)
