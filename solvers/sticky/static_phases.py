"""A phase of the cutting planes under full stickiness: rounds for a controller, a race for nature, and a proof."""

import math
from contextlib import suppress

from posg.errors import TooLargeError
from solvers.budget import Budget
from solvers.method import Answers
from solvers.sticky.race import Entrant
from solvers.sticky.scenarios import ScenarioSolver
from solvers.sticky.standings import PROGRESS, Standings
from solvers.sticky.static_response import StaticResponse

# Shares of the time that is left in the phase, in turn. The rest goes to a second heat.
ROUNDS_SHARE = 0.3
HEAT_SHARE = 0.3
PROOF_SHARE = 0.75
SEARCH_SHARE = 0.62  # of a proof's time; its check takes the rest

ROUNDS = 8  # for which a phase has time at least
PATIENCE = 4  # rounds without a gain, after which it moves on
PROOF_ACCURACY = 0.15  # of the distance from the controller's worst case to the upper bound
COARSENESSES = (16, 4, 1)
MOST_OF_THE_GAIN = 0.7
FEW_DECISIONS = 200  # below which the size of a controller hardly matters to its proof
SLOW_PROOF = 1.0  # seconds
NEGLIGIBLE = 0.08  # of the gap
OVERHEAD = 1_000  # decisions, which cost a proof about as much as its work that does not depend on them
MAX_SEARCHED_VARIABLES = 2_000


class StaticPhases:
    def __init__(self, standings: Standings, proves: bool) -> None:
        """Without `proves`, only upper bounds come of it."""
        self._standings = standings
        self._game = standings.static
        self._proves = proves
        self._has_rounds = len(self._game.rules.model.uncertainty.names) <= MAX_SEARCHED_VARIABLES
        self._proof_seconds = 0.0  # of the last one, if it gave the lower bound
        self._seconds_per_decision = 0.0  # of a proof with its check

    def phase(self, budget: Budget) -> Answers:
        proof_seconds = (1 - ROUNDS_SHARE) * (1 - HEAT_SHARE) * PROOF_SHARE * budget.remaining
        self.rounds(budget.part(ROUNDS_SHARE), self._affordable(proof_seconds))
        yield from self._standings.heat(budget.part(HEAT_SHARE))
        if self._proves and self._game.responses:
            with suppress(TooLargeError):
                yield from self._proofs(budget.part(PROOF_SHARE))
        yield from self._standings.heat(budget.part())

    def rounds(self, budget: Budget, max_decisions: float = math.inf) -> None:
        """Add points while that gives better controllers. Then nature's lottery, and shorter ones, enter the race."""
        standings = self._standings
        game = self._game
        idle = 0
        while self._has_rounds and not budget.expired and idle < PATIENCE:
            reached = game.reached
            gap = standings.upper - reached
            if gap <= standings.accuracy(self._negligible()):
                break
            try:
                game.advance(standings.accuracy(gap / 4), budget.time_limit / ROUNDS, max_decisions)
            except TooLargeError:  # the model is too large to be searched for worst points
                self._has_rounds = False
            has_gained = gap == math.inf or game.reached > reached + PROGRESS * gap
            idle = 0 if has_gained else idle + 1

        self._enter(game.solver)
        for points in game.small_lotteries():
            if frozenset(points) not in standings.race:
                self._enter(ScenarioSolver(game.rules, list(dict.fromkeys(points)), standings.budget))

    def _enter(self, solver: ScenarioSolver) -> None:
        if frozenset(solver.points) not in self._standings.race:
            self._standings.race.enter(frozenset(solver.points), Entrant(solver.search, solver.upper_bound))

    def _negligible(self) -> float:
        """Once proofs are slow, a gain this small is not worth a larger controller or finer cells."""
        return NEGLIGIBLE * self._standings.gap if self._proof_seconds > SLOW_PROOF else 0.0

    def _affordable(self, seconds: float) -> float:
        """The most decisions of a controller whose worst case can be proved and checked in that time."""
        if not self._seconds_per_decision:
            return math.inf
        return max(seconds / self._seconds_per_decision - OVERHEAD, OVERHEAD / 2)

    def _proofs(self, budget: Budget) -> Answers:
        """From small controllers to large ones. Their times are hard to foresee, and so little rests on the last."""
        standings = self._standings
        while not budget.expired:
            chosen = self._next_to_prove(budget.remaining)
            accuracy = standings.accuracy(max(PROOF_ACCURACY * (standings.upper - chosen.upper), self._negligible()))
            worthwhile = standings.lower + PROGRESS * standings.gap
            if chosen.upper - accuracy < worthwhile:
                return
            yield from self._prove(chosen.with_accuracy(accuracy), budget.part())
            if standings.lower <= worthwhile:
                return

    def _next_to_prove(self, seconds: float) -> StaticResponse:
        """The smallest controller that promises most of what a proof of that length can gain."""
        responses = self._game.responses
        most = max(self._affordable(seconds), min(own.decisions for own in responses))
        affordable = [own for own in responses if own.decisions <= most]
        best = max(own.upper for own in affordable)
        gain = max(best - self._standings.lower, 0.0)
        promising = [own for own in affordable if own.upper >= best - (1 - MOST_OF_THE_GAIN) * gain]
        return min(promising, key=lambda own: (max(own.decisions, FEW_DECISIONS), -own.upper))

    def _prove(self, response: StaticResponse, budget: Budget) -> Answers:
        standings = self._standings
        accuracy = response.accuracy
        # Coarse proofs come first, since cells are cut in batches, and one that is abandoned proves nothing.
        part = budget.part(SEARCH_SHARE)
        for coarseness in COARSENESSES:
            if not part.expired:
                response.prove(coarseness * accuracy, part)
        if response.lower > standings.lower:
            yield from standings.offer(response.lower_bound())
        # The next proof will be finer, and this one may have been cut short.
        growth = 1.3 if response.upper - response.lower <= 5 * accuracy else 2.0
        self._seconds_per_decision = growth * budget.spent / (response.decisions + OVERHEAD)
        self._proof_seconds = budget.spent if response.lower >= standings.lower else 0.0
        self._game.learn(response)
