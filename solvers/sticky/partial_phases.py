"""A phase of the cutting planes under partial stickiness.

The static game gives first points and first upper bounds. The game on a long list of points gives controllers, whose
bounds over all of U give further points. Short lists race for the upper bound.
"""

import math
from contextlib import suppress

import numpy as np

from posg.certificate import Stuck
from posg.errors import TooLargeError
from posg.policy import AgentPolicy
from reductions.rules import Rules
from solvers.budget import Budget, OutOfTimeError
from solvers.method import Answers
from solvers.rounding import exact_point
from solvers.sticky.clustering import mergers
from solvers.sticky.partial_game import PointsSearch
from solvers.sticky.partial_response import FEW_COORDINATES, PartialResponse
from solvers.sticky.point_lists import PointLists
from solvers.sticky.short_lists import SIZES, ShortLists
from solvers.sticky.standings import PROGRESS, Standings
from solvers.sticky.static_phases import StaticPhases
from solvers.sticky.static_response import StaticResponse

# Shares of the time that is left in the phase, in turn. The rest goes to a second heat.
STATIC_SHARE = 0.2
HEAT_SHARE = 0.1
ROUNDS_SHARES = (0.4, 0.7)  # the least and the most, by the lower bound's part of the gap
SHORT_LISTS_SHARE = 1 / 8
LEAST_SECONDS = 1.0  # for the first static rounds, and for the rounds of any phase

# Of the time that is left for rounds. With few coordinates the cells soon suffice, and more rounds are worth more.
QUICK_PROOF_SHARE = 0.5
PROOF_SHARE = 0.7
BOUNDS_PER_PROOF = 4  # for which a controller is to be small enough
CHECK_SHARE = 0.45  # of all the time that is left: a bound that takes longer could not be checked
CONTROLLER_LOSS = 0.4  # of a round's accuracy, since nature can exploit more than a compression expects
LEAST_NODES = 250  # that a controller may have in any case
MAX_POINTS = 32
NEIGHBOURS = 8
STAR_POINTS = 12
STAR_SNAP = 5e-3


class PartialPhases:
    def __init__(self, rules: Rules, tracked: Stuck, standings: Standings) -> None:
        self._rules = rules
        self._tracked = tracked
        self._standings = standings
        self._static = StaticPhases(standings, proves=False)
        self._sees_all = rules.question.nature_sees == "all"  # else the game on points gives no upper bound
        self._lists: PointLists | None = None
        self._short_lists: ShortLists | None = None
        self._guide: PointsSearch | None = None  # the latest game on the long list
        self._estimate = math.inf  # of the value, from that game
        self._estimate_was_cut_short = False
        self._response: PartialResponse | None = None

    def phase(self, budget: Budget) -> Answers:
        standings = self._standings
        whole = standings.budget
        if self._lists is None or self._static_may_gain():
            self._static.rounds(budget.part(STATIC_SHARE) if self._lists else whole.part(0.1, LEAST_SECONDS))
            yield from standings.heat(budget.part(HEAT_SHARE))
        with suppress(TooLargeError):
            part_below = (self._estimate - standings.lower) / standings.gap if 0 < standings.gap < math.inf else 1.0
            share = float(np.clip(part_below, *ROUNDS_SHARES))
            yield from self._rounds(whole.part(seconds=max(share * budget.remaining, LEAST_SECONDS)))
            self._enter_short_lists(whole.part(0.2, seconds=SHORT_LISTS_SHARE * budget.time_limit))
        yield from standings.heat(budget.part())

    def _static_may_gain(self) -> bool:
        """Once nature is seen to gain much by choosing late, the static game has little more to give."""
        standings = self._standings
        may_gain = standings.race.upper - standings.static.reached
        return may_gain > max(2 * (standings.static.reached - self._estimate), standings.answered_gap / 4)

    def _rounds(self, budget: Budget) -> Answers:
        """Each solves the game on the points, bounds its controller on all of U, and adds points."""
        standings = self._standings
        lists = self._lists_with_star()
        idle = 0
        may_be_too_low = self._estimate_was_cut_short  # it rises with time, and an earlier phase had less
        while idle < 2 and standings.gap > standings.accuracy():
            below = self._estimate - standings.lower
            if below < (standings.upper - self._estimate) / 4 and not may_be_too_low:
                return  # the other end needs the time more
            may_be_too_low = False
            began = budget.spent
            lower_before = standings.lower
            accuracy = standings.accuracy(min(standings.gap, 2 * abs(below)) / 8)

            drawn = self._guide.drawn(MAX_POINTS // 2) if self._guide else []
            lists.include_neighbours(drawn, NEIGHBOURS)
            lists.trim(MAX_POINTS, first=drawn)
            self._guide = PointsSearch(self._rules, lists.factors(), standings.budget)
            sampling = standings.budget.part(seconds=budget.time_limit / 12)
            self._estimate = self._guide.estimate(accuracy / 2, sampling)
            self._estimate_was_cut_short = sampling.expired
            if self._sees_all and len(lists) <= max(SIZES):
                standings.race.enter(self._guide, self._guide.entrant())

            part = budget.part(QUICK_PROOF_SHARE if len(self._tracked) <= FEW_COORDINATES else PROOF_SHARE)
            nodes = self._response.nodes_within(part.remaining / BOUNDS_PER_PROOF) if self._response else math.inf
            agent = self._guide.controller(CONTROLLER_LOSS * accuracy, max(nodes, LEAST_NODES))
            if agent.nodes > 1.5 * BOUNDS_PER_PROOF * max(nodes, LEAST_NODES) and not self._rules.question.horizon:
                return  # there is no time for even one bound on it
            yield from self._prove(agent, lists, accuracy, part)
            idle = 0 if standings.lower > lower_before + PROGRESS * standings.gap else idle + 1
            if budget.remaining < (budget.spent - began) / 2:
                return

    def _lists_with_star(self) -> PointLists:
        """The long list, with points around the mean of nature's play so far."""
        static = self._standings.static
        uncertainty = self._rules.model.uncertainty
        self._lists = self._lists or PointLists(self._rules, static.solver.points)
        *_, [mean] = mergers(uncertainty, *(self._guide or static).lottery())
        self._lists.include_star(exact_point(uncertainty, mean, STAR_SNAP), STAR_POINTS)
        return self._lists

    def _prove(self, agent: AgentPolicy, lists: PointLists, accuracy: float, budget: Budget) -> Answers:
        standings = self._standings
        static = StaticResponse(standings.static.rules, agent, self._tracked, accuracy, standings.budget)
        static.explore(standings.static.solver.points, searches=1, samples=0)
        response = PartialResponse(self._rules, static, self._response)
        response.prove(min(self._estimate, static.upper), accuracy, budget, standings.budget.part(CHECK_SHARE))
        self._response = response
        if response.runs:
            lists.grow(response.runs, static, most=max(4, len(lists) // 3))
        yield from standings.offer(response.lower_bound())

    def _enter_short_lists(self, budget: Budget) -> None:
        standings = self._standings
        if not (self._sees_all and self._lists and self._guide):
            return
        self._short_lists = self._short_lists or ShortLists(self._rules, self._lists)
        with suppress(OutOfTimeError):
            self._short_lists.improve(self._guide, standings.accuracy(standings.gap / 12), budget)
        for search in self._short_lists.searches():
            if search not in standings.race:
                standings.race.enter(search, search.entrant())
