"""Nature's options in every step, for NumPy and as records for compiled code."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from posg.arrays import Array, members, spans, sum_by
from reductions.rules import Rules
from reductions.steps import Options, Spot, Steps


def record(whole: str, real: str = "") -> np.dtype:
    return np.dtype([(name, np.int64) for name in whole.split()] + [(name, np.float64) for name in real.split()])


def table(dtype: np.dtype, count: int, **columns: Array | float) -> Array:
    rows = np.zeros(count, dtype)
    for name, column in columns.items():
        rows[name] = column
    return rows


STEP = record("option options outcomes group action")  # its first option, and how many of both there are
OPTION = record("branch branches outcome", "fixed total")
BRANCH = record("outcomes", "low high reward mass")
OUTCOME = record("", "low high")


class Packed(NamedTuple):
    """`Layout` and `Options` in few arrays, which compiled code passes on much faster.

    An option without intervals has no branches: `fixed` is its whole reward, and `low` the chance of each outcome.
    """

    steps: Array
    options: Array
    branches: Array
    outcomes: Array

    def pinned(self, reward: Array, chance: Array) -> "Packed":
        """One option for each step, with these rewards by step and probabilities by outcome."""
        steps, widths = self.steps.copy(), self.steps["outcomes"]
        steps["option"], steps["options"] = np.arange(len(steps)), 1
        options = table(OPTION, len(steps), outcome=widths.cumsum() - widths, fixed=reward)
        return Packed(steps, options, self.branches[:0], table(OUTCOME, len(chance), low=chance))

    def in_units(self, unit: float) -> "Packed":
        options, branches = self.options.copy(), self.branches.copy()
        options["fixed"] /= unit
        branches["reward"] /= unit
        return self._replace(options=options, branches=branches)


@dataclass(frozen=True, eq=False)
class Tables:
    steps: Steps
    options: Options
    spots: list[list[Spot]]

    @cached_property
    def _step(self) -> Array:
        """By option."""
        return np.repeat(np.arange(len(self.steps.keys)), np.diff(self.options.by_step))

    @cached_property
    def _loose(self) -> Array:
        """By option: whether it has an interval that is more than a point."""
        layout, options, found = self.steps.layout, self.options, np.zeros(len(self._step), bool)
        for first, pointers, wide in (
            (options.first_branch, layout.by_step, options.branch_low < options.branch_high),
            (options.first_outcome, self.steps.outcomes, options.outcome_low < options.outcome_high),
        ):
            if wide.any():
                before = np.r_[0, wide.cumsum()]
                found |= before[first + np.diff(pointers)[self._step]] > before[first]
        return found

    @cached_property
    def free(self) -> Array:
        """By step: whether nature has a choice."""
        return (np.diff(self.options.by_step) > 1) | self._loose[self.options.by_step[:-1]]

    @cached_property
    def packed(self) -> Packed:
        layout, options, step, loose = self.steps.layout, self.options, self._step, self._loose
        widths = np.diff(self.steps.outcomes)
        steps = table(STEP, len(widths), option=options.by_step[:-1], options=np.diff(options.by_step), outcomes=widths)
        steps["group"], steps["action"] = layout.group, layout.action
        option, branch = members(layout.by_step, step)
        sizes, kept = np.diff(layout.by_branch)[branch], loose[option]
        counts, widths = np.diff(layout.by_step)[step] * loose, widths[step]
        listed = table(OPTION, len(step), branch=counts.cumsum() - counts, branches=counts, total=options.total)
        listed["outcome"] = widths.cumsum() - widths
        listed["fixed"] = options.fixed + sum_by(option, options.branch_low * options.reward * ~kept, len(step))
        branches = table(BRANCH, int(counts.sum()), outcomes=sizes[kept], mass=options.mass[kept])
        branches["low"], branches["high"] = options.branch_low[kept], options.branch_high[kept]
        branches["reward"] = options.reward[kept]
        read, moved = spans(options.first_outcome, widths)[1], np.repeat(np.where(kept, 1, options.branch_low), sizes)
        outcomes = table(OUTCOME, len(read), low=moved * options.outcome_low[read], high=options.outcome_high[read])
        return Packed(steps, listed, branches, outcomes)


@lru_cache(maxsize=1)
def tabulate(rules: Rules) -> Tables:
    """For the steps that can be reached within the horizon."""
    steps = Steps(rules)
    return Tables(steps, *steps.options())
