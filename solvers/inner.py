"""Nature's inner minimum, for many steps at once, in NumPy. `solvers.inner_compiled` is the same for loops."""

from typing import NamedTuple

import numpy as np

from posg.arrays import Array, argmin_by, members, order_within, pointers_of, spans, sum_by
from reductions.steps import Layout, Options


def filling(groups: Array, cost: Array, room: Array, missing: Array) -> tuple[Array, Array]:
    """Each of the sorted groups' entries, cheapest first, and what is still `missing` when the turn of each comes."""
    order = order_within(groups, cost)
    before = room[order].cumsum() - room[order]
    return order, missing[groups] - before + before[pointers_of(groups, len(missing))[groups]]


def cheapest(groups: Array, cost: Array, low: Array, high: Array, total: Array) -> Array:
    """The p in [low, high] with Σ p = total in each of the sorted groups that minimises Σ p cost: sort, then fill."""
    room = high - low
    if not room.any():
        return low
    order, left = filling(groups, cost, room, total - sum_by(groups, low, len(total)))
    extra = np.empty(len(cost))
    extra[order] = np.clip(left, 0, room[order])
    return low + extra


class Minimum(NamedTuple):
    worths: Array  # by decision and option
    best: Array  # by decision: its place among those
    worth: Array  # by trial, without the act's chance
    taken: Array  # by trial
    moved: Array  # by branch of a trial
    read: Array  # by outcome of a trial


class Inner:
    """Nature's choice in many steps at once, as `reductions.steps` defines it.

    An act is a step with a slot for each of its outcomes. One option must serve all acts of a decision. A trial is an
    act under one option.
    """

    def __init__(self, layout: Layout, options: Options, step: Array, first: Array, decision: Array) -> None:
        """`first` has an act of each decision."""
        self.options, self.decision = options, decision
        self.act, self.option = members(options.by_step, step)
        own, outcomes = step[self.act], layout.by_branch[layout.by_step]
        self.number = self.option - options.by_step[own]  # within the step
        self.owner, self.branch = members(layout.by_step, own)
        self.holder, self.outcome = members(layout.by_branch, self.branch)
        self.trial = self.owner[self.holder]
        self.slots, place = np.r_[0, np.diff(outcomes)[step].cumsum()], self.outcome - outcomes[own][self.trial]
        self.slot = self.slots[self.act[self.trial]] + place
        b = options.first_branch[self.option[self.owner]] + self.branch - layout.by_step[own[self.owner]]
        o = options.first_outcome[self.option[self.trial]] + place
        self.mass, self.reward = options.mass[b], options.reward[b]
        self.sensors = options.outcome_low[o], options.outcome_high[o], self.mass
        self.rows = options.branch_low[b], options.branch_high[b], options.total[self.option]
        widths = np.diff(options.by_step)[step[first]]
        self.column = (widths.cumsum() - widths)[decision[self.act]] + self.number
        self.chooser, self.decisions = spans(widths, widths)[0], len(first)

    def minimise(self, after: Array, chance: Array, allowed: Array | None = None) -> Minimum:
        """`after` is the value that follows each slot, and `chance` that of each act."""
        later = after[self.slot]
        read = cheapest(self.holder, later, *self.sensors)
        cost = self.reward + sum_by(self.holder, read * later, len(self.reward))
        moved = cheapest(self.owner, cost, *self.rows)
        worth = self.options.fixed[self.option] + sum_by(self.owner, moved * cost, len(self.act))
        worths = sum_by(self.column, chance[self.act] * worth, len(self.chooser))
        best = argmin_by(self.chooser, worths if allowed is None else np.where(allowed, worths, np.inf), self.decisions)
        return Minimum(worths, best, worth, self.column == best[self.decision[self.act]], moved, read)

    def chances(self, found: Minimum) -> Array:
        """By slot, under the options taken."""
        return (found.moved[self.holder] * found.read)[found.taken[self.trial]]
