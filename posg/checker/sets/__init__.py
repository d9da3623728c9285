"""The checker's own account of each kind of uncertainty set.

It reads a block's data and the bounds of its variables. The search in `posg.sets` gives it only hints, for balls.
A new kind is a module here and a line in `SET_KINDS`, or for a ball in `balls.DISTANCES`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from posg.arrays import Array
from posg.checker.arithmetic import Arithmetic
from posg.checker.sets import balls, interval_row, polytope, scenarios
from posg.checker.sets.rows import RowBatch
from posg.errors import VerificationError
from posg.numbers import ZERO, Q
from posg.sets import Ball, Block, IntervalRow, Point, Polytope, Ranges, Scenarios


class SetKind(NamedTuple):
    """Each function takes a block of the kind. `Ranges` are the bounds of its variables, or of a cell."""

    # Whether a point is in the block.
    contains: Callable[[Any, Point, Ranges], bool]
    # Points whose convex hull holds the block; for a finite block, its points. It may raise TooLargeError.
    corners: Callable[[Any, Ranges], tuple[Point, ...]]
    # For a kind that sets `is_row`: by row, a lower bound on min Σ p cost, from the dual.
    least: Callable[[Arithmetic, RowBatch, Array], Array] | None = None
    # For such a kind: whether a cell holds no distribution, if that is easy to tell.
    is_empty: Callable[[Any, Ranges], bool] | None = None


SET_KINDS: dict[type[Block], SetKind] = {
    IntervalRow: SetKind(interval_row.contains, interval_row.corners, interval_row.least, interval_row.is_empty),
    Polytope: SetKind(polytope.contains, polytope.corners),
    Scenarios: SetKind(scenarios.contains, scenarios.corners),
    **dict.fromkeys(balls.DISTANCES, SetKind(balls.contains, balls.corners, balls.least, balls.is_empty)),
}


def set_kind(block: Block) -> SetKind:
    if type(block) not in SET_KINDS:
        raise VerificationError(f"the checker knows no uncertainty set of the kind {block.kind!r}")
    return SET_KINDS[type(block)]


def least_value(block: Block, costs: Sequence[Q], limits: Ranges) -> Q:
    """At most min Σ cost × x over a block of any kind, within limits that leave some of it; in rationals."""
    if isinstance(block, Ball):
        return balls.least_value(block, np.array(costs, dtype=object), limits)
    if type(block) is IntervalRow:
        low, high = np.array(limits, dtype=object).T
        row = RowBatch(np.zeros(len(costs), int), low, high, np.array([block.total], dtype=object))
        return Q(interval_row.least(Arithmetic(exact=True, roundings=0), row, np.array(costs, dtype=object))[0])
    corners = set_kind(block).corners(block, limits)
    return min(sum((cost * x for cost, x in zip(costs, corner)), ZERO) for corner in corners)
