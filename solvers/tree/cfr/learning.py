"""CFR+ with restarts on a restricted game that best responses extend, with nature at its corners.

Regret matching circles round an equilibrium, so both players go on from their averages after each short epoch. The
bounds are then best responses in the whole game: for averages x and y,

    min_y' V(x, y')  <=  value  <=  max_x' V(x', y).

As in a double oracle, their moves join the restricted game of the next epoch. Unused moves leave it.
"""

import math
from collections.abc import Iterator

import numpy as np

from posg.arrays import Array, members
from posg.certificate import LowerBound, NestedCertificate, UpperBound
from posg.errors import InputError
from reductions.rules import Rules
from solvers import lp
from solvers.best_response.precision import ValueScale
from solvers.budget import Budget
from solvers.tree.cfr import applies, traversals
from solvers.tree.cfr.factored_game import FactoredGame
from solvers.tree.cfr.policies import agent_policy, nature_policy
from solvers.tree.cfr.restricted_game import RestrictedGame

SHORTEST_EPOCH = 5  # rounds
LONGEST_EPOCH = 64
EPOCH_SHARE = 0.25  # in between, an epoch has this share of all rounds before it
ROUNDS_PER_LOOK = 16  # at the clock
MAX_ROUNDS = 2**18

WARM_UP_EPOCHS = 5
WARM_UP_TREMBLE = 0.1  # the probability that the agent then moves at random
KEPT_EPOCHS = 3  # for which an unused move of the agent stays in the restricted game
NEW_MOVE_WEIGHT = 1e-20  # of the agent's unplayed moves: nature answers them too, and the value stays the same

FINEST_GAP = 1e-9  # the least to aim for, relative to the value
CHECK_COST = 40  # building both policies and checking them takes about as long as this many epochs' best responses
REGRET_CAP = 10  # times the value: the most that an information set's regrets may sum to, where the value is small
PURIFYING_LOSS = 0.02  # of the gap: what making nature's policy pure may add to it


class RegretMatcher:
    """Both players' strategies. `lower` and `upper` are the unchecked figures of the best averages so far."""

    def __init__(self, game: FactoredGame) -> None:
        self.game = game
        self.stack = traversals.new_stack(game.nature, game.columns, len(game.by_level))
        self.restricted = RestrictedGame(game, lp.unit_of(game.payoff.data), self.stack)
        self.agent = traversals.new_strategy(len(game.agent.action))
        self.agent.lottery[:] = np.r_[1.0, 1 / np.diff(game.agent.sequences)[game.infoset]]
        self.nature = traversals.new_strategy(game.nature.first_sequence[-1])
        self.nature.lottery[0] = 1.0
        self.active = np.ones(len(game.agent.action), bool)  # the agent's sequences in the restricted game
        self.epoch = 1
        self.rounds = 0
        self.response_seconds = 0.0

        self.lower, self.upper = -math.inf, math.inf
        self.best_plan = np.zeros_like(self.agent.lottery)
        self.best_lotteries = np.zeros_like(self.nature.lottery)

    def learn(self, budget: Budget, share: float) -> bool:
        """Play epochs until the gap is `share` times what is allowed. False if something else ended them."""
        scale = ValueScale(self.game.rules.model, all_digits=not budget.tolerance)
        most_to_reserve = budget.remaining / 4
        while True:
            if self.rounds:
                self._play_epoch(budget, regret_cap=REGRET_CAP * scale.of(self.lower, self.upper, budget.scale))
            else:
                self._warm_up(budget)
            stopwatch = Budget()
            self._respond()
            self.response_seconds = stopwatch.spent

            budget.report(self.lower, self.upper)
            gap = self.upper - self.lower
            out_of_time = budget.remaining <= min(CHECK_COST * self.response_seconds, most_to_reserve)
            if out_of_time or self.rounds >= MAX_ROUNDS or gap <= FINEST_GAP * scale.of(self.upper):
                return False
            if gap <= share * budget.allowed_gap(self.lower, self.upper):
                return True

    def _warm_up(self, budget: Budget) -> None:
        """The agent has all its moves and trembles, so that nature learns an answer to every sequence."""
        uniform = self.agent.lottery.copy()
        for remaining in reversed(range(WARM_UP_EPOCHS)):
            lottery = (1 - WARM_UP_TREMBLE) * self.agent.lottery + WARM_UP_TREMBLE * uniform
            # Without some regret, nature would later give up such an answer for one to a passing move of the agent.
            inertia = 0.0 if remaining else 1 / self.restricted.unit
            self._nature_best_response(lottery, inertia)
            self._play_epoch(budget, tremble=WARM_UP_TREMBLE)
            if budget.expired:
                return

    def _play_epoch(self, budget: Budget, tremble: float = 0.0, regret_cap: float = math.inf) -> None:
        """Play the restricted game, and go on from the averages.

        A round moves a lottery by about (difference in value) / (sum of regrets). Without a cap, what the first rounds
        regretted about a ruinous move would freeze the choice among those whose values are tiny.
        """
        restricted = self.restricted
        cap = regret_cap / restricted.unit if regret_cap < restricted.unit else math.inf
        restricted.gather(self.agent, self.nature, self.active, self.epoch, cap)
        end = self.rounds + min(LONGEST_EPOCH, max(SHORTEST_EPOCH, int(EPOCH_SHARE * self.rounds)))
        while self.rounds < end:
            rounds = min(ROUNDS_PER_LOOK, end - self.rounds)
            restricted.play(self.rounds + 1, rounds, tremble)
            self.rounds += rounds
            if budget.expired:
                break
        self.epoch += 1
        restricted.write_averages(self.agent, self.nature, self.epoch)

    def _respond(self) -> None:
        """Add both players' best responses to the restricted game, and keep each average if it is the best so far."""
        upper, values = self._agent_best_response(self.nature.lottery)
        if upper < self.upper:
            self.upper = upper
            self.best_lotteries[:] = self.nature.lottery
        lower = self._nature_best_response(self._add_agent_moves(values))
        if lower > self.lower:
            self.lower = lower
            self.best_plan = traversals.agent_plan(self.game.agent, self.agent.lottery)

    def _add_agent_moves(self, values: Array) -> Array:
        """From the values of its best response. Returns its lotteries, with a tiny weight on each unplayed move."""
        tree = self.game.agent
        agent = self.agent
        is_best = traversals.greedy_sequences(tree, values)
        agent.last_used[is_best] = self.epoch

        # Outside the restricted game the agent has learnt nothing, and plays its best response.
        infoset_is_outside = ~self.active[tree.parent]
        agent.regret[tree.sequences[:-1][infoset_is_outside]] = 0.0
        is_outside = np.r_[False, infoset_is_outside[self.game.infoset]]
        agent.lottery[is_outside] = is_best[is_outside]
        agent.last_used[is_outside & ~is_best] = 0

        is_kept = agent.last_used >= max(1, self.epoch - KEPT_EPOCHS)
        weight = np.maximum(agent.lottery, NEW_MOVE_WEIGHT * is_kept)
        self.active = traversals.agent_plan(tree, np.sign(weight)) > 0
        return weight

    def _nature_best_response(self, lottery: Array, inertia: float = 0.0) -> float:
        """Its value against these lotteries of the agent. Its moves join the restricted game."""
        game = self.game
        plan = traversals.agent_plan(game.agent, lottery)
        reached = plan > 0
        rows = game.payoff[:, reached] @ plan[reached]
        return traversals.nature_best_response(game.nature, self.nature, reached, rows, self.stack, self.epoch, inertia)

    def _agent_best_response(self, lotteries: Array) -> tuple[float, Array]:
        """Its value against nature's lotteries, and that of each sequence."""
        rows = np.zeros(self.game.payoff.shape[0])
        traversals.row_probabilities(self.game.nature, lotteries, np.ones_like(self.active), rows, self.stack)
        values = self.game.payoff.T @ rows
        return traversals.agent_best_response(self.game.agent, values), values

    def lower_bound(self) -> LowerBound:
        """The agent's best average."""
        return LowerBound(agent_policy(self.game, self.best_plan), NestedCertificate(), self.lower)

    def upper_bound(self) -> UpperBound:
        """Nature's best average, made pure wherever that tempts the agent to nothing better.

        Away from the agent's policy nature's lotteries are left over from early rounds, and would swell its controller.
        """
        tree = self.game.nature
        purified = np.zeros_like(self.best_lotteries)
        traversals.purify(tree, self.best_lotteries, purified)
        is_pure = np.ones(len(tree.options), bool)  # by history
        tolerated = self.upper + PURIFYING_LOSS * (self.upper - self.lower)
        guarded = self.best_plan > 0  # the agent's sequences against which nature keeps its lotteries
        while True:
            keeps_lottery = np.logical_or.reduceat(guarded[tree.agent_sequence], tree.entries[:-1])
            _, restored = members(tree.first_sequence, np.flatnonzero(keeps_lottery & is_pure))
            purified[restored] = self.best_lotteries[restored]
            is_pure = ~keeps_lottery
            upper, values = self._agent_best_response(purified)
            is_best = traversals.greedy_sequences(self.game.agent, values)
            tempting = (traversals.agent_plan(self.game.agent, is_best.astype(float)) > 0) & ~guarded
            if upper <= tolerated or not tempting.any():
                return UpperBound(nature_policy(self.game, purified), None, upper)
            guarded |= tempting


def regret_matching(rules: Rules, budget: Budget, max_sequences: float = math.inf) -> Iterator[LowerBound | UpperBound]:
    """The method `cfr`. Each time that its caller asks for more, it halves the gap that it aims for."""
    if not applies(rules):
        raise InputError("the method 'cfr' needs zero stickiness, affine steps, and sets that have corners")
    matcher = RegretMatcher(FactoredGame(rules, budget, max_sequences))
    share = 1.0
    can_go_on = True
    while can_go_on:
        can_go_on = matcher.learn(budget, share)
        yield matcher.lower_bound()
        yield matcher.upper_bound()
        share /= 2
