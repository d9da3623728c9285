"""Points in the checker's cells, in floats. They guide the search, and no bound rests on them."""

import numpy as np

from posg.arrays import Array
from posg.checker.affine.chart import Chart
from posg.checker.affine.regions import Cells


def lowest_points(cells: Cells, cell: Array, slopes: Array) -> Array:
    """About where `Cells.least_rise` is attained, for one function on each given cell."""
    offset = np.where(slopes * cells.extent[cell] < 0, cells.extent[cell], 0.0)
    for columns, offsets in cells.vertex_offsets:
        vertex = np.einsum("cva,ca->cv", offsets[cell], slopes[:, columns]).argmin(axis=1)
        offset[:, columns] = offsets[cell, vertex]
    return cells.origin[cell] + offset


def centres_of(cells: Cells) -> Array:
    """A point well inside each cell."""
    offset = cells.extent / 2
    for columns, offsets in cells.vertex_offsets:
        offset[:, columns] = offsets.mean(axis=1)
    return cells.origin + offset


def complete(chart: Chart, point: Array) -> None:
    """Fill in the values that a point's coordinates determine."""
    for variable, value in chart.determined.items():
        point[variable] = value(point)  # type: ignore[arg-type]
