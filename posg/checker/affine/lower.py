"""The recursion over all steps, and the minimum over nature's first choice."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from posg.arrays import Array
from posg.certificate import AffineCertificate, LeaningCover, Stuck
from posg.checker import no_values
from posg.checker.affine.backup import Backup, Values
from posg.checker.affine.chart import Chart
from posg.checker.affine.decisions import DecisionGraph, Group, Layer, Part, Terms
from posg.checker.affine.regions import Cells, Regime
from posg.checker.arithmetic import DOWN, EPSILON
from posg.checker.game import Setting
from posg.checker.infinite.gains import ROUND_UP, StationaryGame
from posg.checker.trivial import value_range
from posg.errors import TooLargeError, VerificationError
from posg.numbers import Q, float_below
from posg.policy import AgentPolicy
from posg.result import Bound

MAX_SWEEPS = 100_000
MAX_REGIMES = 2_000
MAX_VALUES = 100_000_000  # numbers that are held for one time step
CHUNK = 200_000  # numbers that are worked on at once, so that they stay in the processor's cache
SWEEPS_PER_TEST = 4
NOTHING: Stuck = frozenset()

Active = dict[Stuck, set[int]]  # by what has stuck: the groups of a layer that a run can be in


class StartValues(NamedTuple):
    """For each cell that a run can start in, and each first choice of nature."""

    forms: Array  # [cell, 1 + axis, choice]
    least: Array  # [cell, choice], over the cell; -inf where nothing follows


def lower_bound(setting: Setting, agent: AgentPolicy, certificate: AffineCertificate) -> Bound:
    """Inequality (32): the least over the cells, after averaging over the start."""
    game = StationaryGame(setting, [agent])
    if setting.question.horizon == 0 or not len(game.start_state):
        return no_values.lower_bound(setting, agent, certificate)
    recursion = Recursion(game, agent, certificate)
    if setting.question.stickiness == "full":
        least = recursion.static(recursion.regime(recursion.chart.tracked)).least
    else:
        least = recursion.from_nothing().least
    return game.bound(DOWN, game.arithmetic.total(DOWN, least.min(axis=0)), 0.0)


class Recursion:
    """Affine lower bounds for one controller. `tick` is called now and then, and may end the work by raising."""

    def __init__(
        self,
        game: StationaryGame,
        agent: AgentPolicy,
        certificate: AffineCertificate,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        if not (0 <= certificate.slack < math.inf and 0 < certificate.sweeps <= MAX_SWEEPS):
            raise VerificationError("the certificate's slack or its number of sweeps is out of range")
        horizon = game.question.horizon
        self.game = game
        self.chart = Chart(game.model.uncertainty, certificate.variables)
        self.graph = DecisionGraph(game, agent, self.chart, horizon and min(horizon, certificate.sweeps))
        self.slack = certificate.slack
        self.sweeps = certificate.sweeps
        self.tick = tick
        self._cells: Mapping[Stuck, Cells] = {}  # those that are being worked on
        self.use(certificate.covers)

        # With a horizon, the rest of the run after the last layer is worth at least this: inequality (2).
        rest, _ = value_range(game.model, horizon - len(self.graph.layers)) if horizon else (Q(0), 0)
        self._rest = float_below(Q(rest))

    def use(self, covers: Mapping[Stuck, LeaningCover]) -> None:
        self.covers = covers
        self._regimes: dict[Stuck, Regime] = {}
        self._backups: dict[tuple[Cells, tuple[Terms, ...]], Backup] = {}

    def regime(self, stuck: Stuck) -> Regime:
        if stuck not in self._regimes:
            self._regimes[stuck] = Regime(self.chart, stuck, self.covers.get(stuck))
        return self._regimes[stuck]

    def static(self, cells: Cells) -> StartValues:
        """Under full stickiness a run never leaves its cell, so the cells are taken a few at a time."""
        layers = self.graph.layers
        active = [{self.chart.tracked: set(range(len(layer.groups)))} for layer in layers]
        found = []
        for batch in self._batches(cells):
            found.append(self._at_start(batch, self._solve(active, {self.chart.tracked: batch})[self.chart.tracked]))
            self._backups.clear()
        return StartValues(*map(np.concatenate, zip(*found)))

    def for_good(self, stuck: Stuck, cells: Cells, groups: set[int]) -> Array:
        """Without a horizon, the forms of a set to which nothing is ever added. Its cells, too, are independent."""
        regimes = self._cells
        found = []
        for batch in self._batches(cells):
            self._cells = {stuck: batch}
            found.append(self._stationary(stuck, groups, {}).forms)
        self._cells = regimes
        return np.concatenate(found, axis=1)

    def _batches(self, cells: Cells) -> Iterator[Cells]:
        widest = max(len(layer.group_of) for layer in self.graph.layers)
        size = max(4, CHUNK // (2 * widest * (1 + len(cells.axes))))
        return (cells.some(slice(begin, begin + size)) for begin in range(0, len(cells), size))

    def from_nothing(self) -> StartValues:
        """Under partial stickiness a run starts with nothing stuck."""
        active = self.active()
        regimes = {stuck: self.regime(stuck) for groups in active for stuck in groups}
        return self._at_start(regimes[NOTHING], self._solve(active, regimes)[NOTHING])

    def active(self) -> list[Active]:
        """By layer. All that a listed group leads to is listed too."""
        layers = self.graph.layers
        active: list[Active] = [defaultdict(set) for _ in layers]
        first_groups = np.unique(layers[0].group_of[self.graph.start.indices]).tolist()
        pending = [(0, NOTHING, group) for group in first_groups]
        leads_to: dict[tuple[int, int], list[int]] = {}
        while pending:
            time, stuck, number = pending.pop()
            if number in active[time][stuck]:
                continue
            active[time][stuck].add(number)
            if len(active[time]) > MAX_REGIMES:
                raise TooLargeError(f"over {MAX_REGIMES:,} different sets of variables can have stuck")
            later = time if self.game.question.horizon is None else time + 1
            group = layers[time].groups[number]
            for terms, part in zip(group.terms, group.parts) if later < len(layers) else ():
                key = (id(part), later)
                if key not in leads_to:
                    leads_to[key] = np.unique(layers[later].group_of[part.matrix.indices]).tolist()
                pending += [(later, stuck | terms.sticks, following) for following in leads_to[key]]
        return active

    def _solve(self, active: list[Active], regimes: Mapping[Stuck, Cells]) -> dict[Stuck, Values]:
        """The values of the first layer. Where a cell is too wide they may overflow, and are then not numbers."""
        layers = self.graph.layers
        for layer, groups in zip(layers, active):
            numbers = sum(len(regimes[stuck]) * (1 + len(regimes[stuck].axes)) for stuck in groups)
            if numbers * len(layer.group_of) > MAX_VALUES:
                raise TooLargeError(f"the certificate's cells need over {MAX_VALUES:,} values at once")
        self._cells = regimes
        values: dict[Stuck, Values] = {}
        with np.errstate(over="ignore", invalid="ignore"):
            if self.game.question.horizon is None:
                for stuck in sorted(active[0], key=len, reverse=True):  # a run only ever adds to what has stuck
                    groups_of_set = active[0][stuck]
                    if self._is_final(stuck, groups_of_set):
                        values[stuck] = Values.of(self.for_good(stuck, regimes[stuck], groups_of_set))
                    else:
                        values[stuck] = self._stationary(stuck, groups_of_set, values)
                return values
            for time in reversed(range(len(layers))):
                earlier = {}
                for stuck in active[time]:
                    forms = self._blank(layers[time], stuck)
                    self._back_up(time, stuck, active[time][stuck], values, forms)
                    earlier[stuck] = Values.of(forms)
                values = earlier
        return values

    def _stationary(self, stuck: Stuck, groups: set[int], values: dict[Stuck, Values]) -> Values:
        """Iterate v ← T v − slack, and then prove T v a bound by inequality (31). How v was found does not matter."""
        [layer] = self.graph.layers
        cells = self._cells[stuck]
        looping = {n for n in groups if any(terms.sticks <= stuck for terms in layer.groups[n].terms)}
        backed_up = self._blank(layer, stuck)
        self._back_up(0, stuck, groups - looping, values, backed_up)
        if not looping:
            return Values.of(backed_up)

        is_looping = np.isin(layer.group_of, list(looping))
        rows = slice(None) if is_looping.all() else np.flatnonzero(is_looping)
        slack = np.zeros(backed_up.shape[1:])
        slack[:, 0] = self.slack
        # Where a run neither ends nor leaves, a slow part of the error is the same for all decisions, and is taken out.
        drifts = self._is_final(stuck, groups) and not layer.can_end and not self.game.undiscounted
        before = Values.of(backed_up.copy())
        spreads: list[Array] = []
        for sweep in count():
            is_tested = sweep % SWEEPS_PER_TEST == 0
            if is_tested:  # only here can the iteration end, so only here must the margins be right
                before = Values.of(before.forms)
            self._back_up(0, stuck, looping, {**values, stuck: before}, backed_up)
            given_away = slack
            if is_tested:
                change = backed_up[rows] - before.forms[rows]
                spreads.append(_largest(cells, Values.of(change - slack).size))
                if sweep >= self.sweeps or self._has_settled(spreads):
                    break
                if drifts:
                    given_away = slack - (change.mean(axis=0) - slack) * (self.game.discount / self.game.leak)
            before.forms[rows] = backed_up[rows] - given_away

        gain = self._least(cells, change.transpose(1, 2, 0), before.size + Values.of(backed_up).size).min(axis=1)
        if self.game.undiscounted:
            backed_up[:, ~(gain > 0)] = np.nan
        else:
            shift = np.minimum(gain, 0.0) / self.game.leak * ROUND_UP
            backed_up[rows, :, 0] = np.nextafter(backed_up[rows, :, 0] + shift, -math.inf)
        return Values.of(backed_up)

    def _is_final(self, stuck: Stuck, groups: set[int]) -> bool:
        """Without a horizon: whether nothing more sticks in these groups."""
        return all(terms.sticks <= stuck for number in groups for terms in self.graph.layers[0].groups[number].terms)

    def _has_settled(self, spreads: list[Array]) -> bool:
        """Whether each cell has either converged or shown that it is too wide to."""
        is_open = (spreads[-1] > self.slack / 2) & (spreads[-1] < 1e30 * spreads[0])
        if not self.game.undiscounted:
            patience = 2 + int(1 / self.game.leak) // SWEEPS_PER_TEST  # tests, in which the discount alone halves it
            if len(spreads) > patience:
                is_open &= spreads[-1] < 0.7 * spreads[-1 - patience]
        return not is_open.any()

    def _blank(self, layer: Layer, stuck: Stuck) -> Array:
        """No active group reads the decisions that stay blank."""
        cells = self._cells[stuck]
        return np.zeros((len(layer.group_of), len(cells), 1 + len(cells.axes)))

    def _back_up(self, time: int, stuck: Stuck, groups: set[int], values: dict[Stuck, Values], forms: Array) -> None:
        """Fill in `forms` for some groups of a layer, from the `values` of the next."""
        for number in sorted(groups):
            self.tick()
            group = self.graph.layers[time].groups[number]
            backup = self.backup(stuck, group)
            following = [
                values.get(stuck | terms.sticks) or self._beyond(part, cells)
                for terms, part, cells in zip(group.terms, group.parts, backup.successors)
            ]
            for rows, parts in _chunks(group, max(32, 2 * CHUNK // backup.work)):
                on_pieces = backup.on_pieces(parts, following)
                on_cells, allowed = backup.on_cells(on_pieces)
                forms.reshape(len(forms), -1)[rows] = on_cells.reshape(-1, len(rows)).T
                self.observe(time, stuck, rows, backup, on_pieces, allowed)

    def observe(
        self, time: int, stuck: Stuck, decisions: Array, backup: Backup, on_pieces: Array, allowed: Array | None
    ) -> None:
        """A solver may look at each backup here, to see where the bound is decided."""

    def _beyond(self, part: Part, cells: Cells) -> Values:
        """For links past the last layer. Any other part that finds no values has no links."""
        forms = np.zeros((part.matrix.shape[1], len(cells), 1 + len(cells.axes)))
        forms[:, :, 0] = self._rest
        return Values.of(forms)

    def backup(self, stuck: Stuck, group: Group) -> Backup:
        key = (self._cells[stuck], group.terms)
        if key not in self._backups:
            afterwards = [stuck | terms.sticks for terms in group.terms]
            successors = [self._cells.get(later) or self.regime(later) for later in afterwards]
            self._backups[key] = Backup(self.game.arithmetic, self._cells[stuck], group.terms, successors)
        return self._backups[key]

    def _at_start(self, cells: Cells, values: Values) -> StartValues:
        start = self.graph.start
        decisions, *shape = values.forms.shape
        with np.errstate(over="ignore", invalid="ignore"):
            forms = (start @ values.forms.reshape(decisions, -1)).reshape(-1, *shape).transpose(1, 2, 0)
            least = self._least(cells, forms, values.size, self.game.arithmetic.roundings + self.graph.start_terms)
        return StartValues(forms, np.where(np.isfinite(least), least, -math.inf))

    def _least(self, cells: Cells, forms: Array, size: Array, roundings: int = 1) -> Array:
        """[cell, function]: the minimum over the cell, from below. The forms have had `roundings` at that `size`."""
        total_size = size[:, 0] + (size[:, 1:] * cells.reach).sum(axis=1)
        margin = self.game.arithmetic.margin * EPSILON * (roundings + 2 * len(cells.axes) + 8) * total_size
        return forms[:, 0] + cells.least_rise(forms[:, 1:]) - margin[:, None]


def _largest(cells: Cells, size: Array) -> Array:
    """By cell, the most that a form of this size can be on it."""
    return size[:, 0] + (size[:, 1:] * np.abs(cells.extent)).sum(axis=1)


def _chunks(group: Group, size: int) -> Iterator[tuple[Array, Sequence[Part]]]:
    """The group's decisions, `size` at a time."""
    if len(group.decisions) <= 2 * size:
        yield group.decisions, group.parts
        return
    for begin in range(0, len(group.decisions), size):
        end = min(begin + size, len(group.decisions))
        parts = []
        for part in group.parts:
            monomials = part.reward.shape[1]
            rows = part.matrix[begin * monomials : end * monomials]
            parts.append(part._replace(matrix=rows, reward=part.reward[begin:end]))
        yield group.decisions[begin:end], parts
