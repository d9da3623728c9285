"""One ball's rows, gathered from a backup's entries and scaled, and the way back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import carray, types

from posg.arrays import Array
from solvers.balls.calling import HEADER, LAST_ROW, RADIUS, SIZE
from solvers.compiling import allocating_inner, by_address, inner
from solvers.inner_compiled import ENTRY

_SIGNATURE = types.void(types.voidptr, types.int64, types.voidptr, types.int64, types.int64, types.float64)


class Problem(NamedTuple):
    """Minimise Σ cost × chance. The costs are at most 1, and the least in each row is 0."""

    pointers: Array  # from rows to entries
    description: Array  # by row: where it begins in `described`
    cost: Array
    centre: Array
    chance: Array  # at first the centre
    radius: float
    matters: bool  # whether any cost is above 0
    described: Array
    entries: Array


@allocating_inner
def _gather(described_at: Any, length: int, entries_at: Any, count: int, first: int, total: float) -> Problem:
    described = carray(described_at, length, np.float64)
    entries = carray(entries_at, count, ENTRY)
    rows = size = 0
    at = first
    while at != LAST_ROW:
        rows += 1
        size += int(described[entries[at].order + SIZE])
        at = entries[at + 1].order

    whole = np.empty(2 * rows + 1, np.int64)
    real = np.empty((3, size))
    pointers = whole[: rows + 1]
    description = whole[rows + 1 :]
    cost, centre, chance = real[0], real[1], real[2]
    sign = (total > 0) - (total < 0)
    pointers[0] = 0
    scale = 0.0
    at = first
    for row in range(rows):
        description[row] = entries[at].order
        begin = pointers[row]
        pointers[row + 1] = begin + int(described[description[row] + SIZE])
        least = np.inf
        for i in range(pointers[row + 1] - begin):
            least = min(least, sign * entries[at + i].cost)
        for i in range(pointers[row + 1] - begin):
            cost[begin + i] = sign * entries[at + i].cost - least
            centre[begin + i] = chance[begin + i] = described[description[row] + HEADER + i]
            scale = max(scale, cost[begin + i])
        at = entries[at + 1].order
    matters = 1e-290 < scale < np.inf
    factor = 1 / scale
    for i in range(size):
        cost[i] *= factor
    radius = described[description[0] + RADIUS]
    return Problem(pointers, description, cost, centre, chance, radius, matters, described, entries)


@inner
def _scatter(problem: Problem, first: int, total: float) -> None:
    at = first
    for row in range(len(problem.description)):
        begin = problem.pointers[row]
        for i in range(problem.pointers[row + 1] - begin):
            problem.entries[at + i].chance = total * problem.chance[begin + i]
        at = problem.entries[at + 1].order


def entry_point(minimise: Callable[[Problem], None]) -> Any:
    """A kind's `solve`, which the backups call by its address. `minimise` sets the problem's `chance`."""

    @by_address(_SIGNATURE)
    def solve(described: Any, length: int, entries: Any, count: int, first: int, total: float) -> None:
        problem = _gather(described, length, entries, count, first, total)
        if problem.matters:
            minimise(problem)
        _scatter(problem, first, total)

    return solve
