"""A torus or mesh of nodes, or some of its nodes."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from carto.mapping.arrays import Array
from carto.process.grid import Grid, axis_hops

_TABLE_ENTRIES = 1 << 21
_TABLE_LENGTH = 1 << 16


class TorusNetwork:
    """The first axis varies fastest. With `subset`, node i is node subset[i] of the whole torus."""

    def __init__(
        self, dims: Sequence[int], wraps: Sequence[bool], subset: Array | None = None
    ) -> None:
        axes = [axis for axis, length in enumerate(dims) if length > 1]
        self.dims = [dims[axis] for axis in axes] or [1]
        self.wraps = [wraps[axis] for axis in axes] or [False]
        self.grid = Grid.first_fastest(self.dims)
        self.subset = subset
        self.count = self.grid.size if subset is None else len(subset)
        # Coordinates are packed so that one subtraction and one look-up cover several axes.
        self._strides: list[dict[int, int]] = []
        self._tables: list[Array] = []
        # An axis too long for a table is packed alone, after the others, and uses the formula.
        self._long = [axis for axis, length in enumerate(self.dims) if length > _TABLE_LENGTH]
        for axis, (length, wrap) in enumerate(zip(self.dims, self.wraps, strict=True)):
            if axis in self._long:
                continue
            offsets: Any = np.arange(1 - length, length, dtype=np.int32)
            hops = axis_hops(offsets, length, wrap)
            if not self._tables or len(self._tables[-1]) * len(hops) > _TABLE_ENTRIES:
                self._strides.append({})
                self._tables.append(np.zeros(1, np.float32))
            self._strides[-1][axis] = len(self._tables[-1])
            self._tables[-1] = np.add.outer(hops.astype(np.float32), self._tables[-1]).ravel()
        # Offsets of opposite sign are equally far, so half of each table is enough.
        self._tables = [table[len(table) // 2 :] for table in self._tables]
        self._strides += [{axis: 1} for axis in self._long]
        self.width = len(self._strides)

    def coords(self, nodes: Array) -> Array:
        return np.array(self.grid.coords(nodes if self.subset is None else self.subset[nodes]))

    def locate(self, nodes: Array) -> list[Array]:
        if self.count <= 4 * len(nodes):
            return [row.take(nodes) for row in self._located]
        return self._pack(nodes)

    def between(self, here: Sequence[Array], there: Sequence[Array]) -> Array:
        offsets = (a - b for a, b in zip(here, there, strict=True))
        hops = [table.take(np.abs(next(offsets))) for table in self._tables]
        for axis, offset in zip(self._long, offsets, strict=True):
            hops.append(axis_hops(offset, self.dims[axis], self.wraps[axis]).astype(np.float32))
        first, *rest = hops
        return np.asarray(sum(rest, first))

    @cached_property
    def _located(self) -> list[Array]:
        return self._pack(np.arange(self.count))

    def _pack(self, nodes: Array) -> list[Array]:
        coords = self.coords(nodes)
        return [np.sum([coords[a] * n for a, n in each.items()], 0) for each in self._strides]

    def tiers(self, nodes: Array) -> list[tuple[Array, float]]:
        return [(nodes, 1.0)]

    def unrolled(self, nodes: Array) -> Array:
        """Coordinates from 0, counted from the far side of the widest gap among `nodes`."""
        coords = self.coords(nodes)
        for row, length, wraps in zip(coords, self.dims, self.wraps, strict=True):
            held = np.unique(row)
            gaps = np.diff(held, prepend=held[-1] - length)
            row[:] = (row - held[gaps.argmax() if wraps else 0]) % length
        return coords

    def compact(self, count: int) -> Array:
        """`count` nodes that lie close together, those on the rim last."""
        if self.subset is None:
            sides = [1] * len(self.dims)
            while (volume := prod(sides)) < count:
                growing = [axis for axis, side in enumerate(sides) if side < self.dims[axis]]
                axis = min(growing, key=sides.__getitem__)
                step = 1 if len(growing) > 1 else -((volume - count) // (volume // sides[axis]))
                sides[axis] += step
            box = Grid.first_fastest(sides).coords(np.arange(count))
            return np.asarray(self.grid.rank(box))
        where = self.locate(np.arange(self.count))
        centres = range(0, self.count, -(-self.count // 32))
        around = (self.between(where, [row[centre] for row in where]) for centre in centres)
        tightest = min(around, key=lambda hops: np.partition(hops, count - 1)[:count].sum())
        return tightest.argsort(kind="stable")[:count]
