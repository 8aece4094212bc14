"""Laying a topology over a group of ranks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from carto.errors import BadInput
from carto.integers import check_answer_size, integer, integers, shown


class GroupTopology:
    """The base of Cart and ProcessGraph, which MPI lays over a group of ranks."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def size(self) -> int: ...

    def create(
        self, size: int, ranks: Iterable[int] | None = None, reorder: bool = False
    ) -> list[int | None]:
        """The topology's rank for each of `ranks` (all) in a group of `size`; None if left over.

        With no machine to fit, `reorder` changes nothing: `carto.mapping.reorder` takes one.
        """
        needed = self.size
        size = group_size(size, needed)
        if ranks is None:
            check_answer_size(size, "ranks")
            return [*range(needed), *[None] * (size - needed)]
        return [rank if rank < needed else None for rank in integers(ranks, "ranks", 0, size)]

    def map(self, size: int, ranks: Iterable[int] | None = None) -> list[int | None]:
        """The ranks that `create` gives."""
        return self.create(size, ranks)


def group_size(size: int, needed: int) -> int:
    """`size`, checked as that of a group which holds a topology of `needed` ranks."""
    size = integer(size, "size", 1)
    if needed > size:
        raise BadInput(f"the topology needs {needed:,} ranks, but size is {shown(size)}")
    return size
