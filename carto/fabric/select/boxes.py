"""Which cells of a torus are free, and how many of them each box holds.

The tables here have an entry for each cell, with the last axis fastest. They are rebuilt one axis
at a time: `table[i::length]` is plane i of the fastest axis, and joining the planes makes that
axis the slowest. After a turn for each axis, the order is as it was.
"""

import sys
from array import array
from collections.abc import Iterable, Sequence
from itertools import compress

from carto.process.grid import Grid

Box = tuple[int, ...]  # its length along each axis; a box may wrap around the torus


class FreeCells:
    """`free` holds the coordinates of the free cells. `grid` numbers the entries of a table."""

    def __init__(self, dims: Sequence[int], free: Iterable[Sequence[int]]) -> None:
        self.grid = Grid.last_fastest(dims)
        self._flags = bytearray(self.grid.size)
        for coords in free:
            self._flags[self.grid.rank(coords)] = 1
        self._counts = array("I", list(self._flags))

    def counts(self, box: Box, margin: int = 0) -> Sequence[int]:
        """For each corner, the free cells in the box that starts there, widened by `margin`."""
        table = self._counts
        for side, length in zip(box[::-1], self.grid.dims[::-1], strict=True):
            table = _window_sums(table, length, -margin, min(side + 2 * margin, length))
        return table

    def inside(self, box: Box, corner: Sequence[int]) -> list[int]:
        """The free cells of the box at `corner`, numbered within it with the last axis fastest."""
        flags = self._flags
        for start, side, length in zip(corner[::-1], box[::-1], self.grid.dims[::-1], strict=True):
            flags = bytearray().join(flags[(start + i) % length :: length] for i in range(side))
        return list(compress(range(len(flags)), flags))


def _window_sums(table: "array[int]", length: int, start: int, width: int) -> "array[int]":
    """Along the fastest axis, turns plane i into the sum of `width` planes from i + `start` on.

    Each plane is read as one long integer, so that a single addition adds all of its entries. No
    sum is large enough to carry into the next entry.
    """
    planes = [int.from_bytes(table[i::length], sys.byteorder) for i in range(length)]
    plane_bytes = len(table) // length * table.itemsize
    window = sum(planes[i % length] for i in range(start, start + width))
    sums = array(table.typecode)
    for i in range(start, start + length):
        sums.frombytes(window.to_bytes(plane_bytes, sys.byteorder))
        window += planes[(i + width) % length] - planes[i % length]
    return sums
