"""From the values of a best response to a bound that the checker can confirm.

The checker takes one more step from a vector v, and looks at the gains  g(x) = r + γ E v(y) - v(x).  With a discount
it pays for the worst gain, so any v will do. Without one, every gain must have the right sign despite rounding. So
the values are solved again with a margin, as if each step paid

    margin(x) = ± MARGIN × (the size of the terms at x).

Where it does no harm that a run never ends, moves between equal values pay none, as a free cycle would pay for ever.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import TypeVar

import numpy as np

from posg import checker
from posg.arrays import Array, best_by
from posg.certificate import LowerBound, UpperBound, ValueCertificate
from posg.errors import VerificationError
from solvers.budget import OutOfTimeError
from solvers.cells import Cells
from solvers.inner_compiled import LOST
from solvers.mdp import chains, sweeps
from solvers.mdp.game import StochasticGame
from solvers.mdp.sweeps import CHOOSE, FIXED, MAXIMISES, MINIMISES, REPAIR

LOWER, UPPER = -1, 1  # the side of a bound

MARGIN = 2e-12  # well above the rounding of a step, and small enough for runs of 10^5 steps to stay within 1e-6
LEAST_SIZE = 1e-40  # of the terms where the value is 0; its margin is still a number that the checker tells from 0
FREE = 1e3  # margins: an act that costs less may be part of a free cycle
MAX_REPAIRS = 5_000  # sweeps

# How much the margin allows for the rounding of terms that are improbable, and so far above the value.
FULL_CAUTION = 1.0
LESSER_CAUTIONS = (0.0, 2e-3)

Bound = TypeVar("Bound", LowerBound, UpperBound)


def lower_bound_of(game: StochasticGame, cells: Cells | None = None) -> LowerBound:
    """For a fixed agent, after nature's best response. `cells` are those that the game's options were made with."""
    agent = game.product.agent
    assert agent

    def bound(caution: float) -> LowerBound:
        covers = deepcopy(cells.covers) if cells else {}
        return LowerBound(agent, replace(value_certificate(game, LOWER, caution), steps=covers), game.value)

    return least_cautious(bound, [game])


def upper_bound_of(game: StochasticGame) -> UpperBound:
    """For a fixed nature, after the agent's best response or the evaluation of its policy."""
    nature = game.product.nature
    assert nature
    if game.never_ending_reward > 0 and not game.transient().all():  # some runs earn infinity
        return UpperBound(nature, ValueCertificate(), math.inf)

    def bound(caution: float) -> UpperBound:
        return UpperBound(nature, value_certificate(game, UPPER, caution), game.value)

    return least_cautious(bound, [game])


def least_cautious(bound: Callable[[float], Bound], games: Sequence[StochasticGame]) -> Bound:
    """The bound at full caution, unless that would swamp a small value: then the first lesser one that holds.

    Whether the large terms really leave that much rounding depends on the rows, and only the checker can tell.
    """
    if any(map(_value_is_small, games)):
        for caution in LESSER_CAUTIONS:
            with suppress(VerificationError, OutOfTimeError):
                found = bound(caution)
                _check(found, games[0])
                return found
    return bound(FULL_CAUTION)


def _value_is_small(game: StochasticGame) -> bool:
    """Whether the rounding of the largest terms could cost digits of the value."""
    if not math.isfinite(game.value):
        return False
    largest = max(game.largest_reward, np.abs(game.values[np.isfinite(game.values)]).max())
    error = 1e-14 / (1 - game.discount) if game.discount < 1 else MARGIN
    return bool(largest * min(error, MARGIN) > 1e-9 * game.start_magnitude)


def _check(found: LowerBound | UpperBound, game: StochasticGame) -> None:
    model, question = game.rules.model, game.rules.question
    if isinstance(found, LowerBound):
        checker.lower_bound(model, question, found.policy, found.certificate, False)
    else:
        checker.upper_bound(model, question, found.policy, found.certificate, False, game.product.agent)


def value_certificate(game: StochasticGame, side: int, caution: float = FULL_CAUTION) -> ValueCertificate:
    """The values of a best response, as a LOWER bound against nature or an UPPER bound against the agent."""
    if game.discounted and caution == FULL_CAUTION:
        return ValueCertificate(game.product.positions, game.values)
    return ValueCertificate(game.product.positions, _Margins(game, side, caution).values())


class _Margins:
    """Solves a game's values again, with a margin on each step."""

    def __init__(self, game: StochasticGame, side: int, caution: float) -> None:
        self.game = game
        self.side = side
        # A run that never ends is harmless to a bound on the side of the player who does not gain by stalling.
        harmless_stalling = game.stalling_favours == ("nature" if side == UPPER else "agent")
        self.range = (-math.inf, math.inf) if game.discounted else game.rules.model.objective.reward_range

        self.moving = np.isfinite(game.values) & (game.active | game.stalling_is_infinite)
        self.least_size = 1e-3 * max(game.scale, caution * np.abs(game.tables.options.reward).max())
        if game.start_magnitude == 0:
            self.least_size = max(LEAST_SIZE, 1e-3 * caution * game.largest_reward)
            if not caution and (harmless_stalling or game.discounted):  # then a true 0 is proved exactly
                self.moving &= game.values != 0
        self.margin = side * MARGIN * self._sizes(caution)
        self.classes = self._equal_values() if harmless_stalling and self._may_cycle_freely() else game.singletons

        agent = MAXIMISES if side == UPPER and not game.product.agent else FIXED
        nature = MINIMISES if side == LOWER else FIXED
        self.mode = game.mode(agent, nature)._replace(resolution=self.least_size / 10)

    def _sizes(self, caution: float) -> Array:
        """By position: (1 + links / 50) (max(|v(x)|, caution × max_y |v(y)|) + |r| + least size)."""
        game = self.game
        graph = game.graph
        size = np.where(np.isfinite(game.values), np.abs(game.values), 0.0)
        links = np.diff(graph.links_by_position())
        successor_size = best_by(np.maximum, np.repeat(game.singletons, links), size[graph.target], len(size))
        played_reward = np.abs(game.profile.reward) * (game.profile.weight > 0)
        reward = np.maximum.reduceat(played_reward, graph.by_position[:-1])
        return (1 + links / 50) * (np.maximum(size, caution * successor_size) + reward + self.least_size)

    def _may_cycle_freely(self) -> bool:
        """False if, against nature's policy, each act costs far more than its margin. Classes then only delay."""
        game = self.game
        is_free = game.profile.reward >= -FREE * np.abs(self.margin)[game.position]
        return self.side == LOWER or bool(is_free.any())

    def _equal_values(self) -> Array:
        """Number the runs of values that are equal but for rounding. A set that can be kept for free lies in one."""
        order = self.game.values.argsort()
        rising = np.maximum(self.game.values[order], LOST)
        is_step = np.diff(rising) > MARGIN * (np.abs(rising[1:]) + self.least_size)
        classes = np.empty(len(order), int)
        classes[order] = np.r_[0, is_step.cumsum()]
        return classes

    def values(self) -> Array:
        """Repairs may switch choices, and the game gets its own back afterwards."""
        game = self.game
        profile = game.profile
        game.profile = profile.copy()
        try:
            return self._repaired(self._solved(game.values, self.moving))
        finally:
            game.profile = profile

    def _solved(self, values: Array, where: Array) -> Array:
        """v = r + margin + γ P v  in some positions, under the present choices."""
        game = self.game
        solved = values.copy()
        chain = sweeps.induced_chain(game.graph, game.profile, where, solved, self.classes, self.margin, game.discount)
        chains.solve(chain, solved, game.never_ending_reward, self.mode.resolution, game.budget)
        return solved

    def _repaired(self, values: Array) -> Array:
        """Move values outwards until no choice, of all that tie, does better than half its margin."""
        game = self.game
        side = self.side
        low, high = self.range
        trivial = high if side == UPPER else low
        for repairs in range(1, MAX_REPAIRS + 1):
            outermost = side * best_by(np.maximum, self.classes, side * values, len(values))
            values = np.clip(outermost[self.classes], low, high)
            where = self.moving & np.isfinite(values) & (values != trivial)
            if not game.sweep(REPAIR, self.mode, where, values, self.margin, self.classes):
                break
            if repairs % 100 == 0 and repairs < MAX_REPAIRS / 2:  # sweeps only creep round a cycle that is seldom left
                game.sweep(CHOOSE, self.mode, where, values)
                if repairs == 500:  # the cycle is not free after all, so every step pays
                    self.classes = game.singletons
                solved = self._solved(values, where)
                values = np.where(side * solved > side * values, solved, values)
        return values
