"""An L2 ball: follow the projection of q − t cost onto the simplex. `posg.sets.l2_ball` has the notation."""

from math import inf, sqrt
from typing import Any

import numpy as np

from posg.arrays import Array
from posg.sets.l2_ball import BISECTIONS
from solvers.balls.problem import Problem, entry_point
from solvers.compiling import allocating_inner, inner
from solvers.tables import record

# A row's stretch of the path: m / |F|, c̄, A and V, and the time at which the entry `leaving` ends it. At the time
# `early` the budget is kept, and at `late` it may not be.
STRETCH = record("leaving", "lift mean offset spread end early late trial")
GONE = -1.0  # as a chance: the entry has reached 0


@inner
def _measure(problem: Problem, row: int, stretch: Any) -> None:
    begin, end = problem.pointers[row], problem.pointers[row + 1]
    free = 0
    removed = paid = offset = 0.0
    for i in range(begin, end):
        if problem.chance[i] == GONE:
            removed += problem.centre[i]
            offset += problem.centre[i] ** 2
        else:
            free += 1
            paid += problem.cost[i]
    stretch.lift = removed / free
    stretch.mean = paid / free
    stretch.offset = offset + removed * stretch.lift
    spread = 0.0
    first_arrival = inf
    for i in range(begin, end):
        if problem.chance[i] != GONE:
            slope = problem.cost[i] - stretch.mean
            spread += slope**2
            if slope > 0 and problem.centre[i] + stretch.lift < first_arrival * slope:
                first_arrival = (problem.centre[i] + stretch.lift) / slope
                stretch.leaving = i
    stretch.spread = spread
    stretch.end = max(first_arrival, stretch.early) if spread > 0 else inf


@inner
def _distance(stretch: Any, time: float) -> float:
    return sqrt(stretch.offset + (time**2 * stretch.spread if stretch.spread > 0 else 0.0))


@inner
def _time(stretch: Any, multiplier: float, latest: float) -> float:
    """The t at which a unit of the radius is worth λ, from `early` to `latest`."""
    room = multiplier**2 - stretch.spread
    time = sqrt(stretch.offset / room) if room > 0 else inf if stretch.offset > 0 else 0.0
    return min(max(time, stretch.early), latest)


@inner
def _go_alone(problem: Problem, stretch: Any) -> None:
    """Solve A + t² V = radius², and remove the entries that are then negative, until there are none."""
    while stretch.spread > 0:
        time = sqrt(max(problem.radius**2 - stretch.offset, 0.0) / stretch.spread)
        if time <= stretch.end:
            stretch.early = time
            return
        problem.chance[stretch.leaving] = GONE
        for i in range(len(problem.cost)):
            if problem.centre[i] + stretch.lift < time * (problem.cost[i] - stretch.mean):
                problem.chance[i] = GONE
        _measure(problem, 0, stretch)


@inner
def _share_budget(problem: Problem, stretches: Array) -> None:
    """Lower λ from one entry's arrival at 0 to the next while the budget lasts, and bisect the last stretch."""
    high = sqrt(len(problem.cost))
    while True:
        leader = -1
        low = 0.0
        for row in range(len(stretches)):
            stretch = stretches[row]
            worth = _distance(stretch, stretch.end) / stretch.end if stretch.end > 0 else inf
            if worth > low:
                leader = row
                low = worth
        if leader < 0:  # all is on the cheapest entries
            return
        low = min(low, high)
        most = 0.0
        for row in range(len(stretches)):
            stretch = stretches[row]
            latest = stretch.end if stretches[leader].end > 0 else stretch.early
            stretch.late = stretch.end if row == leader else _time(stretch, low, latest)
            most += _distance(stretch, stretch.late)
        if not most <= problem.radius:
            break
        for stretch in stretches:
            stretch.early = stretch.late
        problem.chance[stretches[leader].leaving] = GONE
        _measure(problem, leader, stretches[leader])
        high = low

    least = 0.0
    for stretch in stretches:
        least += _distance(stretch, stretch.early)
    for _ in range(BISECTIONS):
        middle = sqrt(low * high)
        spent = 0.0
        for stretch in stretches:
            stretch.trial = _time(stretch, middle, stretch.late)
            spent += _distance(stretch, stretch.trial)
        if spent <= problem.radius:
            high, least = middle, spent
        else:
            low, most = middle, spent
        for stretch in stretches:
            stretch.early = stretch.trial if high == middle else stretch.early
            stretch.late = stretch.late if high == middle else stretch.trial
    for stretch in stretches:
        stretch.early += (problem.radius - least) / (most - least) * (stretch.late - stretch.early)


@allocating_inner
def _minimise(problem: Problem) -> None:
    stretches = np.empty(len(problem.description), STRETCH)
    for row in range(len(stretches)):
        stretches[row].early = 0.0
        _measure(problem, row, stretches[row])
    if len(stretches) == 1:
        _go_alone(problem, stretches[0])
    else:
        _share_budget(problem, stretches)
    for row in range(len(stretches)):
        stretch = stretches[row]
        time = stretch.early if stretch.spread > 0 else 0.0
        for i in range(problem.pointers[row], problem.pointers[row + 1]):
            moved = problem.centre[i] + stretch.lift - time * (problem.cost[i] - stretch.mean)
            problem.chance[i] = 0.0 if problem.chance[i] == GONE else max(moved, 0.0)


solve = entry_point(_minimise)
