"""One end of the interval: a player's controller, and the proof of what it guarantees."""

import math
from contextlib import suppress

import numpy as np

from posg.errors import TooLargeError
from solvers.best_response.pomdps import AgentResponse, NatureResponse, PomdpResponse
from solvers.best_response.provers import DelayProver, Prover, SearchProver
from solvers.budget import Budget
from solvers.estimates import BestEstimates
from solvers.method import Answers
from solvers.sight.cells import cuts_of
from solvers.sight.controller import SoftController
from solvers.sight.game import ArrayGame
from solvers.sight.learning import Learner
from solvers.sight.policies import agent_policy, nature_policy

# What a proof loses against the controller's true worst case, as a share of the gap between the bounds.
GOOD_PROOF = 0.02  # with this it may end
POOR_PROOF = 0.25  # past this it is poor
BUILDING_SHARE = 0.4  # of all the time that is left, for a POMDP, which the checker then builds again
EASY_MEMORY = 12  # states, up to which a controller may grow in any round
MEMORY_GROWTH = 1.4  # beyond that, in one round


class Side:
    def __init__(self, game: ArrayGame, is_agent: bool, estimates: BestEstimates, rng: np.random.Generator) -> None:
        self.game = game
        self.is_agent = is_agent
        self.estimates = estimates
        self.learner = Learner(game, game.agent if is_agent else game.nature, rng)
        self.weight = 1.0  # its claim on the time
        self.has_led = False  # whether any of its controllers has looked better than what was known
        self.is_well_proved = True  # whether the latest controller's proof came near its true worst case
        self._controller = self.learner.stationary
        self._response: PomdpResponse | None = None
        self._provers: list[Prover] = []

    def learn(self, budget: Budget) -> None:
        """Memory makes a proof much harder, so it grows slowly, and not at all while the proof is poor."""
        self._response = None
        self._provers = []
        memory = self._controller.memory
        max_memory = max(round(MEMORY_GROWTH * memory), EASY_MEMORY) if self.is_well_proved else memory
        self._controller = self.learner.learn(budget, max_memory)

    def prove(self, budget: Budget, whole: Budget) -> Answers:
        """Begin the proof of the latest controller, or go on with it, and hand over any bound that is the best so far.

        What was learnt is not thrown away, so setting the proof up may take time from the `whole`.
        """
        try:
            if not self._response:
                self._response = self._response_to(self._controller, whole.part(BUILDING_SHARE))
            pomdp = self._response.pomdp
            if not self._provers and pomdp.question.horizon is not None:
                with suppress(TooLargeError):
                    self._provers.append(DelayProver(pomdp.model, pomdp.question, whole))
            if self._provers:
                yield from self._advance(budget)
            has_search = any(isinstance(prover, SearchProver) for prover in self._provers)
            has_time = not budget.nearly_over
            if not self._provers or (has_time and not has_search and self._loses_more_than(3 * GOOD_PROOF, budget)):
                self._provers.append(SearchProver(pomdp.model, pomdp.question, whole))
                yield from self._advance(budget)
        except TooLargeError:
            if not self._provers:
                self.weight = 0.0

    def open_gap(self) -> float:
        """By how much a longer proof could still improve this end."""
        return max(0.0, self._gain(self._reached())) if self._provers else 0.0

    def take_stock(self, budget: Budget) -> None:
        """After a round."""
        if not self._provers:
            return
        self.is_well_proved = not self._loses_more_than(POOR_PROOF, budget)
        gain = self._gain(self._reached())
        self.has_led |= gain >= 0
        # A controller that is far behind what another method has found is unlikely to catch up.
        is_hopeless = -gain > 2 * (self.estimates.upper - self.estimates.lower)
        self.weight = self.weight / 4 if is_hopeless else 1.0

    def _advance(self, budget: Budget) -> Answers:
        """With the latest prover."""
        assert self._response
        prover = self._provers[-1]
        searching = budget.part(seconds=budget.remaining - self._response.building_seconds)
        while self._loses_more_than(GOOD_PROOF, budget) and prover.advance(searching):
            pass
        _, proved = self._response.values(prover)
        if self._gain(proved) > 0:
            found = self._response.bound(prover)
            self.estimates.note(found)
            yield found

    def _response_to(self, controller: SoftController, budget: Budget) -> PomdpResponse:
        game = self.game
        if self.is_agent:
            return NatureResponse(game.rules, agent_policy(game, controller), cuts_of(game.cells), budget)
        return AgentResponse(game.rules, nature_policy(game, controller), budget)

    def _reached(self) -> float:
        """What the opponent is thought to make of the reward."""
        assert self._response
        return self._response.values(self._provers[-1])[0]

    def _loses_more_than(self, share: float, budget: Budget) -> bool:
        """Whether the controller may improve this end, and its proofs fall short of that by this share of the gap."""
        assert self._response
        reached = self._reached()
        if not math.isfinite(reached):
            return True
        proved = max((self._response.values(prover)[1] for prover in self._provers), key=self._gain)
        gap = self.estimates.upper - reached if self.is_agent else reached - self.estimates.lower
        if not math.isfinite(gap):  # the other end is not known yet
            gap = abs(self.learner.tables.unit)
        allowed = max(share * gap, budget.allowed_gap(reached, reached) / 4)
        return self._gain(reached) > 0 and abs(reached - proved) > allowed

    def _gain(self, value: float) -> float:
        """By how much a bound of this value would improve on the best so far."""
        return value - self.estimates.lower if self.is_agent else self.estimates.upper - value
