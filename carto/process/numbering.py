"""From ranks to coordinates and back, checked, for one rank or for many."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from carto.errors import TooLarge
from carto.integers import MAX_LIST, integer, integers, listed, one_each
from carto.process.grid import Grid


class Numbering:
    """The base of Cart and Torus. Lists are converted axis by axis, which is much quicker."""

    __slots__ = ()
    _each_coordinate = "dimension"

    if TYPE_CHECKING:

        @property
        def grid(self) -> Grid: ...

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self.grid.size

    def coords(self, rank: int) -> list[int]:
        return self.grid.coords(self._rank(rank))

    def coords_of(self, ranks: Iterable[int] | None = None) -> list[list[int]]:
        """The coordinates of each of `ranks`, or of all."""
        return self.grid.table(self._ranks(ranks), range(len(self.grid.dims)))

    def all_ranks(self) -> range:
        """Raises TooLarge if they are more than one call takes."""
        if self.size > self._max_ranks:
            raise TooLarge(f"the list of all ranks has more than {self._max_ranks:,} entries")
        return range(self.size)

    def rank(self, coords: Iterable[int]) -> int:
        """The inverse of `coords`."""
        return self.grid.rank(self._checked_coords(coords, "coords"))

    def ranks_at(self, coords: Iterable[Iterable[int]]) -> list[int]:
        """The rank at each list of coordinates."""
        rows, dims = listed(coords, "coords", self._max_ranks), self.grid.dims
        if not self._are_valid(rows):
            rows = tuple(
                self._checked_coords(row, f"coords[{position}]")
                for position, row in enumerate(rows)
            )
        ranks = [0] * len(rows)
        for axis, stride in enumerate(self.grid.strides):
            length = dims[axis]
            ranks = [r + row[axis] % length * stride for r, row in zip(ranks, rows, strict=True)]
        return ranks

    def _is_periodic(self, axis: int) -> bool:
        """Whether a coordinate out of range goes round, or is an error."""
        return False

    @property
    def _max_ranks(self) -> int:
        """The most ranks in one call. A list of coordinates takes at least four numbers' memory."""
        return MAX_LIST // max(len(self.grid.dims), 4)

    def _rank(self, rank: int) -> int:
        return integer(rank, "rank", 0, self.grid.size)

    def _ranks(self, ranks: Iterable[int] | None, name: str = "ranks") -> Sequence[int]:
        if ranks is None:
            return self.all_ranks()
        return integers(ranks, name, 0, self.size, self._max_ranks)

    def _checked_coords(self, coords: Iterable[int], name: str) -> list[int]:
        dims = self.grid.dims
        inside = list(one_each(listed(coords, name), name, len(dims), self._each_coordinate))
        for axis, value in enumerate(inside):
            if type(value) is not int or not 0 <= value < dims[axis]:
                bounds = () if self._is_periodic(axis) else (0, dims[axis])
                inside[axis] = integer(value, f"{name}[{axis}]", *bounds) % dims[axis]
        return inside

    def _are_valid(self, rows: Sequence[Sequence[int]]) -> bool:
        """Whether `_checked_coords` would pass every row, found without a Python call for each."""
        dims = self.grid.dims
        if not set(map(type, rows)) <= {list, tuple} or set(map(len, rows)) != {len(dims)}:
            return False
        flat = list(chain.from_iterable(rows))
        return set(map(type, flat)) == {int} and all(
            min(column := flat[axis :: len(dims)]) >= 0 and max(column) < length
            for axis, length in enumerate(dims)
            if not self._is_periodic(axis)
        )
