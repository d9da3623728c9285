"""The probabilities of commands: each command's must be a distribution, and synchronised ones multiply.

A model has many states and few different distributions, so all the arithmetic is done once for each.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

from posg.errors import InputError
from posg.numbers import ONE, ZERO, Q, plain, rational
from posg.polynomial import Polynomial
from rpomdp.formats.explicit import written
from rpomdp.formats.prism.operators import polynomial_product
from rpomdp.formats.prism.terms import (
    as_polynomial,
)
from rpomdp.rounding import FILE_SLACK, fitted, renormalised

Probability = Q | tuple[Q, Q] | Polynomial  # a number, an interval, or a polynomial that is not constant
MAX_CORNER_PARAMETERS = 10


@dataclass(frozen=True, eq=False)
class Distribution:
    """It is compared and hashed by identity, which is quick."""

    support: tuple[int, ...]  # the numbers of the updates that can happen
    probabilities: tuple[Probability, ...]  # of those

    @property
    def has_intervals(self) -> bool:
        return any(isinstance(probability, tuple) for probability in self.probabilities)


Synchronised = tuple[Distribution, ...]  # one for each module that takes part in a step


class Distributions:
    def __init__(self, parameters: Mapping[str, Any], as_in_0_2_0: bool) -> None:
        self._names = list(parameters)
        self._ranges = [{rational(end) for end in ends} for ends in parameters.values()]
        self._as_in_0_2_0 = as_in_0_2_0
        self._checked: dict[tuple[Probability, ...], Distribution] = {}
        self._rows: dict[tuple[Any, ...], dict[int, Any]] = {}

    def checked(self, probabilities: tuple[Probability, ...]) -> Distribution:
        """The distribution of one command."""
        if probabilities not in self._checked:
            possible = self._possible(probabilities)
            self._checked[probabilities] = Distribution(tuple(possible), tuple(possible.values()))
        return self._checked[probabilities]

    def row(self, steps: tuple[Synchronised, ...], first_alike: tuple[int, ...] | None) -> dict[int, Any]:
        """The entries of a model's row, for a uniform draw among `steps`. Only a Markov chain has more than one.

        The outcomes are numbered step by step, and within a step as `itertools.product` does. Several may lead to one
        state: `first_alike` gives for each the first that does, and their probabilities are added there.
        """
        key = (steps, first_alike)
        if key not in self._rows:
            if len(steps) > 1 and any(distribution.has_intervals for step in steps for distribution in step):
                raise InputError(
                    "several commands of a Markov chain are enabled and one has intervals, "
                    "whose average no interval row can express"
                )
            outcomes = [probability for step in steps for probability in _joint(step)]
            merged: dict[int, list[Probability]] = {}
            for first, probability in zip(first_alike or range(len(outcomes)), outcomes):
                merged.setdefault(first, []).append(probability)
            self._rows[key] = self._entries(merged, len(steps))
        return self._rows[key]

    def _possible(self, probabilities: tuple[Any, ...]) -> dict[int, Probability]:
        """Check a command's probabilities, and give those that are not 0 by their number."""
        if any(isinstance(probability, tuple) for probability in probabilities):
            bounds = {index: _bounds(probability) for index, probability in enumerate(probabilities)}
            return fitted(bounds, FILE_SLACK, by_scaling=True)
        possible = {index: p if isinstance(p, Polynomial) else Q(p) for index, p in enumerate(probabilities) if p}
        if not self._as_in_0_2_0:
            self._check([as_polynomial(probability) for probability in possible.values()])
        return dict(possible)

    def _check(self, probabilities: Sequence[Polynomial]) -> None:
        """A fault in one command may cancel in a row of the model, where no later check would see it."""
        pinned = {v: Polynomial.constant(min(ends)) for v, ends in enumerate(self._ranges) if len(ends) == 1}
        total = Polynomial.sum(probabilities).substitute(pinned)
        if not total.is_constant:
            raise InputError(f"the probabilities sum to {total.text(self._names)}, not 1")
        renormalised({0: total.offset})
        for probability in probabilities:
            if probability.is_constant and probability.offset < 0:
                raise InputError(f"a probability cannot be negative, found {plain(probability.offset)}")
            if 0 < len(probability.variables) <= MAX_CORNER_PARAMETERS:
                self._check_corners(probability)

    def _check_corners(self, probability: Polynomial) -> None:
        parameters = sorted(probability.variables)
        for corner in product(*(sorted(self._ranges[v]) for v in parameters)):
            value = probability(dict(zip(parameters, corner)))
            if value < 0:
                point = ", ".join(f"{self._names[v]} = {plain(x)}" for v, x in zip(parameters, corner))
                raise InputError(f"the probability of {probability.text(self._names)} is {plain(value)} at {point}")

    def _entries(self, merged: Mapping[int, Sequence[Any]], step_count: int) -> dict[int, Any]:
        everything = [probability for group in merged.values() for probability in group]
        if any(isinstance(probability, Polynomial) for probability in everything):
            sums = {first: Polynomial.sum(map(as_polynomial, group)) for first, group in merged.items()}
            # The sum of all is the number of steps, up to the rounding of decimals in the file.
            total = Polynomial.sum(sums.values())
            scale = ONE / (total.offset if total.is_constant and total else step_count)
            return {first: written(entry.scaled(scale), self._names) for first, entry in sums.items() if entry}
        if any(isinstance(probability, tuple) for probability in everything):
            bounds = {first: _sum_of_intervals(group) for first, group in merged.items()}
            return fitted(bounds, FILE_SLACK, by_scaling=True)
        mass = sum(everything, ZERO)
        return {first: sum(group, ZERO) / mass for first, group in merged.items()}


def _joint(step: Synchronised) -> list[Probability]:
    """P(u1, ..., un) = P1(u1) ... Pn(un), for the updates of n modules that move together."""
    intervals = [distribution for distribution in step if distribution.has_intervals]
    if not intervals:
        return [reduce(_times, factors) for factors in product(*(part.probabilities for part in step))]
    if sum(len(distribution.support) > 1 for distribution in step) > 1:
        # PRISM multiplies the ends, and so lets nature pick joint distributions that are no products.
        raise InputError(
            "it synchronises an interval with another module's probabilities, which no interval row "
            "can express; write the interval as a parameter, and give its range with --variable"
        )
    return list(intervals[0].probabilities)


def _times(left: Any, right: Any) -> Probability:
    if isinstance(left, Polynomial) or isinstance(right, Polynomial):
        return polynomial_product(left, right)
    return left * right


def _bounds(probability: Any) -> tuple[Q, Q]:
    return probability if isinstance(probability, tuple) else (Q(probability), Q(probability))


def _sum_of_intervals(probabilities: Sequence[Probability]) -> tuple[Q, Q]:
    lows, highs = zip(*map(_bounds, probabilities))
    return sum(lows, ZERO), sum(highs, ZERO)
