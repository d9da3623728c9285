"""Nature's inner minimum, for one state at a time, compiled. `solvers.inner` is the same for arrays.

An act is a step with a slot for each of its outcomes. The caller lists the acts and the slots' costs in a `Scratch`,
calls `minimise`, and finds nature's choice there.
"""

from typing import NamedTuple

import numpy as np

from posg.arrays import Array
from solvers.compiling import inlined
from solvers.tables import Packed, record

LOST = -1e200  # stands for -inf in sums, where it may be multiplied by 0

# Given: the step, its first slot, the act's weight in the sum, and the factor of its rewards.
# Found: the option, counted within the step, its worth, and its expected reward without that factor.
ACT = record("step slot option", "weight pay worth reward")
ENTRY = record("order", "cost chance")  # of a row: the cost is given, and the chance is found


class Scratch(NamedTuple):
    acts: Array
    slots: Array
    branches: Array


def new_scratch(slots: int) -> Scratch:
    """For acts with up to this many slots in all."""
    return Scratch(np.zeros(slots, ACT), np.zeros(slots, ENTRY), np.zeros(slots, ENTRY))


@inlined
def fill(entries: Array, at: int, count: int, bounds: Array, first: int, total: float) -> float:
    """min Σ chance × cost over entries[at:], within bounds[first:] and with Σ chance = total: sort, then fill."""
    row, bounds = entries[at:], bounds[first:]
    worth, missing, loose, noise = 0.0, total, 0, 4e-16 * count * abs(total)
    for i in range(count):
        row[i].chance = bounds[i].low
        missing -= bounds[i].low
        if bounds[i].low < bounds[i].high:
            row[loose].order = i
            loose += 1
    gap = loose if missing > noise else 1
    while gap > 1:  # Shell's sort
        gap = 1 if gap < 8 else gap * 5 // 11
        for i in range(gap, loose):
            held, j = row[i].order, i
            while j >= gap and row[np.uint64(row[j - gap].order)].cost > row[np.uint64(held)].cost:
                row[j].order = row[j - gap].order
                j -= gap
            row[j].order = held
    for k in range(loose):
        if missing <= noise:  # a remainder of rounding must not open a way that is closed
            break
        own = bounds[row[k].order]
        row[row[k].order].chance = min(own.high, own.low + missing)
        missing -= own.high - own.low
    for i in range(count):
        worth += row[i].chance * row[i].cost
    return worth


@inlined
def take(packed: Packed, scratch: Scratch, number: int, k: int) -> float:
    """The worth of an act under its option k, with the interval rows at their worst."""
    act = scratch.acts[number]
    step = packed.steps[act.step]
    option, slots, rows = packed.options[step.option + k], scratch.slots, scratch.branches
    worth, reward, at = act.pay * option.fixed, option.fixed, act.slot
    if not option.branches:
        first, begin = np.uint64(option.outcome), np.uint64(at)  # unsigned indices spare the test for negative ones
        for o in range(np.uint64(step.outcomes)):
            slot = slots[begin + o]
            slot.chance = packed.outcomes[first + o].low
            worth += slot.chance * slot.cost
    else:
        for b in range(option.branches):
            branch = packed.branches[option.branch + b]
            if branch.outcomes == 1:
                slots[at].chance, sensed = branch.mass, branch.mass * slots[at].cost
            else:
                sensed = fill(slots, at, branch.outcomes, packed.outcomes, option.outcome + at - act.slot, branch.mass)
            rows[b].cost, at = act.pay * branch.reward + sensed, at + branch.outcomes
        worth, at = worth + fill(rows, 0, option.branches, packed.branches, option.branch, option.total), act.slot
        for b in range(option.branches):
            branch = packed.branches[option.branch + b]
            reward += rows[b].chance * branch.reward
            for o in range(branch.outcomes):
                slots[at + o].chance *= rows[b].chance
            at += branch.outcomes
    act.option, act.worth, act.reward = k, worth, reward
    return worth


@inlined
def minimise(packed: Packed, scratch: Scratch, count: int, together: bool, keep: bool) -> float:
    """The least Σ weight × worth over the first `count` acts. If `together`, one option must serve those of a group.

    Without `keep` only that sum is right, and what is left in `scratch` is not.
    """
    acts, steps, result = scratch.acts, packed.steps, 0.0
    for leader in range(count):
        group, options, leads = steps[acts[leader].step].group, steps[acts[leader].step].options, True
        for other in range(leader if together else 0):
            leads &= steps[acts[other].step].group != group
        if not leads:
            continue
        least, best = np.inf, 0
        for attempt in range(options + keep):  # the best option is taken once more, unless it was the last
            if attempt == options and best == options - 1:
                break
            k, total = attempt if attempt < options else best, 0.0
            for other in range(leader, count if together else leader + 1):
                if steps[acts[other].step].group == group:
                    worth = take(packed, scratch, other, k)
                    total += acts[other].weight * (worth if abs(worth) < 1e90 else LOST)
            if total < least:
                least, best = total, k
        result += least
    return result
