"""A controller's worst case where variables stick one after another, against a nature that sees state and node.

The bound is the checker's own (`posg.checker.affine`), with a cover for each set of stuck variables. Sampled runs
show which cells nature picks against that bound. Those are cut, and the bound is computed again.
"""

import heapq
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np

from posg.certificate import LowerBound, Stuck
from posg.checker.game import Setting
from posg.checker.infinite.gains import StationaryGame
from reductions.rules import Rules
from solvers.budget import Budget, OutOfTimeError
from solvers.sticky.cells import Cell, whole
from solvers.sticky.static_response import StaticResponse
from solvers.sticky.tracing import Runs, TracedRecursion

GROWTH = 0.5  # the number of cells grows by this share in a round
OVERHEAD = 100  # nodes, which cost as much as the work that does not depend on them
FEW_COORDINATES = 2
LEAST_CUTS = 8
SMALL_LOSS = 0.003  # of the greatest, below which a cell is not worth a cut
HALF_LOSS = 0.3  # the share of a cell's loss that each half is thought to keep


class PartialResponse:
    """`static` is the same controller's response under full stickiness, which bounds this one from above.

    Attributes:
        lower: The best bound so far, as a reward.
        runs: Those against the latest bound.
    """

    def __init__(self, rules: Rules, static: StaticResponse, earlier: "PartialResponse | None" = None) -> None:
        """It takes over the cells of the `earlier` response, which was to a similar controller."""
        self.rules = rules
        self.static = static
        self.lower = -np.inf
        self.runs: Runs | None = None
        self._seconds_per_cell = 0.0
        self._certificate = static.uncut
        game = StationaryGame(Setting(rules.model, rules.question), [static.agent])
        self._recursion = TracedRecursion(game, static.agent, static.uncut)
        self._chart = self._recursion.chart
        self._roots: dict[Stuck, Cell] = {}
        for stuck in {stuck for groups in self._recursion.active() for stuck in groups if stuck}:
            known = earlier._roots.get(stuck) if earlier else None
            self._roots[stuck] = known or whole(self._chart, stuck, np.zeros(len(self._axes(stuck))))
            if not known:  # the leans of a similar controller will do
                static.lean(self._axes(stuck), list(self._roots[stuck].leaves()))

    @property
    def cells(self) -> int:
        return sum(1 for root in self._roots.values() for _ in root.leaves())

    def nodes_within(self, seconds: float) -> float:
        """About the size of a controller for which one bound on these cells takes that long."""
        own_seconds = self._seconds_per_cell * self.cells + 1e-9
        return seconds / own_seconds * (self.static.agent.nodes + OVERHEAD) - OVERHEAD

    def prove(self, target: float, accuracy: float, budget: Budget, at_most: Budget) -> None:
        """Cut until the bound is within `accuracy` of the target, or stops rising, or `budget` has no time for a round.

        The first round may take longer, up to `at_most`.
        """
        self._recursion.tick = at_most.check
        # With more coordinates, a round of cuts gains less, and its gain is less steady.
        has_few = len(self._chart.coordinates) <= FEW_COORDINATES
        least_share = 1 / 5 if has_few else 1 / 40
        patience = 3 if has_few else 5
        history: list[float] = []
        with suppress(OutOfTimeError):
            while True:
                began = budget.spent
                self.evaluate(temperature=min(target - self.lower, 10 * accuracy) / 10)
                if not history:
                    self._seconds_per_cell = (budget.spent - began) / max(self.cells, 1)
                history.append(self.lower)
                least_gain = (target - self.lower) * least_share
                is_still = len(history) > patience and history[-1] - history[-4] < max(accuracy / 4, least_gain)
                # Cuts that there is no time to evaluate still serve the next controller.
                if target - self.lower <= accuracy or is_still or not self.refine():
                    return
                last_round = budget.spent - began
                if budget.remaining < GROWTH * last_round or at_most.remaining < (1 + GROWTH) * last_round:
                    return

    def evaluate(self, temperature: float) -> None:
        """Compute the bound on the present cells."""
        covers = {stuck: root.as_cover() for stuck, root in self._roots.items()}
        self._recursion.use(covers)
        self._recursion.temperature = max(temperature, 0.0)
        lower = float(self._recursion.from_nothing().least.min(axis=0).sum() + float(self.rules.arrived))
        if lower > self.lower:
            self.lower = lower
            self._certificate = replace(self._certificate, covers=covers)
        self.runs = self._recursion.trace(self.static.curvature)

    def refine(self) -> bool:
        """Cut the cells where the latest bound seems to lose most. False if there are none."""
        assert self.runs
        tie_break = count()
        queue = [
            (-loss, next(tie_break), stuck, leaf)
            for stuck, losses in self.runs.losses.items()
            for loss, leaf in zip(losses.tolist(), self._roots[stuck].leaves())
            if loss > 0
        ]
        heapq.heapify(queue)
        worthwhile = SMALL_LOSS * queue[0][0] if queue else 0.0
        fresh: dict[Stuck, list[Cell]] = defaultdict(list)
        for _ in range(max(LEAST_CUTS, int(GROWTH * self.cells))):
            if not queue or queue[0][0] > worthwhile:
                break
            priority, _, stuck, leaf = heapq.heappop(queue)
            variable = self.static.variable_to_cut(self._axes(stuck), leaf)
            for half in leaf.split(self._chart, variable) if variable is not None else ():
                fresh[stuck].append(half)
                heapq.heappush(queue, (HALF_LOSS * priority, next(tie_break), stuck, half))
        for stuck, cells in fresh.items():
            self.static.lean(self._axes(stuck), [cell for cell in cells if not cell.cut])
        return bool(fresh)

    def lower_bound(self) -> LowerBound:
        return LowerBound(self.static.agent, self._certificate, self.lower)

    def _axes(self, stuck: Stuck) -> list[int]:
        return sorted(stuck & self._chart.coordinates)
