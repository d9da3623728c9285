"""An L1 ball: move radius / 2 of probability from the dearest entries, each to the cheapest entry of its row."""

import numpy as np

from solvers.balls.problem import Problem, entry_point
from solvers.compiling import allocating_inner


@allocating_inner
def _minimise(problem: Problem) -> None:
    """The dearest are found as in quickselect: split at one cost, and go on with the part in which the radius ends."""
    cost = problem.cost
    chance = problem.chance
    undecided = np.arange(len(cost))
    count = len(cost)
    left = problem.radius / 2
    noise = 4e-16 * count * left  # a remainder of rounding must not open a way that is closed
    while count and left > 0:
        pivot = cost[undecided[count // 2]]
        dearer = 0.0
        for i in undecided[:count]:
            dearer += chance[i] * (cost[i] > pivot)
        takes_all_dearer = dearer <= left + noise
        left -= dearer * takes_all_dearer
        kept = 0
        for i in undecided[:count]:
            if (cost[i] < pivot) if takes_all_dearer else (cost[i] > pivot):
                undecided[kept] = i
                kept += 1
            elif cost[i] > pivot:
                chance[i] = 0.0
            elif takes_all_dearer and cost[i] > 0 and left > noise:
                given = chance[i] if chance[i] <= left + noise else left
                chance[i] -= given
                left -= given
        count = kept

    for row in range(len(problem.description)):
        moved = 0.0
        cheapest = problem.pointers[row]
        for i in range(problem.pointers[row], problem.pointers[row + 1]):
            moved += problem.centre[i] - chance[i]
            if cost[i] < cost[cheapest]:
                cheapest = i
        chance[cheapest] += moved


solve = entry_point(_minimise)
