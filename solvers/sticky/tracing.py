"""Sampled runs in which nature plays against the affine bounds. They show where those are decided."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from posg.arrays import Array, argmin_by, distinct, members, sum_by
from posg.certificate import LeaningCover, Stuck
from posg.checker.affine.backup import Backup
from posg.checker.affine.decisions import Group
from posg.checker.affine.lower import NOTHING, Recursion
from posg.checker.affine.regions import Cells
from solvers.sticky.cell_points import lowest_points

RUNS = 1_500
CHOICES = 3_000  # that are drawn for one layer and set of stuck variables, if its decisions and cells are fewer
MAX_DRAWS = 48  # for one decision and cell
NEGLIGIBLE_WEIGHT = 0.01  # of a run, by the discount and by its chance of having ended
MAX_STEPS = 300
LEAST_DISTANCE = 0.03  # from a cell's origin, so that a cell whose origin is chosen still counts a little


class Runs(NamedTuple):
    losses: dict[Stuck, Array]  # by cell: an estimate of what the bound loses there, up to a common factor
    points: Array  # [run, coordinate]: the values that stuck, and NaN where none did
    weights: Array  # [run, coordinate]: the run's weight when they did


class _Choices(NamedTuple):
    """Nature's, [decision, cell, draw]."""

    piece: Array
    slopes: Array  # with a further index for the coordinate


class _Particles(NamedTuple):
    run: Array
    stuck: Array  # the number of a set
    decision: Array
    cell: Array
    weight: Array

    def some(self, chosen: Array) -> "_Particles":
        return _Particles(*(column[chosen] for column in self))


class TracedRecursion(Recursion):
    """It notes which piece is lowest in each backup. With a `temperature`, those nearly so have a chance too."""

    temperature = 0.0

    def use(self, covers: Mapping[Stuck, LeaningCover]) -> None:
        super().use(covers)
        self._random = np.random.default_rng(sum(len(cover.leans) for cover in covers.values()))
        self._column = {axis: column for column, axis in enumerate(sorted(self.chart.coordinates))}
        self._choices: dict[tuple[int, Stuck], _Choices] = {}

    def for_good(self, stuck: Stuck, cells: Cells, groups: set[int]) -> Array:
        """Only the cells that are new since the last covers are computed."""
        known = self._final.setdefault(stuck, {})
        keys = [frozenset(box.items()) for box in cells.boxes]
        if fresh := [number for number, key in enumerate(keys) if key not in known]:
            own = Cells(self.chart, cells.axes, [cells.boxes[number] for number in fresh], cells.leans[fresh])
            forms = super().for_good(stuck, own, groups)
            known |= {keys[number]: forms[:, column] for column, number in enumerate(fresh)}
        self._final[stuck] = {key: known[key] for key in keys}
        return np.stack([known[key] for key in keys], axis=1)

    @cached_property
    def _final(self) -> dict[Stuck, dict[frozenset, Array]]:
        """The forms of each box, for the sets to which nothing is added. Runs are not followed there."""
        return {}

    def observe(
        self, time: int, stuck: Stuck, decisions: Array, backup: Backup, on_pieces: Array, allowed: Array | None
    ) -> None:
        if allowed is None or stuck in self._final:
            return
        if (time, stuck) not in self._choices:
            shape = (len(self.graph.layers[time].group_of), len(backup.source))
            draws = int(np.clip(CHOICES // (shape[0] * shape[1]), 1, MAX_DRAWS))
            slopes = np.zeros((*shape, draws, len(self._column)), np.float32)
            self._choices[time, stuck] = _Choices(np.zeros((*shape, draws), np.int32), slopes)
        choices = self._choices[time, stuck]
        allowed = np.nan_to_num(allowed, nan=-np.inf)
        noise = self._random.gumbel(size=(choices.piece.shape[2], len(allowed), 1))
        perturbed = allowed.T[None] - self.temperature * noise.transpose(0, 2, 1)  # [draw, decision, piece]
        least = np.minimum.reduceat(perturbed, backup.by_cell[:-1], axis=2)
        numbers = np.where(perturbed == least[:, :, backup.cell], np.arange(len(allowed)), 0)
        piece = np.maximum.reduceat(numbers, backup.by_cell[:-1], axis=2).transpose(1, 2, 0)
        choices.piece[decisions] = piece
        slopes = np.zeros((*piece.shape, len(self._column)), np.float32)
        chosen = on_pieces[piece, 1:, np.arange(len(decisions))[:, None, None]]
        slopes[..., self._columns(backup.pieces)] = np.nan_to_num(chosen).clip(-1e30, 1e30)
        choices.slopes[decisions] = slopes

    def trace(self, curvature: Mapping[int, float]) -> Runs:
        """After `from_nothing`. `curvature` is as `StaticResponse.curvature` gives it, by coordinate."""
        self._curvature = curvature
        self._sets = {NOTHING: 0}
        self._runs = Runs({}, np.full((RUNS, len(self._column)), np.nan), np.zeros((RUNS, len(self._column))))
        start = self.graph.start.sum(axis=0)
        zeros = np.zeros(RUNS, int)
        first = self._random.choice(len(start), RUNS, p=start / start.sum())
        particles = _Particles(np.arange(RUNS), zeros, first, zeros, np.ones(RUNS))
        if NOTHING in self._final:
            return self._runs
        has_horizon = self.game.question.horizon is not None
        for step in range(min(len(self.graph.layers), MAX_STEPS) if has_horizon else MAX_STEPS):
            self.tick()
            time = step if has_horizon else 0
            layer = self.graph.layers[time]
            sets = list(self._sets)
            examples, kind = distinct(particles.stuck, layer.group_of[particles.decision])
            moved: list[_Particles] = []
            for number, example in enumerate(examples.tolist()):
                group = layer.groups[layer.group_of[particles.decision[example]]]
                moved += self._advance(time, sets[particles.stuck[example]], group, particles.some(kind == number))
            if not moved:
                break
            particles = _Particles(*map(np.concatenate, zip(*moved)))
        return self._runs

    def _advance(self, time: int, stuck: Stuck, group: Group, particles: _Particles) -> Iterator[_Particles]:
        """One step. A run is dropped once all has stuck, since it then stays in its cell."""
        backup = self.backup(stuck, group)
        piece, point = self._natures_move(time, stuck, backup, particles)
        owner, part, target, chance = self._outcomes(group, backup, particles.decision, piece, point)
        going_on = sum_by(owner, chance, len(piece))
        # The least of exponential clocks draws an outcome for each run that has one.
        _, clock = np.unique(owner, return_inverse=True)
        drawn = argmin_by(clock, self._random.exponential(size=len(owner)) / chance, int(clock.max(initial=-1)) + 1)
        part_of = np.zeros(len(piece), int)
        part_of[owner[drawn]] = part[drawn]
        target_of = np.zeros(len(piece), int)
        target_of[owner[drawn]] = target[drawn]

        for number, (terms, cells) in enumerate(zip(group.terms, backup.successors)):
            own = np.flatnonzero(part_of == number)
            later = stuck | terms.sticks
            run = particles.run[own]
            cell = backup.next_cells[number][piece[own]]
            weight = particles.weight[own]
            columns = self._columns(cells)
            fresh = columns[[axis not in stuck for axis in cells.axes]]
            self._runs.points[np.ix_(run, columns)] = point[np.ix_(own, columns)]
            self._runs.weights[np.ix_(run, fresh)] = weight[:, None]
            is_last = later == self.chart.tracked or later in self._final
            self._note(later, cells, cell, weight * self._steps_left(time, is_last), point[np.ix_(own, columns)])
            kept = (weight * going_on[own] > NEGLIGIBLE_WEIGHT) & (not is_last)
            if kept.any():
                numbers = np.full(len(own), self._sets.setdefault(later, len(self._sets)))
                yield _Particles(run, numbers, target_of[own], cell, weight * going_on[own]).some(kept)

    def _natures_move(self, time: int, stuck: Stuck, backup: Backup, particles: _Particles) -> tuple[Array, Array]:
        """The piece, and [particle, coordinate] the point in it."""
        point = self._runs.points[particles.run]
        if backup.stays:
            return particles.cell, point
        choices = self._choices[time, stuck]
        draw = self._random.integers(choices.piece.shape[2], size=len(point))
        piece = choices.piece[particles.decision, particles.cell, draw]
        slopes = choices.slopes[particles.decision, particles.cell, draw].astype(float)
        pieces = backup.pieces
        columns = self._columns(pieces)
        # The bound lets nature pick any piece of the cell, so what has stuck is moved into that piece.
        moved = point[:, columns].clip(pieces.low[piece], pieces.high[piece])
        point[:, columns] = np.where(np.isnan(moved), lowest_points(pieces, piece, slopes[:, columns]), moved)
        return piece, point

    def _outcomes(self, group: Group, backup: Backup, decision: Array, piece: Array, point: Array) -> list[Array]:
        """(particle, part, next decision, discounted probability), where that is positive."""
        row = group.decisions.searchsorted(decision)
        controls = iter(backup.control[piece].T)
        found = []
        for number, (terms, part) in enumerate(zip(group.terms, group.parts)):
            for place, (monomial, control) in enumerate(zip(terms.monomials, controls)):
                factors = [self._column[variable] for variable in monomial if variable in backup.pieces.axes]
                value = control * point[:, factors].prod(axis=1)
                owner, entry = members(part.matrix.indptr, row * len(terms.monomials) + place)
                chance = value[owner] * part.matrix.data[entry]
                found.append((owner, np.full(len(owner), number), part.matrix.indices[entry], chance))
        *keys, chance = map(np.concatenate, zip(*found))
        examples, outcome = distinct(*keys)
        chance = sum_by(outcome, chance, len(examples))
        return [column[chance > 1e-12] for column in (*(key[examples] for key in keys), chance)]

    def _note(self, stuck: Stuck, cells: Cells, cell: Array, steps: Array, point: Array) -> None:
        """A step loses about (Σ σ_i |u_i − origin_i|) (Σ σ_i width_i)."""
        if not cells.axes or stuck not in self.covers:
            return
        losses = self._runs.losses.setdefault(stuck, np.zeros(len(cells)))
        curvature = np.array([self._curvature[axis] for axis in cells.axes])
        across = np.abs(cells.extent[cell]) @ curvature
        distance = np.abs(point - cells.origin[cell]) @ curvature
        np.add.at(losses, cell, steps * (distance + LEAST_DISTANCE * across) * across)

    def _steps_left(self, time: int, to_the_end: bool) -> float:
        if not to_the_end:
            return 1.0
        left = MAX_STEPS if self.game.question.horizon is None else len(self.graph.layers) - time
        return float(np.sum(float(self.game.discount) ** np.arange(left)))

    def _columns(self, cells: Cells) -> Array:
        return np.array([self._column[axis] for axis in cells.axes], dtype=int)
