"""Corners and points of the blocks of U, and Bernstein bounds on polynomials over them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from math import comb, factorial, prod
from operator import and_

import numpy as np

from posg.arrays import Array
from posg.errors import TooLargeError
from posg.numbers import ONE, ZERO, Q, simplest_between, simplest_near
from posg.polynomial import Monomial, Polynomial
from posg.uncertainty import Block, Box, Constraint, Point, UncertaintySet

MAX_CORNERS = 10_000
MAX_CONTROL_POINTS = 100_000
Ranges = tuple[tuple[Q, Q], ...]


def ranges(uncertainty: UncertaintySet, block: Block, box: Box) -> Ranges:
    bounds = map(uncertainty.bounds.__getitem__, block.variables)
    return tuple(map(box.get, block.variables, bounds) if box else bounds)


def corners(uncertainty: UncertaintySet, index: int, box: Box | None = None) -> tuple[Point, ...]:
    """The vertices (or the scenarios) of a block within `box`; none if that is empty."""
    block = uncertainty.blocks[index]
    return _corners(_standard(block), ranges(uncertainty, block, box or {}))


@lru_cache(maxsize=20_000)
def _standard(block: Block) -> Block:
    """One object for all blocks of the same shape, with variables from 0, so that they share what is cached."""
    if block.kind == "scenarios":
        return block
    place = {v: i for i, v in enumerate(block.variables)}
    constraints = tuple(
        Constraint(Polynomial({tuple(place[v] for v in m): c for m, c in excess.terms.items()}), equality)
        for excess, equality in block.constraints
    )
    return _shared_block(block.kind, tuple(place.values()), constraints, block.total)


_shared_block = lru_cache(maxsize=20_000)(Block)


@lru_cache(maxsize=20_000)
def _corners(block: Block, limits: Ranges) -> tuple[Point, ...]:
    if block.kind == "scenarios":
        return tuple(p for p in block.scenarios if all(low <= x <= high for x, (low, high) in zip(p, limits)))
    if any(low > high for low, high in limits):
        return ()
    if len(limits) == 1 and block.kind == "polytope" and not block.constraints:
        return tuple((x,) for x in sorted(set(limits[0])))
    constraints = list(block.constraints)
    if block.kind == "row":
        total = Polynomial.sum(map(Polynomial.variable, block.variables))
        constraints = [Constraint(total - Polynomial.constant(block.total), True)]
    constraints.sort(key=lambda constraint: not constraint.equality)
    for v, (_, high) in zip(block.variables, limits):
        constraints.append(Constraint(Polynomial.variable(v) - Polynomial.constant(high), False))
    return _double_description(block.variables, limits, constraints)


def _double_description(variables: Sequence[int], limits: Ranges, constraints: list[Constraint]) -> tuple[Point, ...]:
    """Cut a simplex that holds the box with one constraint after another (Motzkin et al. 1953)."""
    n = len(variables)
    origin = tuple(low for low, _ in limits)
    reach = sum((high - low for low, high in limits), ONE)
    points = [tuple(x + reach if i == j else x for j, x in enumerate(origin)) for i in range(n)] + [origin]
    tight = ~np.eye(n + 1, dtype=bool)
    for constraint in constraints:
        excess = [constraint.excess(dict(zip(variables, point))) for point in points]
        sign = np.array([(e > 0) - (e < 0) for e in excess])
        inside, outside = np.flatnonzero(sign < 0), np.flatnonzero(sign > 0)
        on_facet = [int.from_bytes(np.packbits(column, bitorder="little").tobytes(), "little") for column in tight.T]
        kept = np.flatnonzero(sign == 0 if constraint.equality else sign <= 0)
        new_points, new_tight = [points[i] for i in kept], list(tight[kept])
        shared = tight[inside].astype(np.float32) @ tight[outside].astype(np.float32).T
        for a, b in np.argwhere(shared >= n - 1):
            i, j = inside[a], outside[b]
            common = tight[i] & tight[j]
            # Two vertices span an edge if no third lies on all the facets that they share.
            if reduce(and_, (on_facet[k] for k in np.flatnonzero(common)), (1 << len(points)) - 1).bit_count() == 2:
                share = excess[i] / (excess[i] - excess[j])
                new_points.append(tuple(x + share * (y - x) for x, y in zip(points[i], points[j])))
                new_tight.append(common)
                if len(new_points) > MAX_CORNERS:
                    raise TooLargeError(f"{n} coupled variables have more than the limit of {MAX_CORNERS:,} corners")
        if not new_points:
            return ()
        points = new_points
        tight = np.column_stack([np.array(new_tight), np.r_[sign[kept] == 0, np.ones(len(points) - len(kept), bool)]])
    return tuple(sorted(points))


def fill(limits: Ranges, total: Q, order: Iterable[int], start: Sequence[Q] | None = None) -> Point:
    """Move an interval row's entries, in `order`, until they sum to `total`. From the lower bounds, a corner."""
    point = list(start) if start else [low for low, _ in limits]
    missing = total - sum(point, ZERO)
    for i in order:
        if not missing and not start:
            break
        moved = min(max(point[i] + missing, limits[i][0]), limits[i][1])
        missing -= moved - point[i]
        point[i] = moved
    return tuple(point)


def base_point(uncertainty: UncertaintySet) -> tuple[Q, ...]:
    """One point of U, for the variables that a move of nature leaves alone."""
    values = [ZERO] * len(uncertainty.names)
    for index, block in enumerate(uncertainty.blocks):
        if block.kind == "row":
            point = fill(ranges(uncertainty, block, {}), block.total, range(len(block.variables)))
        else:
            point = corners(uncertainty, index)[0]
        for v, x in zip(block.variables, point):
            values[v] = x
    return tuple(values)


def snap(uncertainty: UncertaintySet, index: int, near: Sequence[float], box: Box, slack: float = 1e-9) -> Point:
    """A point with small denominators that is exactly in a block within `box`, and close to `near`."""
    block = uncertainty.blocks[index]
    limits = ranges(uncertainty, block, box)
    point = tuple(snap_value(x, low, high, slack) for x, (low, high) in zip(near, limits))
    if block.kind == "row":
        return fill(limits, block.total, sorted(range(len(point)), key=lambda i: point[i] in limits[i]), point)
    excesses = ((c.excess(dict(zip(block.variables, point))), c.equality) for c in block.constraints)
    if block.kind == "polytope" and all(e == 0 or (e < 0 and not equality) for e, equality in excesses):
        return point
    vertices = corners(uncertainty, index, box)
    offsets = np.array(vertices, dtype=float) - np.array(near)
    distances = np.abs(offsets).max(axis=1)
    if block.kind == "scenarios" or distances.min() <= slack * float(max(high - low for low, high in limits)):
        return vertices[int(distances.argmin())]
    from scipy.optimize import nnls

    found = nnls(np.vstack([offsets.T, np.ones(len(vertices))]), np.r_[np.zeros(len(near)), 1.0])[0]
    weights = [simplest_near(w, min(slack, 0.1 / len(found))) for w in found / found.sum()]
    return tuple(sum((w * x for w, x in zip(weights, axis)), ZERO) / sum(weights) for axis in zip(*vertices))


def snap_value(value: float, low: Q, high: Q, slack: float) -> Q:
    x, room = Q(value), Q(slack) * (high - low)
    if x <= low + room:
        return low
    return high if x >= high - room else simplest_between(x - room, x + room)


def split_point(low: Q, high: Q) -> Q:
    """The simplest fraction near the middle, so that any rational minimiser in time becomes a cell's corner."""
    return simplest_between((2 * low + high) / 3, (low + 2 * high) / 3)


def control_matrix(vertices: Array, monomials: Sequence[Monomial]) -> tuple[Array, Array]:
    """The Bernstein coefficients of each monomial over the hull of `vertices`, and where each belongs.

    With x = Σ λ_i v_i, a polynomial of degree d is a convex combination of its blossom's values at the
    multisets of d vertices, so the least of them bounds it from below (Ramshaw 1989). The blossom of x^e
    at v_1 … v_d is the coefficient of y^e in Π_i (1 + v_i·y), over the multinomial (d; e, d - |e|).

    Monomials number the columns of `vertices`. Returns [multiset, monomial], and each multiset's share
    of each vertex; a share of 1 marks a true value of the polynomial.
    """
    count, n = vertices.shape
    degree = max(map(len, monomials), default=0)
    if comb(count + degree - 1, degree) > MAX_CONTROL_POINTS:
        raise TooLargeError(f"degree {degree} over {count} corners needs over {MAX_CONTROL_POINTS:,} control points")
    if degree == 0:
        return np.ones((1, len(monomials)), dtype=vertices.dtype), np.eye(1, count)
    below, scale = _divisors(tuple(monomials), n, degree)
    table = np.zeros((1, below.shape[1]), dtype=vertices.dtype)
    table[0, 0] = 1
    last, shares = np.zeros(1, int), np.zeros((1, count))
    for _ in range(degree):
        parent, last = np.nonzero(last[:, None] <= np.arange(count))
        old = table[parent]
        table = old + sum(old[:, below[v]] * vertices[last, v, None] for v in range(n))
        shares = shares[parent]
        shares[np.arange(len(last)), last] += 1
    columns, weights = scale
    return table[:, columns] * weights.astype(vertices.dtype), shares / degree


@lru_cache(maxsize=2_000)
def _divisors(monomials: tuple[Monomial, ...], n: int, degree: int) -> tuple[Array, tuple[Array, Array]]:
    """Number all divisors of the monomials. below[v, m] is m / x_v, or a last column that stays zero."""
    closed: list[Monomial] = list(dict.fromkeys([(), *monomials]))
    number = {m: i for i, m in enumerate(closed)}
    links = []
    for i, monomial in enumerate(closed):
        for v in set(monomial):
            k = monomial.index(v)
            divisor = monomial[:k] + monomial[k + 1 :]
            if divisor not in number:
                number[divisor] = len(closed)
                closed.append(divisor)
            links.append((v, i, number[divisor]))
    below = np.full((n, len(closed) + 1), len(closed))
    for v, i, j in links:
        below[v, i] = j
    weights = [
        Q(prod(factorial(m.count(v)) for v in set(m)) * factorial(degree - len(m)), factorial(degree))
        for m in monomials
    ]
    return below, (np.array([number[m] for m in monomials]), np.array(weights, dtype=object))


@lru_cache(maxsize=2_000)
def _block_basis(
    block: Block, limits: Ranges, monomials: tuple[Monomial, ...], dtype: type
) -> tuple[tuple[Point, ...], Array, Array]:
    points = _corners(block, limits)
    vertices: Array = np.array(points, dtype=dtype).reshape(len(points), len(limits))
    if block.kind == "scenarios" or not points:
        return points, np.column_stack([vertices[:, list(m)].prod(axis=1) for m in monomials]), np.eye(len(points))
    return points, *control_matrix(vertices, monomials)


def control_values(
    uncertainty: UncertaintySet, polynomials: Sequence[Polynomial], blocks: Sequence[int], box: Box, dtype: type
) -> tuple[Array, list[tuple[tuple[Point, ...], Array]]]:
    """[control point, polynomial] over the product of `blocks` within `box`, with each block's vertices and shares.

    Where a polynomial is affine in each block, these are simply its values at the corners.
    """
    monomials = sorted({m for p in polynomials for m in p.terms} or [()])
    basis: Array = np.ones((1, len(monomials)), dtype=dtype)
    factors = []
    for index in blocks:
        block = uncertainty.blocks[index]
        place = {v: i for i, v in enumerate(block.variables)}
        parts = [tuple(place[v] for v in m if v in place) for m in monomials]
        points, matrix, shares = _block_basis(_standard(block), ranges(uncertainty, block, box), tuple(parts), dtype)
        if len(basis) * len(matrix) > MAX_CONTROL_POINTS:
            raise TooLargeError(f"the variables of one step have over {MAX_CONTROL_POINTS:,} corners together")
        basis = (basis[:, None] * matrix).reshape(-1, len(monomials))
        factors.append((points, shares))
    column = {m: i for i, m in enumerate(monomials)}
    coefficients: Array = np.zeros((len(monomials), len(polynomials)), dtype=dtype)
    for j, polynomial in enumerate(polynomials):
        for monomial, coefficient in polynomial.terms.items():
            coefficients[column[monomial], j] = coefficient
    return basis @ coefficients, factors


def extent(uncertainty: UncertaintySet, variable: int, box: Box) -> tuple[Q, Q]:
    """The least and greatest value that a variable takes in U within `box`."""
    index = uncertainty.block_of[variable]
    block = uncertainty.blocks[index]
    i = block.variables.index(variable)
    if block.kind == "row":
        limits, others = ranges(uncertainty, block, box), [j for j in range(len(block.variables)) if j != i]
        return fill(limits, block.total, [*others, i])[i], fill(limits, block.total, [i, *others])[i]
    values = [point[i] for point in corners(uncertainty, index, box)]
    return min(values), max(values)


def halves(uncertainty: UncertaintySet, box: Box, variable: int, cut: Q) -> tuple[Box, Box]:
    low, high = box.get(variable, uncertainty.bounds[variable])
    return {**box, variable: (low, cut)}, {**box, variable: (cut, high)}


def widest(uncertainty: UncertaintySet, variables: Iterable[int], box: Box) -> tuple[int, Q] | None:
    """The variable with most of its range left in `box`, and where to cut it. None if all are as good as points."""
    best, share = None, Q(1, 2**50)
    for v in sorted(set(variables)):
        low, high = extent(uncertainty, v, box)
        if high - low > share * (whole := uncertainty.bounds[v][1] - uncertainty.bounds[v][0]):
            best, share = (v, split_point(low, high)), (high - low) / whole
    return best
