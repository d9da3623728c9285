"""When two bounds count as having met.

The tolerance is relative: the bounds have met if

    upper - lower <= tolerance × max(|value|, scale)

wherever between them the value lies. The scale is 0, unless amounts of both signs can cancel. Then a value near 0 has
no digits to be relative to, and the scale comes from the model's own amounts. So multiplying all amounts by a number
changes no status.
"""

import math
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from posg.errors import TooLargeError
from posg.model import Model
from posg.numbers import ONE, ZERO, Q
from posg.polynomial import Polynomial
from posg.positivity import negative_point

DEFAULT_TOLERANCE = 1e-6
MAX_FIGURE_TOLERANCE = 0.1  # a printed value or a confirmed claim is this close, however wide the tolerance is
NEGLIGIBLE = 1e-100  # the least scale, so that a true 0 closes despite the checker's margins for underflow
SHARE_OF_SMALLEST = 1e-2  # the smallest amount sets the scale, so that one huge penalty does not loosen it
SHARE_OF_LARGEST = 1e-9  # but an amount that is only rounding dust must not ask for more than floats can give

_scales: WeakKeyDictionary[Model, float] = WeakKeyDictionary()


def allowed_gap(lower: float, upper: float, tolerance: float, scale: float) -> float:
    """The widest gap at which these bounds have met. `scale` is the model's `cancellation_scale`."""
    least_magnitude = max(lower, -upper)  # negative if the bounds enclose 0
    return tolerance * max(least_magnitude, scale, NEGLIGIBLE)


def closed(lower: float, upper: float, tolerance: float, scale: float) -> bool:
    """Whether the bounds are finite and have met."""
    gap = upper - lower
    return math.isfinite(gap) and gap <= allowed_gap(lower, upper, tolerance, scale)


def cancellation_scale(model: Model) -> float:
    """The magnitude below which the tolerance is absolute: 0 unless the model's amounts can have both signs."""
    if model not in _scales:
        _scales[model] = _scale_of(model)
    return _scales[model]


def share_scale(model: Model, restated: Model) -> None:
    """Bounds on `restated`, which has the value of `model` but other amounts, meet when they do on `model`."""
    _scales[restated] = cancellation_scale(model)


def _scale_of(model: Model) -> float:
    amounts = [*model.distinct_amounts, *map(Polynomial.constant, set(model.final.values()))]
    ranges = [amount_range(model, amount) for amount in amounts]
    losses = (amount for amount, (low, _) in zip(amounts, ranges) if low < 0)
    negated_gains = (amount.scaled(-ONE) for amount, (_, high) in zip(amounts, ranges) if high > 0)
    if not (_any_negative(model, losses) and _any_negative(model, negated_gains)):
        return 0.0
    sizes = [float(max(-low, high)) for low, high in ranges if low or high]
    return max(SHARE_OF_SMALLEST * min(sizes), SHARE_OF_LARGEST * max(sizes))


def amount_range(model: Model, amount: Polynomial) -> tuple[Q, Q]:
    """An interval that holds the polynomial on all of U, by interval arithmetic."""
    low = high = ZERO
    for monomial, coefficient in amount.terms.items():
        least = most = coefficient
        for variable in monomial:
            products = [factor * end for factor in (least, most) for end in model.uncertainty.bounds[variable]]
            least, most = min(products), max(products)
        low += least
        high += most
    return low, high


def _any_negative(model: Model, amounts: Iterable[Polynomial]) -> bool:
    """Interval arithmetic overstates a range, so a sign counts only once a point of U shows it."""
    for amount in amounts:
        try:
            if negative_point(model.uncertainty, amount) is not None:
                return True
        except TooLargeError:  # undecided, and the stricter tolerance is the safe one
            continue
    return False
