"""The game under full stickiness, by cutting planes: solve it on a few points, and add the worst against that answer.

Nature can keep to one model under any stickiness, so each lottery over the points bounds every semantics from above.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from posg.arrays import Array
from posg.certificate import Stuck
from reductions.rules import Rules
from solvers.budget import Budget
from solvers.rounding import exact_point
from solvers.sticky.clustering import mergers
from solvers.sticky.coordinates import Point
from solvers.sticky.scenarios import ScenarioSolver
from solvers.sticky.static_response import StaticResponse

SEARCHES = 4  # downhill, for each first choice of nature
NEW_POINTS = 3  # likewise, in one round
IDLE_ROUNDS = 3  # in which nature does not draw a point, after which it is dropped
SAME_POINT = 0.03  # as a share of each range, for two minima of one controller
MAX_POINTS = 40
SMALL_SIZES = (1, 2, 3, 4, 6)  # of the lotteries that `small_lotteries` makes
SNAP = 1e-4


class StaticGame:
    """`responses` are those to the controllers so far, but for any that another beats with no more decisions."""

    def __init__(self, rules: Rules, tracked: Stuck, points: Sequence[Point], budget: Budget) -> None:
        self.rules = rules
        self.budget = budget
        self.solver = ScenarioSolver(rules, points, budget)
        self.responses: list[StaticResponse] = []
        self._tracked = tracked
        self._last_drawn: dict[Point, int] = dict.fromkeys(self.solver.points, 0)
        self._round = 0
        self._looseness = 1.0  # what a controller may lose against the search's bound, as a multiple of its gap
        self._next_points: list[Point] | None = None

    @property
    def upper(self) -> float:
        return self.solver.search.interval()[1]

    @property
    def reached(self) -> float:
        """What the best controller earns, as far as local searches can tell."""
        return max((response.upper for response in self.responses), default=-math.inf)

    def advance(self, gap: float, seconds: float, max_decisions: float) -> None:
        """One round. Its search aims for this gap on the points, and its controller for at most so many decisions."""
        if self._next_points:
            self.solver = self.solver.with_points(self._next_points, self.budget)
            self._next_points = None
        search = self.solver.search
        part = self.budget.part(seconds=seconds)
        while not (part.expired or search.is_exhausted) and np.ptp(search.interval()) > gap:
            search.advance(part)
        agent, earned = self.solver.controller(loss=self._looseness * gap)
        response = StaticResponse(self.rules, agent, self._tracked, gap, self.budget)
        response.explore(self.solver.points, SEARCHES)
        is_too_large = response.decisions > max_decisions
        self._looseness = 2 * self._looseness if is_too_large else max(self._looseness / 1.3, 1.0)
        self.offer(response)
        self._round += 1
        self._next_points = self._points_after(response, earned, gap)

    def offer(self, response: StaticResponse) -> None:
        if not any(own.upper >= response.upper and own.decisions <= response.decisions for own in self.responses):
            kept = [own for own in self.responses if own.upper > response.upper or own.decisions < response.decisions]
            self.responses = [*kept, response]

    def learn(self, proved: StaticResponse) -> None:
        """A proof can come upon lower points than the local searches did."""
        for response in self.responses:
            if response.agent is proved.agent:
                response.minima = proved.minima

    def lottery(self) -> tuple[Array, Array]:
        """The points as [point, variable], and nature's weight on each, over all first actions."""
        return np.array(self.solver.points, dtype=float), self.solver.search.mixture.priors.sum(axis=0)

    def small_lotteries(self) -> Iterator[list[Point]]:
        """Ever shorter lists that stand for nature's lottery, down to a single point."""
        uncertainty = self.rules.model.uncertainty
        for points in mergers(uncertainty, *self.lottery()):
            if len(points) in SMALL_SIZES:
                yield [exact_point(uncertainty, point, SNAP) for point in points]

    def _points_after(self, response: StaticResponse, earned: float, gap: float) -> list[Point] | None:
        """None if the present ones will do for now."""
        for point, weight in zip(self.solver.points, self.solver.weights()):
            if weight > 0:
                self._last_drawn[point] = self._round
        exploited = earned - response.upper
        if exploited <= gap / 4:
            return None
        fresh: list[Point] = []
        for worst in response.worst():
            own = [minimum for minimum in response.minima if minimum.choice == worst.choice]
            points = np.array([minimum.point for minimum in own])
            values = np.array([minimum.value for minimum in own])
            apart = response.descent.apart(points, values, SAME_POINT)
            harmful = [number for number in apart if values[number] < worst.value + exploited]
            fresh += [exact_point(self.rules.model.uncertainty, points[k], SNAP) for k in harmful[:NEW_POINTS]]
        # A point that comes back was dropped too soon, and now stays for longer.
        for new in fresh:
            self._last_drawn[new] = self._round + 4 * IDLE_ROUNDS * (new in self._last_drawn)
        kept = [point for point in self.solver.points if self._round - self._last_drawn[point] < IDLE_ROUNDS]
        kept.sort(key=lambda point: -self._last_drawn[point])
        return list(dict.fromkeys([*kept[:MAX_POINTS], *fresh]))
