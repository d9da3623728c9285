"""A Wasserstein ball: mix two plans that tie at the best multiplier. See `posg.sets.wasserstein_ball`."""

import numpy as np

from posg.arrays import Array
from posg.sets.wasserstein_ball import MAX_ITERATIONS
from solvers.balls.calling import HEADER, ON_LINE
from solvers.balls.problem import Problem, entry_point
from solvers.compiling import allocating_inner, inner


@inner
def _send_on_line(problem: Problem, row: int, multiplier: float, receiver: Array, length: Array) -> None:
    """Sweep from each end, and carry along the best receiver so far."""
    cost = problem.cost
    begin = problem.pointers[row]
    size = problem.pointers[row + 1] - begin
    columns = problem.described[problem.description[row] + HEADER + size :]
    for rightwards in (True, False):
        carried = -1
        carried_at = 0.0
        for step in range(size):
            k = step if rightwards else size - 1 - step
            i = begin + int(columns[k])
            way = abs(columns[size + k] - carried_at)
            if carried < 0 or cost[i] <= cost[carried] + multiplier * way:
                carried = i
                carried_at = columns[size + k]
                way = 0.0
            if rightwards or cost[carried] + multiplier * way < cost[receiver[i]] + multiplier * length[i]:
                receiver[i] = carried
                length[i] = way


@inner
def _send_by_table(
    problem: Problem, row: int, multiplier: float, by_cost: Array, stays: Array, receiver: Array, length: Array
) -> None:
    """By the triangle inequality, a receiver keeps its own probability. So only cheaper entries that do are tried."""
    described = problem.described
    cost = problem.cost
    begin = problem.pointers[row]
    size = problem.pointers[row + 1] - begin
    sources = problem.description[row] + HEADER + size - begin  # add an entry
    staying = 0
    for i in by_cost[begin : begin + size]:
        place = int(described[sources + size + i])
        least = cost[i]
        receiver[i] = i
        length[i] = 0.0
        for k in range(staying):
            j = stays[k, 0]
            if cost[j] >= least:
                break
            way = described[stays[k, 1] + place]
            if cost[j] + multiplier * way < least:
                least = cost[j] + multiplier * way
                receiver[i] = j
                length[i] = way
        if receiver[i] == i:
            stays[staying, 0] = i
            stays[staying, 1] = int(described[sources + i])
            staying += 1


@inner
def _best_plan(
    problem: Problem, multiplier: float, by_cost: Array, stays: Array, receiver: Array, length: Array
) -> tuple[float, float]:
    """Send each entry's probability to the j with the least cost_j + λ D_ij. Returns what that costs and spends."""
    for row in range(len(problem.description)):
        if problem.described[problem.description[row] + ON_LINE]:
            _send_on_line(problem, row, multiplier, receiver, length)
        else:
            _send_by_table(problem, row, multiplier, by_cost, stays, receiver, length)
    paid = spent = 0.0
    for i in range(len(receiver)):
        paid += problem.centre[i] * problem.cost[receiver[i]]
        spent += problem.centre[i] * length[i]
    return paid, spent


@allocating_inner
def _sorted_by_cost(problem: Problem) -> Array:
    """The entries of each row that is not on a line, cheapest first: Shell's sort."""
    order = np.arange(len(problem.cost))
    for row in range(len(problem.description)):
        begin, end = problem.pointers[row], problem.pointers[row + 1]
        gap = 1 if problem.described[problem.description[row] + ON_LINE] else end - begin
        while gap > 1:
            gap = 1 if gap < 8 else gap * 5 // 11
            for i in range(begin + gap, end):
                held = order[i]
                j = i
                while j - gap >= begin and problem.cost[order[j - gap]] > problem.cost[held]:
                    order[j] = order[j - gap]
                    j -= gap
                order[j] = held
    return order


@allocating_inner
def _minimise(problem: Problem) -> None:
    size = len(problem.cost)
    far = np.arange(size)  # by entry, its receiver in the plan that overspends
    near = np.arange(size)
    trial = np.arange(size)
    length = np.empty(size)
    by_cost = _sorted_by_cost(problem)
    stays = np.empty((size, 2), np.int64)
    far_cost, far_spent = _best_plan(problem, 1e-250, by_cost, stays, far, length)
    near_cost = near_spent = 0.0
    for i in range(size):
        near_cost += problem.centre[i] * problem.cost[i]
    for _ in range(MAX_ITERATIONS if far_spent > problem.radius else 0):
        multiplier = (near_cost - far_cost) / (far_spent - near_spent)
        paid, spent = _best_plan(problem, multiplier, by_cost, stays, trial, length)
        if not paid + multiplier * spent < (near_cost + multiplier * near_spent) * (1 - 1e-14):
            break
        if spent > problem.radius:
            far, trial = trial, far
            far_cost, far_spent = paid, spent
        else:
            near, trial = trial, near
            near_cost, near_spent = paid, spent

    share = (problem.radius - near_spent) / (far_spent - near_spent) if far_spent > problem.radius else 1.0
    for i in range(size):
        problem.chance[i] = 0.0
    for i in range(size):
        problem.chance[far[i]] += share * problem.centre[i]
        problem.chance[near[i]] += (1 - share) * problem.centre[i]


solve = entry_point(_minimise)
