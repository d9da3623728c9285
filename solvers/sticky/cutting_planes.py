"""The method `point-sets`: bounds where variables stick, with a horizon or a discount.

Nature is kept to a growing list of points, which gives controllers and upper bounds. The controllers' worst cases over
all of U give the lower bounds, and new points. The work goes in phases of growing length, and each ends with answers.
"""

import math
from contextlib import suppress
from dataclasses import replace

from posg.certificate import LowerBound
from posg.errors import TooLargeError
from reductions.rules import Rules
from solvers.budget import Budget, OutOfTimeError
from solvers.method import Answers
from solvers.sticky.coordinates import tracked_variables
from solvers.sticky.first_points import mean_response
from solvers.sticky.partial_phases import PartialPhases
from solvers.sticky.standings import PROGRESS, Standings
from solvers.sticky.static_game import StaticGame
from solvers.sticky.static_phases import StaticPhases

FIRST_PHASE = 1.0  # seconds
LONGER = 3.0  # from one phase to the next
IDLE_PHASES = 2  # that gain nothing and end early, after which the method gives up


def point_sets(rules: Rules, budget: Budget, cautious: LowerBound | None = None) -> Answers:
    """`cautious` is a first controller, if one is known.

    Where nothing sticks, or too many variables do, only upper bounds come of this.
    """
    try:
        tracked = tracked_variables(rules)
    except TooLargeError:
        tracked = frozenset()
    static_rules = type(rules)(rules.model, replace(rules.question, stickiness="full"))
    point = mean_response(rules, cautious.policy, budget) if cautious else rules.base
    static = StaticGame(static_rules, tracked, [point], budget)
    standings = Standings(static, cautious.estimate if cautious else -math.inf, budget)
    is_partial = tracked and rules.question.stickiness != "full"
    phases = PartialPhases(rules, tracked, standings) if is_partial else StaticPhases(standings, proves=bool(tracked))

    seconds = FIRST_PHASE
    idle = 0
    while idle < IDLE_PHASES and not budget.expired:
        is_last = budget.remaining < (1 + 0.7 * LONGER) * seconds  # the next would be cut too short
        phase = budget.part(0.97) if is_last else budget.part(seconds=seconds)
        gap_before = standings.answered_gap
        with suppress(OutOfTimeError):
            yield from phases.phase(phase)
        has_gained = standings.answered_gap < (1 - PROGRESS) * gap_before
        idle = 0 if has_gained or phase.nearly_over else idle + 1
        if not tracked and standings.race.upper - static.reached <= standings.answered_gap / 100:
            return  # the rest of the gap is not the static game's
        if is_last and budget.remaining < 0.3 * phase.spent:
            yield from standings.heat(budget.part(0.9), accuracy=0.0)
            return
        seconds = LONGER * max(seconds, phase.spent)
