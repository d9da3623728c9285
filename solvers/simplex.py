"""A small dense simplex that takes new rows and columns without starting again.

It maximises c·x subject to A x <= b and x >= 0, where x = 0 is feasible. Row 0 is the objective and column 0 the
right-hand side, so rows and columns count from 1. Its answers are hints: the backups recompute every bound from them.
"""

from typing import NamedTuple

import numpy as np

from posg.arrays import Array
from solvers.compiling import inlined, inner, summing

MAX_ROWS = 256
MAX_COLUMNS = 512
PIVOT = 1e-10  # smaller entries are never pivots
SLACK = 1e-13  # of feasibility and of optimality


@summing
def dot(one: Array, at: int, other: Array, start: int, count: int) -> float:
    """one[at:at + count] · other[start:start + count]. Unsigned indices spare the test for negative ones."""
    total = 0.0
    i = np.uint64(at)
    j = np.uint64(start)
    for k in range(np.uint64(count)):
        total += one[i + k] * other[j + k]
    return total


class Tableau(NamedTuple):
    """basic_i = cells[i, 0] - Σ_j cells[i, j] nonbasic_j. Variable j has the label j, and the slack of row i has -i."""

    cells: Array
    labels: Array  # labels[0] of the basic variables, and labels[1] of the others; each starts with its count
    line: Array  # the row or column to add; after `optimise`, x and then from MAX_COLUMNS on the duals


def new_tableau() -> Tableau:
    cells = np.zeros((MAX_ROWS, MAX_COLUMNS + 8))  # with rows 4 KB apart, a column would fall in one set of the cache
    return Tableau(cells, np.zeros((2, MAX_COLUMNS), np.int64), np.zeros(2 * MAX_COLUMNS))


@inlined
def row_count(lp: Tableau) -> int:
    """With row 0, which is the objective."""
    return lp.labels[0, 0]


@inlined
def column_count(lp: Tableau) -> int:
    """With column 0, which is the right-hand side."""
    return lp.labels[1, 0]


@inner
def clear(lp: Tableau) -> None:
    lp.labels[0, 0] = lp.labels[1, 0] = 1
    lp.cells[0, 0] = 0.0


@inner
def add_column(lp: Tableau) -> None:
    """Add the column in `line`, whose entry 0 is -c."""
    cells, labels, line = lp
    rows = labels[0, 0]
    new = labels[1, 0]
    cells[0, new] = line[0]
    for i in range(1, rows):
        cells[i, new] = line[-labels[0, i]] if labels[0, i] < 0 else 0.0
    for j in range(1, new):
        if labels[1, j] < 0 and line[-labels[1, j]] != 0:
            factor = line[-labels[1, j]]
            for i in range(rows):
                cells[i, new] += factor * cells[i, j]
    labels[1, new] = new
    labels[1, 0] += 1


@inner
def add_row(lp: Tableau) -> None:
    """Add the row in `line`, whose entry 0 is b."""
    cells, labels, line = lp
    new = labels[0, 0]
    columns = labels[1, 0]
    cells[new, 0] = line[0]
    for j in range(1, columns):
        cells[new, j] = line[labels[1, j]] if labels[1, j] > 0 else 0.0
    for i in range(1, new):
        if labels[0, i] > 0 and line[labels[0, i]] != 0:
            factor = line[labels[0, i]]
            for j in range(columns):
                cells[new, j] -= factor * cells[i, j]
    labels[0, new] = -new
    labels[0, 0] += 1


@inner
def optimise(lp: Tableau) -> None:
    """Restore feasibility by the dual simplex method and optimality by the primal, with Harris's ratio test."""
    cells, labels, line = lp
    rows, columns = labels[0, 0], labels[1, 0]
    feasible = False
    for _ in range(4 * (rows + columns)):
        row = column = 0
        least = -SLACK  # the most negative right-hand side or reduced cost so far
        limit = np.inf  # the longest step that breaks no constraint by more than SLACK
        size = PIVOT  # the largest pivot within that step
        if not feasible:
            for i in range(1, rows):
                if cells[i, 0] < 10 * least:
                    row = i
                    least = cells[i, 0] / 10
            feasible = row == 0
        if feasible:
            for j in range(1, columns):
                if cells[0, j] < least:
                    column = j
                    least = cells[0, j]
            if column == 0:
                break
            for i in range(1, rows):
                if cells[i, column] > PIVOT:
                    limit = min(limit, (max(cells[i, 0], 0.0) + SLACK) / cells[i, column])
            for i in range(1, rows):
                if cells[i, column] > size and cells[i, 0] <= limit * cells[i, column]:
                    row = i
                    size = cells[i, column]
        else:
            for j in range(1, columns):
                if cells[row, j] < -PIVOT:
                    limit = min(limit, (max(cells[0, j], 0.0) + SLACK) / -cells[row, j])
            for j in range(1, columns):
                if -cells[row, j] > size and cells[0, j] <= limit * -cells[row, j]:
                    column = j
                    size = -cells[row, j]
        # Rounding alone can make a line look improving with nothing to pivot on, or a tiny step go backwards.
        if feasible:
            cells[row, 0] = max(cells[row, 0], 0.0)
        else:
            cells[0, column] = max(cells[0, column], 0.0)
        if row == 0 or column == 0:
            cells[row, column] = 0.0
            continue
        inverse = 1 / cells[row, column]
        cells[row, column] = 1.0
        source = cells[row]
        for j in range(columns):
            source[j] *= inverse
        for i in range(rows):
            target = cells[i]
            factor = target[column]
            if factor != 0 and i != row:
                target[column] = 0.0
                for j in range(columns):
                    target[j] -= factor * source[j]
        labels[0, row], labels[1, column] = labels[1, column], labels[0, row]
    for i in range(1, rows):
        label = labels[0, i]
        line[label if label > 0 else MAX_COLUMNS - label] = max(cells[i, 0], 0.0) if label > 0 else 0.0
    for j in range(1, columns):
        label = labels[1, j]
        line[label if label > 0 else MAX_COLUMNS - label] = 0.0 if label > 0 else max(cells[0, j], 0.0)
