"""PRISM's operators and functions: their types, and their values in exact numbers.

An expression becomes a `Term`, whose value in a state is a composition of the small functions below. No text of the
file is ever run as Python.

PRISM computes in doubles unless it is told to be exact. That moves a probability by no more than its last digit, but
it can turn a comparison, as in `3 * 0.1 = 0.3`. Such a file has two meanings, and is refused.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

from posg.errors import InputError, TooLargeError
from posg.expression import MAX_DEGREE, MAX_TERMS
from posg.numbers import ONE, Q, plain, rational
from posg.polynomial import UNIT, Polynomial
from rpomdp.formats.prism.terms import (
    Term,
    Valuation,
    applied,
    as_polynomial,
    converted,
    evaluated,
    number_type,
    rounded_value,
    variables_read,
    without_parameters,
)

MAX_NUMBER_BITS = 100_000  # of a product or a power, since a few lines could otherwise fill the memory
T = TypeVar("T")


def combine(symbol: str, operands: Sequence[Term], trust_doubles: bool = False) -> Term:
    """The term for an operator or a function. With `trust_doubles`, they decide what rounding leaves in doubt."""
    if symbol not in _OPERATORS:
        raise InputError(f"unknown function {symbol!r}")
    build, arity = _OPERATORS[symbol]
    if arity is not None and len(operands) != arity:
        raise InputError(f"{symbol} takes {arity} argument{'s' * (arity > 1)}, not {len(operands)}")
    try:
        term = build(operands)
    except InputError as error:
        raise type(error)(f"in {symbol!r}: {error}") from None
    if term.type != "double" and term.in_doubles:
        term = _regardless_of_rounding(symbol, term, trust_doubles and bool(term.reads))
    if term.reads:
        return term
    try:
        return evaluated(term)
    except InputError:  # as in `N = 0 ? 0 : 1/N`, it is an error only if the value is ever needed
        return term


def _regardless_of_rounding(symbol: str, term: Term, trust_doubles: bool) -> Term:
    """For a condition or an integer that is made from doubles."""

    def evaluate(state: Valuation) -> Any:
        exact = term.evaluate(state)
        rounded = rounded_value(term, state)
        if rounded is None or rounded == exact:
            return exact
        if trust_doubles:
            return rounded
        raise InputError(
            f"{symbol!r} gives {str(exact).lower()} in exact numbers but {str(rounded).lower()} in doubles, "
            "so PRISM's engines disagree; write it with integers"
        )

    return Term(term.type, evaluate, term.reads)


def _conditions(operands: Sequence[Term]) -> list[Term]:
    return [converted(operand, "bool") for operand in operands]


# Conditions. As in PRISM, `&`, `|`, `=>` and `? :` evaluate no more operands than they must.


def _short_circuit(decisive: bool, operands: Sequence[Term]) -> Term:
    parts = [operand.evaluate for operand in _conditions(operands)]

    def evaluate(state: Valuation) -> bool:
        for part in parts:
            if part(state) is decisive:
                return decisive
        return not decisive

    return Term("bool", evaluate, variables_read(operands))


def _and(operands: Sequence[Term]) -> Term:
    requires = {position: value for operand in operands for position, value in operand.requires.items()}
    return _short_circuit(False, operands)._replace(requires=requires)


def _not(operands: Sequence[Term]) -> Term:
    return applied(operator.not_, "bool", _conditions(operands))


def _implies(operands: Sequence[Term]) -> Term:
    """a => b => c is a => (b => c), which is !a | !b | c."""
    *premises, conclusion = operands
    return _short_circuit(True, [*(_not([premise]) for premise in premises), conclusion])


def _iff(operands: Sequence[Term]) -> Term:
    return applied(lambda *values: reduce(operator.eq, values), "bool", _conditions(operands))


def _comparison(compare: Callable[[Any, Any], bool], operands: Sequence[Term]) -> Term:
    left, right = operands
    if not (compare in (operator.eq, operator.ne) and left.type == right.type == "bool"):
        number_type(operands)
    term = applied(compare, "bool", operands)
    position = left.position
    if position is None or right.reads or right.in_doubles:
        return term
    # A variable against a constant, which is most of any guard.
    try:
        value = right.evaluate(())
    except InputError:
        return term
    requires = {position: value} if compare is operator.eq else {}
    return term._replace(evaluate=lambda state: compare(state[position], value), requires=requires)


def _conditional(operands: Sequence[Term]) -> Term:
    conditions = _conditions(operands[:-1:2])
    branches = [*operands[1::2], operands[-1]]
    type_name = "bool" if all(branch.type == "bool" for branch in branches) else number_type(branches)
    parametric = any(branch.parametric for branch in branches)
    if parametric:
        branches = [applied(as_polynomial, "double", [branch], polynomial=True) for branch in branches]
    cases = [(condition.evaluate, branch.evaluate) for condition, branch in zip(conditions, branches)]
    otherwise = branches[-1].evaluate

    def evaluate(state: Valuation) -> Any:
        for holds, branch in cases:
            if holds(state):
                return branch(state)
        return otherwise(state)

    def in_doubles(state: Valuation) -> Any:
        branch = next((branch for (holds, _), branch in zip(cases, branches) if holds(state)), branches[-1])
        return (branch.in_doubles or branch.evaluate)(state)

    term = Term(type_name, evaluate, variables_read(operands), parametric)
    return term._replace(in_doubles=in_doubles) if type_name == "double" and not parametric else term


# Arithmetic, in which parameters may occur.


def _sum(operands: Sequence[Term]) -> Term:
    type_name = number_type(operands)
    if any(operand.parametric for operand in operands):
        return applied(lambda *values: Polynomial.sum(map(as_polynomial, values)), "double", operands, polynomial=True)
    return applied(operator.add if len(operands) == 2 else _add_all, type_name, operands)


def _add_all(*values: Any) -> Any:
    return reduce(operator.add, values)  # from the left, whereas `sum` corrects the rounding of doubles


def _negative(operands: Sequence[Term]) -> Term:
    if operands[0].parametric:
        return applied(lambda value: value.scaled(-ONE), "double", operands, polynomial=True)
    return applied(operator.neg, number_type(operands), operands)


def _product(operands: Sequence[Term]) -> Term:
    type_name = number_type(operands)
    if any(operand.parametric for operand in operands):
        return applied(polynomial_product, "double", operands, polynomial=True)
    return applied(lambda left, right: _within_limit(left * right), type_name, operands, on_doubles=operator.mul)


def polynomial_product(left: Any, right: Any) -> Polynomial:
    left, right = as_polynomial(left), as_polynomial(right)
    if left.degree + right.degree > MAX_DEGREE or len(left.terms) * len(right.terms) > 100 * MAX_TERMS:
        raise TooLargeError(f"a polynomial is limited to degree {MAX_DEGREE} and {MAX_TERMS:,} terms")
    product = left * right
    for coefficient in product.terms.values():
        _within_limit(coefficient)
    return product


def _quotient(operands: Sequence[Term]) -> Term:
    """Division never rounds: 1/2 is a half."""
    number_type(operands)
    dividend, divisor = operands
    if dividend.parametric:
        return _product([dividend, applied(_reciprocal, "double", [divisor])])
    return applied(lambda left, right: left * _reciprocal(right), "double", operands, on_doubles=operator.truediv)


def _reciprocal(value: Any) -> Q:
    if not value:
        raise InputError("division by zero")
    return ONE / value


def _power(operands: Sequence[Term]) -> Term:
    """a ^ b ^ c is a ^ (b ^ c)."""
    base, *rest = operands
    exponent = without_parameters(_power(rest) if len(rest) > 1 else rest[0])
    type_name = number_type([base, exponent])
    if base.parametric:
        return applied(_polynomial_power, "double", [base, exponent], polynomial=True)
    if type_name == "int":
        return applied(_integer_power, "int", [base, exponent])
    return applied(_real_power, "double", [base, exponent], on_doubles=math.pow)


def _polynomial_power(base: Polynomial, exponent: Any) -> Polynomial:
    if exponent != int(exponent) or not 0 <= exponent <= MAX_DEGREE:
        raise InputError(f"a power of a variable must be a whole number from 0 to {MAX_DEGREE}")
    return reduce(polynomial_product, [base] * int(exponent), UNIT)


def _integer_power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise InputError(f"the integer {base} has a negative exponent; write it as {base}.0")
    return int(_real_power(base, exponent))


def _real_power(base: Any, exponent: Any) -> Q:
    if exponent != int(exponent):
        return _in_floating_point("pow", math.pow, base, exponent)
    _within_limit(base, abs(int(exponent)))
    return (_reciprocal(base) if exponent < 0 else Q(base)) ** abs(int(exponent))


def _within_limit(value: T, exponent: int = 1) -> T:
    number: Any = value
    if (max(abs(number.numerator), number.denominator).bit_length() - 1) * exponent > MAX_NUMBER_BITS:
        raise TooLargeError(f"an exact number is limited to {MAX_NUMBER_BITS:,} bits")
    return value


# Functions


def _in_floating_point(name: str, function: Callable[..., float], *arguments: Any) -> Q:
    """A value that is seldom rational, as the double that PRISM computes."""
    try:
        return rational(function(*map(float, arguments)))
    except (ValueError, ArithmeticError):
        listed = ", ".join(str(plain(Q(argument))) for argument in arguments)
        raise InputError(f"{name}({listed[:100]}) is not a finite number") from None


def _logarithm(operands: Sequence[Term]) -> Term:
    number_type(operands)
    return applied(partial(_in_floating_point, "log", math.log), "double", operands, on_doubles=math.log)


def _floor(value: Any) -> int:
    return int(value // 1)


def _remainder(value: int, divisor: int) -> int:
    """It is never negative: mod(-1, 3) is 2."""
    if divisor <= 0:
        raise InputError(f"mod needs a positive divisor, not {divisor}")
    return value % divisor


def _modulo(operands: Sequence[Term]) -> Term:
    return applied(_remainder, "int", [converted(operand, "int") for operand in operands])


def _numeric(function: Callable[..., Any], type_name: str | None, operands: Sequence[Term]) -> Term:
    """A function of numbers, whose value has the type `type_name` or else that of its operands."""
    operand_type = number_type(operands)
    return applied(function, type_name or operand_type, operands)


# For each symbol, what builds its term, and its number of operands where the grammar leaves that open.
_OPERATORS: dict[str, tuple[Callable[[Sequence[Term]], Term], int | None]] = {
    "?": (_conditional, None),
    "=>": (_implies, None),
    "<=>": (_iff, None),
    "|": (partial(_short_circuit, True), None),
    "&": (_and, None),
    "!": (_not, None),
    "=": (partial(_comparison, operator.eq), None),
    "!=": (partial(_comparison, operator.ne), None),
    "<": (partial(_comparison, operator.lt), None),
    "<=": (partial(_comparison, operator.le), None),
    ">": (partial(_comparison, operator.gt), None),
    ">=": (partial(_comparison, operator.ge), None),
    "+": (_sum, None),
    "-": (_negative, None),
    "*": (_product, None),
    "/": (_quotient, None),
    "^": (_power, None),
    "pow": (_power, 2),
    "mod": (_modulo, 2),
    "log": (_logarithm, 2),
    "min": (partial(_numeric, lambda *values: min(values), None), None),
    "max": (partial(_numeric, lambda *values: max(values), None), None),
    "floor": (partial(_numeric, _floor, "int"), 1),
    "ceil": (partial(_numeric, lambda value: -_floor(-value), "int"), 1),
    "round": (partial(_numeric, lambda value: (_floor(2 * value) + 1) // 2, "int"), 1),  # halves go up
}
