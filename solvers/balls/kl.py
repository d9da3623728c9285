"""A KL ball: p ∝ q exp(−β cost), with the β at which the distances sum to the radius. See `posg.sets.kl_ball`."""

from math import exp, log, sqrt

from posg.sets.kl_ball import MAX_ITERATIONS
from solvers.balls.problem import Problem, entry_point
from solvers.compiling import inner

INFINITE = 1e300  # as a tilt: all goes to the cheapest entries


@inner
def _tilted(problem: Problem, tilt: float) -> tuple[float, float, float]:
    """Set the chances. Returns the sums over the rows of the distance, of the cost's variance, and of the rounding."""
    cost = problem.cost
    chance = problem.chance
    spent = variance = noise = 0.0
    for row in range(len(problem.description)):
        begin, end = problem.pointers[row], problem.pointers[row + 1]
        total = paid = 0.0
        for i in range(begin, end):
            exponent = tilt * cost[i]
            chance[i] = problem.centre[i] * (1.0 if exponent == 0 else exp(-exponent) if exponent < 700 else 0.0)
            total += chance[i]
            paid += chance[i] * cost[i]
        mean = paid / total
        factor = 1 / total
        for i in range(begin, end):
            chance[i] *= factor
            variance += chance[i] * (cost[i] - mean) ** 2
        log_total = log(total)
        spent -= tilt * mean + log_total
        noise += 1e-15 * (1 - log_total)
    return spent, variance, noise


@inner
def _minimise(problem: Problem) -> None:
    radius = problem.radius
    if _tilted(problem, INFINITE)[0] <= radius * (1 + 1e-15):
        return
    tilt = min(sqrt(2 * radius / _tilted(problem, 0.0)[1]), INFINITE)
    low, high = 0.0, INFINITE
    for iteration in range(MAX_ITERATIONS):
        spent, variance, noise = _tilted(problem, tilt)
        if abs(spent - radius) <= 1e-14 * radius + noise or high <= low * (1 + 1e-15):
            return
        if spent < radius:
            low = tilt
        else:
            high = tilt
        tilt += 2 * (sqrt(max(spent, 0.0) * radius) - spent) / (tilt * variance)
        if not low < tilt < high or iteration % 8 == 7:
            tilt = sqrt(low) * sqrt(high) if low > 0 else high / 16


solve = entry_point(_minimise)
