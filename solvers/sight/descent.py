"""The method: rounds of growing length, in which each player's controller is learnt further and then proved."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from posg.errors import InputError, TooLargeError
from reductions.rules import Rules
from solvers.budget import Budget
from solvers.estimates import BestEstimates
from solvers.method import Answers
from solvers.sight.cells import covering_cells, single_points
from solvers.sight.game import MAX_SITUATIONS, ArrayGame
from solvers.sight.scope import refusal
from solvers.sight.side import Side

FIRST_ROUND = 1.0  # seconds, at least, unless there are fewer
GROWTH = 3.5  # of the time from one round to the next
# Of a round: the least, the first and the most. Stationary controllers learn faster, and their proofs are slower.
LEARNING_SHARES = (0.4, 0.6, 0.8)
STATIONARY_LEARNING_SHARES = (0.35, 0.55, 0.7)
FINEST_GAP = 2e-3  # of half the spread of the rewards; learning is too rough to narrow a smaller one
LONGEST_PLAN = 3600.0  # seconds; with more, the rounds are planned as if for this many at a time
MAX_IDLE_ROUNDS = 3  # the method gives up if other methods' bounds are still ahead at both ends after these


@lru_cache(maxsize=1)
def games_of(rules: Rules) -> tuple[ArrayGame | None, ArrayGame | None]:
    """The one in which the agent learns, and the one in which nature does; None where it is too large."""
    agents = natures = None
    if len(rules.model.states) > MAX_SITUATIONS:
        return agents, natures
    with suppress(TooLargeError):
        agents = ArrayGame(rules, covering_cells(rules))
    if agents and not rules.stickable:
        return agents, agents
    with suppress(TooLargeError):
        natures = ArrayGame(rules, single_points(rules))
    if not agents:  # a nature that moves second and chooses anew is stronger, and has fewer moves
        with suppress(TooLargeError):
            relaxed = replace(rules.question, stickiness="zero", order="agent-first")
            agents = ArrayGame(type(rules)(rules.model, relaxed), {})
    return agents, natures


def exploitability_descent(
    rules: Rules, budget: Budget, exact: bool = False, seed: int = 0, known: BestEstimates | None = None
) -> Answers:
    """Ever better controllers with their certificates. Time goes where they can improve on the `known` estimates."""
    if exact:
        raise InputError("exploitability descent works in floating point, and gives no exact results")
    if need := refusal(rules):
        raise InputError(f"exploitability descent needs {need}")
    estimates = known or BestEstimates()
    rng = np.random.default_rng(seed)
    sides = [Side(game, is_agent, estimates, rng) for game, is_agent in zip(games_of(rules), (True, False)) if game]
    if not sides:
        raise TooLargeError("there are too many states or moves of nature to learn controllers")
    if estimates.upper - estimates.lower < FINEST_GAP * abs(sides[0].learner.tables.unit):
        return
    idle_rounds = 0
    shares = STATIONARY_LEARNING_SHARES if rules.question.horizon is None else LEARNING_SHARES
    least_share, learning_share, most_share = shares
    for seconds in _rounds(budget):
        this_round = budget.part(seconds=seconds)
        learning = this_round.part(learning_share)
        for place, side in enumerate(sides):
            side.learn(learning.part(side.weight / sum(other.weight for other in sides[place:])))
        proving = this_round.part()
        for place, side in enumerate(sides):
            yield from side.prove(proving.part(1 / (len(sides) - place)), budget)
        # What a quick proof has left over goes to a slow one.
        yield from max(sides, key=Side.open_gap).prove(proving.part(), budget)
        budget.report(estimates.lower, estimates.upper)

        for side in sides:
            side.take_stock(budget)
        if all(side.is_well_proved for side in sides):
            learning_share = min(max(1 - 1.2 * proving.spent / seconds, learning_share), most_share)
        else:
            learning_share = max(learning_share - 0.1, least_share)
        if not any(side.weight for side in sides):
            raise TooLargeError("the best responses to its controllers are too large to prove")
        sides = [side for side in sides if side.weight]
        idle_rounds = 0 if any(side.has_led for side in sides) else idle_rounds + 1
        if idle_rounds == MAX_IDLE_ROUNDS:
            return


def _rounds(budget: Budget) -> Iterator[float]:
    """Lengths in seconds that grow geometrically, up to the end of the budget. What is left over is one more."""
    last = 0.0
    while budget.remaining > min(last, FIRST_ROUND):
        seconds = min(budget.remaining, LONGEST_PLAN)
        later_rounds = 0
        while seconds / _geometric_sum(later_rounds + 1) >= max(FIRST_ROUND, GROWTH * last / 2):
            later_rounds += 1
        last = seconds / _geometric_sum(later_rounds)
        yield last


def _geometric_sum(highest_power: int) -> float:
    return sum(GROWTH**power for power in range(highest_power + 1))
