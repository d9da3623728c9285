"""Where the variables that can stick are cut, so that what has stuck is one of a few things."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from posg.geometry import corners, extent
from posg.numbers import Q
from reductions.rules import Rules
from solvers.sight.game import Cell

MAX_COMBINATIONS = 16  # of the cells of all variables
MAX_CELLS = 8  # of one


def covering_cells(rules: Rules) -> dict[int, list[Cell]]:
    """For a lower bound: equal parts of each range. Without a part, a variable is left to be chosen anew."""
    cells = {}
    for variable, marks in _marks(rules, extra=1).items():
        if rules.model.uncertainty.blocks[rules.model.uncertainty.block_of[variable]].is_finite:
            marks = [marks[0], *((low + high) / 2 for low, high in pairwise(marks)), marks[-1]]
        if len(marks) > 2:
            cells[variable] = list(pairwise(marks))
    return cells


def single_points(rules: Rules) -> dict[int, list[Cell]]:
    """For an upper bound: a few values of each variable, with the ends of its range among them."""
    return {variable: [(mark, mark) for mark in marks] for variable, marks in _marks(rules, extra=0).items()}


def cuts_of(cells: Mapping[int, Sequence[Cell]]) -> dict[int, tuple[Q, ...]]:
    """The inner ends of cells that cover the ranges."""
    return {variable: tuple(low for low, _ in own[1:]) for variable, own in cells.items()}


def _marks(rules: Rules, extra: int) -> dict[int, list[Q]]:
    """For each variable that can stick: its values in the scenarios, or else evenly spaced ones."""
    uncertainty = rules.model.uncertainty
    each = min(int(MAX_COMBINATIONS ** (1 / max(len(rules.stickable), 1)) + 1e-9), MAX_CELLS)
    count = max(each + extra, 2)
    marks = {}
    for variable in sorted(rules.stickable):
        index = uncertainty.block_of[variable]
        block = uncertainty.blocks[index]
        if block.is_finite:
            marks[variable] = sorted({point[block.variables.index(variable)] for point in corners(uncertainty, index)})
        else:
            low, high = extent(uncertainty, variable, {})
            marks[variable] = sorted({low + (high - low) * Q(k, count - 1) for k in range(count)})
    return marks
