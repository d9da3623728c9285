"""Joins and sums over index arrays. They work alike on floats and on exact rationals (dtype object).

Nested lists are held flat, as in a compressed sparse matrix: with `pointers`, the members of group g are those from
pointers[g] up to pointers[g + 1].
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one row of a structured array, whose fields compiled code reads as attributes


def spans(starts: Array, counts: Array) -> tuple[Array, Array]:
    """For each i, the indices starts[i] … starts[i] + counts[i] - 1, as the arrays (i, index).

    >>> spans(np.array([10, 20]), np.array([2, 1]))
    (array([0, 0, 1]), array([10, 11, 20]))
    """
    owner = np.arange(len(counts)).repeat(counts)
    first_place = counts.cumsum() - counts
    return owner, np.arange(len(owner)) + (starts - first_place)[owner]


def members(pointers: Array, groups: Array) -> tuple[Array, Array]:
    """The members of each of `groups`, as (place in `groups`, member). This is the join of a table with its parts."""
    starts = pointers[groups]
    return spans(starts, pointers[groups + 1] - starts)


def pointers_of(sorted_groups: Array, count: int) -> Array:
    """The pointers of `count` groups, from the group of each member."""
    return np.searchsorted(sorted_groups, np.arange(count + 1))


def pointers_from(counts: Array | list[int]) -> Array:
    """The pointers of groups with these sizes."""
    pointers = np.zeros(len(counts) + 1, int)
    np.add.accumulate(counts, out=pointers[1:], dtype=int)
    return pointers


def distinct(*columns: Array) -> tuple[Array, Array]:
    """Number the distinct rows of integer columns (each at least -1) in sorted order.

    Returns a row for each number, and the number of each row.
    """
    if not len(columns[0]):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    key = np.add(columns[0], 1, dtype=np.int64)  # each row as one number, below `size`
    size = int(key[key.argmax()]) + 1  # on a short array, `argmax` is several times as fast as `max`
    for column in columns[1:]:
        radix = int(column[column.argmax()]) + 2
        if size * radix >= 2**62:
            seen, key = np.unique(key, return_inverse=True)
            size = len(seen)
        key *= radix
        key += column
        key += 1
        size *= radix
    if size <= 4 * len(key) + 1000:  # few enough keys to count instead of sorting
        is_used = np.zeros(size, bool)
        is_used[key] = True
        [used] = is_used.nonzero()
        by_key = np.empty(size, np.int64)  # first a row with that key, and then the key's number
        by_key[key] = np.arange(len(key))
        rows = by_key[used]
        by_key[used] = np.arange(len(used))
        return rows, by_key[key]
    return _ranks(key)


def _ranks(key: Array) -> tuple[Array, Array]:
    """`distinct` for one column, by sorting."""
    order = key.argsort(kind="stable")
    key = key[order]
    fresh = np.ones(len(key), bool)
    fresh[1:] = key[1:] != key[:-1]
    number = np.empty(len(key), np.int64)
    number[order] = fresh.cumsum() - 1
    return order[fresh], number


def order_within(groups: Array, values: Array) -> Array:
    """The stable order by value within each of the sorted groups."""
    sizes = np.bincount(groups)
    if len(groups) < 500 or len(sizes) * sizes.max() > 4 * len(groups) or values.dtype == object:
        return np.lexsort((values, groups))
    # Many short rows sort much faster than one long one. The padding is NaN, which stays behind everything.
    used = np.arange(sizes.max()) < sizes[:, None]
    padded = np.full(used.shape, np.nan)
    padded[used] = values
    return (padded.argsort(kind="stable") + (sizes.cumsum() - sizes)[:, None])[used]


def sum_by(groups: Array, values: Array, count: int) -> Array:
    """The sum of each group; 0 for an empty one."""
    if values.dtype == np.float64 and len(values):
        return np.bincount(groups, values, count)
    sums = np.zeros(count, dtype=values.dtype)
    np.add.at(sums, groups, values)
    return sums


def best_by(choose: np.ufunc, groups: Array, values: Array, count: int) -> Array:
    """The np.minimum or np.maximum of each group; 0 for an empty one."""
    best = np.zeros(count, dtype=values.dtype)
    best[groups] = values
    choose.at(best, groups, values)
    return best


def argmin_by(groups: Array, values: Array, count: int) -> Array:
    """The first position of each group's least value. No group may be empty."""
    hits = np.flatnonzero(values == best_by(np.minimum, groups, values, count)[groups])
    return best_by(np.minimum, groups[hits], hits, count)


def components(one: Array, other: Array, count: int) -> Array:
    """The least vertex of each vertex's component, by hooking and pointer jumping."""
    root = np.arange(count)
    while (root[one] != root[other]).any():
        np.minimum.at(root, np.maximum(root[one], root[other]), np.minimum(root[one], root[other]))
        while (root != root[root]).any():
            root = root[root]
    return root


def fingerprints(groups: Array, count: int, *columns: Array) -> Array:
    """Number the groups so that those with the same set of rows get the same number, by a 64-bit hash."""
    mixed = np.zeros(len(groups), np.uint64)
    for column in columns:  # splitmix64
        mixed = (mixed ^ column.astype(np.uint64)) + 0x9E3779B97F4A7C15
        mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9
        mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB
        mixed ^= mixed >> 31
    return _ranks(sum_by(groups, mixed, count))[1]
