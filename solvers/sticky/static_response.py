"""A controller's worst case under full stickiness, by branch and bound over U.

The bounds are the checker's own (`posg.checker.affine`). This module chooses where to cut, and finds the worst points.
Under agent first nature has a choice of point for each first action, and the worst case is the sum over the choices.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from posg.arrays import Array
from posg.certificate import LowerBound, Stuck
from posg.checker.affine.blocks import has_outline
from posg.checker.affine.lower import Recursion
from posg.checker.affine.regions import Cells
from posg.checker.game import Setting
from posg.checker.infinite.gains import StationaryGame
from posg.geometry import snap
from posg.numbers import Q
from posg.policy import AgentPolicy
from posg.sets import Ball
from posg.uncertainty import Box
from reductions.rules import Rules
from solvers.budget import Budget, OutOfTimeError
from solvers.sticky.cell_points import centres_of, complete
from solvers.sticky.cells import Cell, whole, widths
from solvers.sticky.coordinates import uncut_certificate
from solvers.sticky.descent import Descent, Minimum
from solvers.sticky.evaluation import ModelEvaluator

SAMPLES = 24  # of U, from which local searches start
PROBE = 0.02  # the share of each range on which the curvature is measured
NARROWEST = 1e-9  # the share of a range below which it is not cut
LEAST_BATCH = 6
AHEAD = 6  # times as many cells may come of cutting them without a bound
HOPE = 0.6  # the share of the modelled loss that a forecast counts on
MAX_CELLS = 50_000


class StaticResponse:
    """`lower` and `upper` are rewards. `explore` comes first, and then `prove`.

    Attributes:
        minima: The lowest points that local searches have found, the lowest first.
        uncut: The certificate without its covers.
    """

    def __init__(self, rules: Rules, agent: AgentPolicy, tracked: Stuck, accuracy: float, budget: Budget) -> None:
        self.rules = rules
        self.agent = agent
        self.accuracy = accuracy
        self.budget = budget
        self.uncut = uncut_certificate(rules, tracked, accuracy)
        game = StationaryGame(Setting(rules.model, replace(rules.question, stickiness="full")), [agent])
        self._recursion = Recursion(game, agent, self.uncut, budget.check)
        self.chart = self._recursion.chart
        self.axes = sorted(self.chart.coordinates)
        self._evaluate = ModelEvaluator(self._recursion.graph, budget)
        self.descent = Descent(rules.model.uncertainty, self._evaluate)
        self.minima: list[Minimum] = []
        self._root: Cell | None = None
        self._leaves: list[Cell] = []
        self._least = np.full((1, self._recursion.graph.start.shape[0]), -np.inf)  # [leaf, choice]
        self._widest = widths(self.chart, self.axes, {})

    @property
    def lower(self) -> float:
        return float(self._least.min(axis=0).sum() + float(self.rules.arrived))

    @property
    def upper(self) -> float:
        return sum(minimum.value for minimum in self.worst()) + float(self.rules.arrived)

    def worst(self) -> list[Minimum]:
        """The lowest for each choice of nature."""
        lowest = {minimum.choice: minimum for minimum in reversed(self.minima)}
        return [lowest[choice] for choice in sorted(lowest)]

    @property
    def decisions(self) -> int:
        """What a bound costs is in proportion to these."""
        return sum(len(layer.group_of) for layer in self._recursion.graph.layers)

    @property
    def first_actions(self) -> Array:
        """Under agent first, by choice of nature."""
        return self._recursion.graph.first_actions

    def with_accuracy(self, accuracy: float) -> "StaticResponse":
        """The response to the same controller, with these minima and no cells."""
        response = StaticResponse(self.rules, self.agent, self.chart.tracked, accuracy, self.budget)
        response.minima = self.minima
        return response

    def explore(self, points: Sequence[Sequence[Q]] | Array, searches: int, samples: int = SAMPLES) -> None:
        """Search downhill from the lowest of these points and of some that are drawn from U."""
        known = np.array(points, dtype=float)
        drawn = self.descent.spread_over(known[0], samples, np.random.default_rng(self.agent.nodes))
        found = self.descent.minima(np.r_[known, drawn], searches, self.accuracy / 20)
        self.minima = sorted([*self.minima, *found], key=lambda minimum: minimum.value)

    def prove(self, allowed_gap: float, budget: Budget) -> None:
        """Improve the lower bound until it is within that of the upper one, or the time is up."""
        self._recursion.tick = budget.check
        with suppress(OutOfTimeError):
            while self.improve(allowed_gap):
                budget.check()

    def improve(self, allowed_gap: float) -> bool:
        """Cut the cells that are furthest below the worst points. False if that is not needed, or not possible."""
        if self._root is None:
            root = whole(self.chart, self.chart.tracked, np.zeros(len(self.axes)))
            self._take(list(root.leaves()), [], allowed_gap)
            self._root = root
            return True
        lowest = np.array([minimum.value for minimum in self.worst()])
        if not self.upper - self.lower > allowed_gap or len(self._leaves) > MAX_CELLS:
            return False
        shortfall = (lowest - self._least).max(axis=1)
        order = np.argsort(-shortfall, kind="stable")[: max(LEAST_BATCH, len(shortfall) // 4)]
        chosen = [self._leaves[number] for number in order[shortfall[order] > allowed_gap / len(lowest)].tolist()]
        cuts = [(leaf, variable) for leaf in chosen if (variable := self.variable_to_cut(self.axes, leaf)) is not None]
        # The cuts are made on copies, so that the cover stays whole if the time runs out.
        copies = [replace(leaf) for leaf, _ in cuts]
        fresh = [half for copy, (_, variable) in zip(copies, cuts) for half in copy.split(self.chart, variable)]
        if fresh:
            self._take(fresh, [(leaf, copy) for (leaf, _), copy in zip(cuts, copies)], allowed_gap)
        return bool(fresh)

    def lower_bound(self) -> LowerBound:
        assert self._root
        needed = self._least.min(axis=0)
        cover = self._root.as_cover(lambda cell: cell.least is not None and bool((cell.least >= needed).all()))
        return LowerBound(self.agent, replace(self.uncut, covers={self.chart.tracked: cover}), self.lower)

    @cached_property
    def curvature(self) -> dict[int, float]:
        """By axis, σ such that a cell with the widths w loses about (Σ σ_i w_i)², as near the worst point."""
        point = self.worst()[0].point
        width = PROBE * self._widest
        box = {variable: (Q(x), Q(x)) for variable, x in enumerate(point.tolist()) if variable in self.axes}
        box = {axis: (box[axis][0], box[axis][0] + Q(w)) for axis, w in zip(self.axes, width.tolist())}
        scenario = next(whole(self.chart, self.chart.tracked, width).leaves()).box
        fixed = {variable: scenario[variable] for variable in self.chart.tracked - self.chart.coordinates}
        points = {axis: (low, low) for axis, (low, _) in box.items()}
        probes = Cells(self.chart, self.axes, [fixed | points, fixed | box], np.ones((2, len(width))), whole_boxes=True)
        true_slopes, bounded_slopes = self._recursion.static(probes).forms[:, 1:].sum(axis=2)
        loss = np.nan_to_num(np.abs(true_slopes - bounded_slopes) * width, nan=1.0, posinf=1.0)
        loss += 1e-3 * loss.max(initial=0.0) + 1e-100  # what is flat here need not be so elsewhere
        return dict(zip(self.axes, (loss / np.sqrt(loss.sum()) / np.maximum(width, 1e-300)).tolist()))

    def variable_to_cut(self, axes: Sequence[int], cell: Cell) -> int | None:
        width = widths(self.chart, axes, cell.box)
        is_wide = width > NARROWEST * widths(self.chart, axes, {})
        load = np.array([self.curvature[axis] for axis in axes]) * width * is_wide
        return axes[int(load.argmax())] if load.any() else None

    def lean(self, axes: Sequence[int], cells: Sequence[Cell]) -> Array:
        """Lean each cell by the gradient at its centre. The variables that it leaves open are as in the worst point.

        Returns a hopeful forecast of how far each cell's bound will fall below the worst points.
        """
        centres = np.array([self._centre(axes, cell.box) for cell in cells])
        values, gradients = self._evaluate(centres)
        lowest = np.array([minimum.value for minimum in self.worst()])
        curvature = np.array([self.curvature[axis] for axis in axes])
        shortfalls = []
        for cell, value, gradient in zip(cells, values, gradients):
            width = widths(self.chart, axes, cell.box)
            rise = gradient[:, list(axes)] * width
            room = np.nan_to_num(value - lowest) - np.abs(rise).sum(axis=1) / 2
            cell.lean = rise[room.argmin()].astype(np.float32).astype(float)
            shortfalls.append(_forecast_loss(np.abs(cell.lean), curvature * width) - room.min())
        if (values < lowest - self.accuracy / 20).any():
            self.explore(centres[np.unique(values.argmin(axis=0))], searches=1, samples=0)
        return np.array(shortfalls)

    def _centre(self, axes: Sequence[int], box: Box) -> Array:
        point = self.worst()[0].point.copy()
        for variable in self.chart.tracked.difference(self.chart.coordinates).intersection(box):
            point[variable] = box[variable][0]
        cell = Cells(self.chart, axes, [box], np.zeros((1, len(axes))))
        point[list(axes)] = centres_of(cell)[0]
        complete(self.chart, point)
        uncertainty = self.chart.uncertainty
        for number in uncertainty.blocks_of(axes):
            block = uncertainty.blocks[number]
            if len(block.variables) > 2 and (isinstance(block, Ball) or not has_outline(block)):  # it may lie outside
                point[list(block.variables)] = snap(uncertainty, number, point[list(block.variables)].tolist(), {})
        return point

    def _cut_ahead(self, cells: list[Cell], allowed_gap: float) -> list[Cell]:
        """A bound costs many times what a gradient does, so cells that will surely fall short are cut without one."""
        most = AHEAD * (len(cells) + LEAST_BATCH)
        done: list[Cell] = []
        while cells:
            shortfalls = self.lean(self.axes, cells)
            has_room = len(done) + 2 * len(cells) <= most
            halves: list[Cell] = []
            for cell, shortfall in zip(cells, shortfalls):
                variable = self.variable_to_cut(self.axes, cell) if has_room and shortfall > allowed_gap else None
                if variable is None:
                    done.append(cell)
                else:
                    halves += cell.split(self.chart, variable)
            cells = halves
        return done

    def _take(self, fresh: list[Cell], cut: list[tuple[Cell, Cell]], allowed_gap: float) -> None:
        """Bound the fresh cells, and then put each cut copy in the place of its leaf."""
        fresh = self._cut_ahead(fresh, allowed_gap)
        cells = Cells(self.chart, self.axes, [cell.box for cell in fresh], np.array([cell.lean for cell in fresh]))
        for cell, least in zip(fresh, self._recursion.static(cells).least):
            cell.least = least
        for leaf, copy in cut:
            leaf.cut = copy.cut
            leaf.halves = copy.halves
        self._leaves = [leaf for leaf in self._leaves if not leaf.cut] + fresh
        self._least = np.array([leaf.least for leaf in self._leaves])


def _forecast_loss(rise: Array, load: Array) -> float:
    """Two axes lose load_i load_j together, and share that by their rises. An axis costs what its rise cannot bear."""
    share = (rise[:, None] + 1e-300) / (rise[:, None] + rise + 2e-300)
    loss = HOPE * load * (2 * share @ load)
    return float(np.maximum(loss - rise, 0.0).sum())
