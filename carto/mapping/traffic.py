"""Who talks to whom, as arrays."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from carto.mapping.arrays import Array, run_starts
from carto.process.cart import Cart
from carto.process.graph import ProcessGraph


class GridShape(NamedTuple):
    """A grid without its dimensions of length 1."""

    lengths: Array
    periodic: Array
    weights: Array
    coords: Array  # a row for each dimension, a column for each rank


class Edges(NamedTuple):
    """Each pair once from either end, sorted by source. Those of rank r begin at starts[r]."""

    sources: Array
    targets: Array
    weights: Array
    starts: Array


class Traffic:
    """Weighted pairs of distinct ranks. `shape` is there if they form a grid."""

    def __init__(self, processes: Cart | ProcessGraph) -> None:
        self.size = processes.size
        self.shape = _shape(processes) if isinstance(processes, Cart) else None
        if isinstance(processes, ProcessGraph):
            self.first, self.second, self.weights = _graph_pairs(processes)
        elif self.shape:
            self.first, self.second, self.weights = _grid_pairs(self.shape)
        self.total = float(self.weights.sum())

    @cached_property
    def links(self) -> Edges:
        """Repeated pairs are merged, and the weights scaled to a mean of 1."""
        ends = np.concatenate([self.first, self.second]), np.concatenate([self.second, self.first])
        pairs = ends[0] * self.size + ends[1]
        order = pairs.argsort(kind="stable")
        distinct = run_starts(pairs[order])
        weights = np.add.reduceat(np.tile(self.weights, 2)[order], distinct)
        sources, targets = (end[order[distinct]] for end in ends)
        starts = sources.searchsorted(np.arange(self.size + 1))
        return Edges(sources, targets, (weights / weights.mean()).astype(np.float32), starts)


def _shape(cart: Cart) -> GridShape:
    axes = [axis for axis, length in enumerate(cart.dims) if length > 1]
    lengths = np.array(cart.dims, int)[axes]
    weights = np.array(cart.weights or [1] * cart.ndims, float)[axes]
    coords = np.indices(lengths.tolist(), np.int32).reshape(len(axes), cart.size)
    return GridShape(lengths, np.array(cart.periods, bool)[axes], weights, coords)


def _grid_pairs(shape: GridShape) -> tuple[Array, Array, Array]:
    """Each rank with its successor along each dimension."""
    ranks = np.arange(shape.coords.shape[1]).reshape(shape.lengths)
    firsts, seconds, counts = [np.empty(0, int)], [np.empty(0, int)], np.zeros(ranks.ndim, int)
    for axis in np.flatnonzero(shape.weights).tolist():
        talking = (*[slice(None)] * axis, slice(None if shape.periodic[axis] else -1))
        firsts.append(ranks[talking])
        seconds.append(np.roll(ranks, -1, axis)[talking])
        counts[axis] = firsts[-1].size
    first, second = (np.concatenate(ends, axis=None) for ends in (firsts, seconds))
    return first, second, shape.weights.repeat(counts)


def _graph_pairs(graph: ProcessGraph) -> tuple[Array, Array, Array]:
    first = np.arange(graph.size).repeat(np.diff(np.array(graph.index, int), prepend=0))
    second = np.array(graph.edges, int)
    weights = np.ones(len(second)) if graph.weights is None else np.array(graph.weights, float)
    talks = (first != second) & (weights > 0)
    return first[talks], second[talks], weights[talks]
