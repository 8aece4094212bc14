"""Rank and coordinate arithmetic, for MPI grids, tori and folded shapes alike.

A method whose types say N takes an integer or, for mapping, a signed numpy array. Everything else
must work without numpy, so there are also methods for plain lists. Nothing here checks a rank;
the callers do.
"""

from collections.abc import Iterable, Sequence
from math import prod
from operator import add, mul
from typing import TYPE_CHECKING, Self, TypeVar

from carto.errors import TooLarge
from carto.integers import integers

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

MAX_DIMENSIONS = 64
MAX_RANKS = 1 << 53  # every JSON reader keeps integers exact up to here
_CHUNK = 1 << 14  # ranks at a time, so that a table is never held twice

N = TypeVar("N", int, "NDArray[int64]")


def lengths(dims: Iterable[int], name: str = "dims") -> tuple[int, ...]:
    """`dims`, checked as the shape of a grid."""
    found = integers(dims, name, 1, most=MAX_DIMENSIONS)
    if max(found, default=1) > MAX_RANKS or prod(found) > MAX_RANKS:
        raise TooLarge(f"{name} multiply to more than {MAX_RANKS:,} ranks")
    return found


class Grid:
    """Numbers the cells of a box. `order` lists the axes from slowest to fastest.

    >>> Grid.last_fastest([2, 3]).coords(4), Grid.first_fastest([2, 3]).coords(4)
    ([1, 1], [0, 2])
    """

    __slots__ = ("axes", "dims", "size", "strides")

    def __init__(self, dims: Sequence[int], order: Sequence[int]) -> None:
        strides, size = [0] * len(dims), 1
        for axis in reversed(order):
            strides[axis] = size
            size *= dims[axis]
        self.dims = tuple(dims)
        self.strides = tuple(strides)
        self.axes = tuple(zip(strides, dims, strict=True))
        self.size = size

    @classmethod
    def last_fastest(cls, dims: Sequence[int]) -> Self:
        return cls(dims, range(len(dims)))

    @classmethod
    def first_fastest(cls, dims: Sequence[int]) -> Self:
        return cls(dims, range(len(dims))[::-1])

    def coordinate(self, rank: N, axis: int) -> N:
        return rank // self.strides[axis] % self.dims[axis]

    def coords(self, rank: N) -> list[N]:
        return [rank // stride % length for stride, length in self.axes]

    def table(self, ranks: Sequence[int], axes: Iterable[int]) -> list[list[int]]:
        """`coords` for a list of ranks, along `axes` only."""
        chosen = [self.axes[axis] for axis in axes]
        rows: list[list[int]] = []
        for start in range(0, len(ranks), _CHUNK):
            chunk = ranks[start : start + _CHUNK]
            columns = [[rank // stride % length for rank in chunk] for stride, length in chosen]
            rows += map(list, zip(*columns, strict=True)) if columns else [[] for _ in chunk]
        return rows

    def rank(self, coords: Iterable[N]) -> N:
        rank: N = sum(map(mul, coords, self.strides))
        return rank

    def moved(self, rank: N, axis: int, steps: int) -> N:
        """The rank `steps` along an axis, going round at its ends."""
        stride, length = self.axes[axis]
        here = self.coordinate(rank, axis)
        return rank + ((here + steps % length) % length - here) * stride

    def stepped(self, ranks: Sequence[int], axis: int, steps: int, wraps: bool) -> list[int | None]:
        """`moved` for a list of ranks, with None past the end of an axis that does not wrap."""
        stride, length = self.axes[axis]
        steps = steps % length if wraps else max(-length, min(steps, length))
        block, jump = stride * length, steps * stride  # ranks in a block share all slower axes
        low, high = -jump, block - jump
        if wraps:
            return [r + jump if r % block < high else r - high for r in ranks]
        return [r + jump if low <= r % block < high else None for r in ranks]

    def neighbors(self, rank: int) -> set[int]:
        """The other ranks one step away, if every axis wraps."""
        axes = range(len(self.dims))
        return {self.moved(rank, axis, step) for axis in axes for step in (1, -1)} - {rank}

    def path(self, first: int, last: int) -> list[int]:
        """The ranks on the way, along one axis after another and the shorter way round each.

        >>> Grid.first_fastest([4, 4]).path(0, 7)
        [0, 3, 7]
        """
        ranks = [first]
        for axis, length in enumerate(self.dims):
            ahead = (self.coordinate(last, axis) - self.coordinate(first, axis)) % length
            for _ in range(min(ahead, length - ahead)):
                ranks.append(self.moved(ranks[-1], axis, 1 if 2 * ahead <= length else -1))
        return ranks

    def span(self, rank: int, axes: Iterable[int]) -> list[int]:
        """The ranks that differ from `rank` only along `axes`, ascending."""
        ranks = [rank]
        for axis in sorted(axes, key=self.strides.__getitem__, reverse=True):
            stride, length = self.axes[axis]
            back = self.coordinate(rank, axis) * stride
            offsets = range(-back, length * stride - back, stride)
            ranks = [start + offset for start in ranks for offset in offsets]
        return ranks

    def hops(self, first: N, second: N, wrap: Sequence[bool]) -> N:
        """The steps between two ranks. Axes past the end of `wrap` are free to cross."""
        total = (first - second) * 0
        for (stride, length), wraps in zip(self.axes, wrap, strict=False):
            offset = first // stride % length - second // stride % length
            total += axis_hops(offset, length, wraps)
        return total

    def hops_to(self, rank: int, others: Sequence[int], wrap: Sequence[bool]) -> list[int]:
        """`hops` for a list of ranks. On a short axis, a table is quicker than the formula."""
        totals = [0] * len(others)
        for (stride, length), wraps, here in zip(self.axes, wrap, self.coords(rank), strict=False):
            if length > len(others):
                steps = [axis_hops(r // stride % length - here, length, wraps) for r in others]
            else:
                table = [axis_hops(there - here, length, wraps) for there in range(length)]
                steps = [table[r // stride % length] for r in others]
            totals = list(map(add, totals, steps))
        return totals


def axis_hops(offset: N, length: int, wraps: bool) -> N:
    """The steps that cover `offset` along one axis, the shorter way round if it wraps.

    >>> axis_hops(-7, 8, wraps=True), axis_hops(-7, 8, wraps=False)
    (1, 7)
    """
    if not wraps:
        return abs(offset)
    half = length // 2
    return abs((offset + half) % length - half)
