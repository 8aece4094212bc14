"""The array types, and the sorting that every method here is built on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def sort_within(parts: Array, keys: Array) -> Array:
    """The indices that sort by part, and within a part by key. Keys run from 0 to 1.

    Sorting distinct integers is several times as fast as lexsort, and the same on every CPU.

    >>> sort_within(np.array([1, 0, 1, 0]), np.array([0.5, 0.9, 0.1, 0.2])).tolist()
    [3, 1, 2, 0]
    """
    index_bits = len(keys).bit_length()
    key_bits = min(62 - index_bits - int(parts.max(initial=0)).bit_length(), 52)
    if key_bits < 8:
        return np.lexsort((keys, parts))
    packed = (keys * ((1 << key_bits) - 1)).astype(np.int64)
    packed |= parts.astype(np.int64, copy=False) << key_bits
    packed <<= index_bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << index_bits) - 1
    return packed


def sort_by(parts: Array) -> Array:
    """The indices that sort by part, ascending within a part."""
    return sort_within(parts, np.zeros(len(parts)))


def run_starts(values: Array) -> Array:
    """Where each run of equal values starts.

    >>> run_starts(np.array([4, 4, 7, 9, 9])).tolist()
    [0, 2, 3]
    """
    return np.flatnonzero(np.concatenate(([True], values[1:] != values[:-1])))


def positions_in_runs(values: Array) -> tuple[Array, Array]:
    """For each value, its position in its run of equal values, and the length of that run."""
    starts = run_starts(values)
    lengths = np.diff(starts, append=len(values))
    return np.arange(len(values)) - starts.repeat(lengths), lengths.repeat(lengths)


def inverse(order: Array) -> Array:
    """The inverse of a permutation."""
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions


def disjoint_pairs(
    one: Array, other: Array, count: int, links: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """The pairs of numbers below `count` that share none, and no link, with an earlier pair."""
    turns, earliest = np.arange(len(one)), np.full(count, len(one))
    for ends in one, other:
        np.minimum.at(earliest, ends, turns)
    if links:
        np.minimum.at(earliest, links[0], earliest[links[1]])
    first = (earliest[one] == turns) & (earliest[other] == turns)
    return one[first], other[first]


def swap_changes(table: Array) -> Array:
    """For each two rows, what the sum of the diagonal gains if they change places."""
    moved = table - table.diagonal()[:, None]
    return np.asarray(moved + moved.T)


def components(adjacent: Array) -> Array:
    """For each node of a symmetric adjacency matrix, the lowest node that it is connected to.

    >>> components(np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0]], bool)).tolist()
    [0, 1, 0]
    """
    labels = np.full(len(adjacent), -1)
    for start in range(len(adjacent)):
        frontier = np.array([start] if labels[start] < 0 else [], int)
        while len(frontier):
            labels[frontier] = start
            frontier = np.flatnonzero(adjacent[frontier].any(0) & (labels < 0))
    return labels
