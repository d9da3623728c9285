"""Points of U, models with a smaller U, and the least value of a polynomial on U."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count, product

import numpy as np

from posg.geometry import control_values, corners, fill, halves, ranges, widest
from posg.model import Model, Row
from posg.numbers import ZERO, Q
from posg.polynomial import Polynomial
from posg.uncertainty import Block, Box, UncertaintySet
from theory_checks.choices import Choices
from theory_checks.paths import Point


def _joined(uncertainty: UncertaintySet, parts: Iterable[Point]) -> Point:
    values = {v: x for block, part in zip(uncertainty.blocks, parts) for v, x in zip(block.variables, part)}
    return tuple(values[v] for v in range(len(values)))


def _corner(choose: Choices, uncertainty: UncertaintySet, index: int) -> Point:
    block = uncertainty.blocks[index]
    if block.kind != "row":
        return choose.one(corners(uncertainty, index))
    size = len(block.variables)  # a long row has too many corners to list
    return fill(ranges(uncertainty, block, {}), block.total, choose.several(range(size), size))


def draw_points(choose: Choices, uncertainty: UncertaintySet, wanted: int) -> list[Point]:
    """Up to `wanted` points, the first as far inside U as can be, and the second a corner.

    They share the values of some blocks, so that nature still has a choice once some variables have stuck.
    """
    menus = []
    for index, block in enumerate(uncertainty.blocks):
        menu = list(dict.fromkeys(_corner(choose, uncertainty, index) for _ in range(8)))
        if block.kind != "scenarios":
            weighted = choose.lottery(menu, 3)
            menu.insert(0, tuple(sum((w * p[i] for p, w in weighted), ZERO) for i in range(len(block.variables))))
        menus.append(menu)
    drawn = [[menu[i % len(menu)] for menu in menus] for i in (0, 1)]
    drawn += [[choose.one(menu) for menu in menus] for _ in range(2 * wanted)]
    return list(dict.fromkeys(_joined(uncertainty, parts) for parts in drawn))[:wanted]


def inside(uncertainty: UncertaintySet, point: Point) -> bool:
    box = {v: (max(low, x), min(high, x)) for v, (x, (low, high)) in enumerate(zip(point, uncertainty.bounds))}
    return all(corners(uncertainty, index, box) for index in range(len(uncertainty.blocks)))


def all_corners(uncertainty: UncertaintySet, limit: int) -> list[Point]:
    """The corners of U, or none if there are more than `limit`."""
    factors, total = [], 1
    for index, block in enumerate(uncertainty.blocks):
        if block.kind == "row" and len(block.variables) > limit.bit_length():
            return []
        factors.append(corners(uncertainty, index))
        if (total := total * len(factors[-1])) > limit:
            return []
    return [_joined(uncertainty, parts) for parts in product(*factors)]


def restricted(model: Model, points: Sequence[Point]) -> Model:
    """The model in which U is just these points. The same variables occur in the same places, and so stick alike."""
    size = len(model.uncertainty.names)
    if not size:
        return model
    block = Block("scenarios", tuple(range(size)), scenarios=tuple(dict.fromkeys(points)))
    bounds = tuple((min(values), max(values)) for values in zip(*points))
    transitions, sensors = (
        tuple({action: Row(row.entries) for action, row in rows.items()} for rows in table)
        for table in (model.transitions, model.sensors)
    )
    uncertainty = UncertaintySet(model.uncertainty.names, bounds, size, (), (block,), (0,) * size)
    return replace(model, uncertainty=uncertainty, transitions=transitions, sensors=sensors)


def narrowed(model: Model, point: Point) -> Model:
    """The model in which every range is halved towards a point of U. Scenarios stay."""
    uncertainty = model.uncertainty
    ranged = (v for block in uncertainty.blocks if block.kind != "scenarios" for v in block.variables)
    bounds = uncertainty.bounds
    return model.narrowed({v: ((bounds[v][0] + point[v]) / 2, (bounds[v][1] + point[v]) / 2) for v in ranged})


def least(uncertainty: UncertaintySet, polynomial: Polynomial, accuracy: Q, tick: Callable[[], None]) -> tuple[Q, Q]:
    """Bounds on a polynomial's minimum over U, within `accuracy`: split the cell with the least Bernstein bound."""
    if polynomial.is_constant:
        return polynomial.offset, polynomial.offset
    blocks, order = uncertainty.blocks_of(polynomial.variables), count()
    cells: list[tuple[Q, int, Box]] = []
    attained: list[Q] = []
    fresh: Sequence[Box] = [{}]
    while True:
        for box in fresh:
            tick()
            if all(corners(uncertainty, index, box) for index in blocks):
                values, factors = control_values(uncertainty, [polynomial], blocks, box, object)
                grid = values.reshape([len(shares) for _, shares in factors])
                at_corners = grid[np.ix_(*[shares.max(axis=1) == 1 for _, shares in factors])]
                attained = [min([*attained, at_corners.min()])]
                heapq.heappush(cells, (values.min(), next(order), box))
        low, _, box = heapq.heappop(cells)
        if attained[0] - low <= accuracy or not (cut := widest(uncertainty, polynomial.variables, box)):
            return low, attained[0]
        fresh = halves(uncertainty, box, *cut)
