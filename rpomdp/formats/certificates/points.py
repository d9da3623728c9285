"""The lists of points of a `PointsCertificate`, as a document."""

from collections.abc import Sequence
from typing import Any

from posg.certificate import Factor
from posg.documents import known_keys, lookup, sequence
from posg.model import Model
from posg.numbers import rational
from rpomdp.formats.certificates.names import variable_numbers


def write_factors(model: Model, factors: Sequence[Factor]) -> list[dict[str, Any]]:
    names = model.uncertainty.names
    return [
        {"variables": [names[variable] for variable in variables], "points": [list(map(str, own)) for own in points]}
        for variables, points in factors
    ]


def read_factors(model: Model, value: object) -> tuple[Factor, ...]:
    numbers = variable_numbers(model)
    factors = []
    for written in sequence(value):
        document = known_keys(written, ("variables", "points"))
        variables = tuple(lookup("variable", name, numbers) for name in sequence(document.get("variables")))
        points = tuple(tuple(map(rational, sequence(point))) for point in sequence(document.get("points")))
        factors.append(Factor(variables, points))
    return tuple(factors)
