"""A choice of nature for each step, whatever the agent's node. The first axis counts such replies."""

from typing import NamedTuple

import numpy as np

from posg.arrays import Array
from solvers.compiling import outer
from solvers.inner_compiled import Scratch, minimise, new_scratch
from solvers.tables import Packed, Tables


class Reply(NamedTuple):
    option: Array
    reward: Array
    chance: Array  # by outcome

    def take(self, rows: Array) -> "Reply":
        return Reply(*(part[rows] for part in self))


def unanswered(tables: Tables, count: int) -> Reply:
    shape, outcomes = (count, len(tables.steps.keys)), len(tables.steps.layout.reading)
    return Reply(np.zeros(shape, int), np.full(shape, np.inf), np.zeros((count, outcomes)))


def worsen(tables: Tables, reply: Reply, after: Array) -> Array:
    """Make each choice the worst, given the value `after` each outcome. Returns which replies changed."""
    packed, changed = tables.packed, np.zeros(len(after), bool)
    widths = packed.steps["outcomes"]
    present = reply.reward + np.add.reduceat(reply.chance * after, widths.cumsum() - widths, axis=1)
    _worsen(packed, new_scratch(widths.max()), np.ascontiguousarray(after), reply, present, changed)
    return changed


@outer
def _worsen(packed: Packed, scratch: Scratch, after: Array, reply: Reply, present: Array, changed: Array) -> None:
    act, slots = scratch.acts[0], scratch.slots
    act.weight = act.pay = 1.0
    for i in range(len(after)):
        begin = 0
        for step in range(len(packed.steps)):
            act.step, width = step, packed.steps[step].outcomes
            for o in range(width):
                slots[o].cost = after[i, begin + o]
            worth = minimise(packed, scratch, 1, False, True)
            if worth + 1e-13 * (1 + abs(worth)) < present[i, step]:
                changed[i], reply.option[i, step], reply.reward[i, step] = True, act.option, act.reward
                for o in range(width):
                    reply.chance[i, begin + o] = slots[o].chance
            begin += width
