"""A shape laid over ranks, and the groups along each of its dimensions."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod

from msgspec import Struct

from carto.errors import BadInput
from carto.integers import check_answer_size, integer, integers, shown
from carto.process.grid import MAX_DIMENSIONS, Grid, lengths


class Group(Struct, frozen=True):
    """The ranks that differ from one rank only along a dimension: CTF's dim_comm."""

    dim: int
    np: int
    rank: int  # its place among the members
    color: int  # tells this group from the others along the same dimension
    members: list[int]


class Topology(Struct):
    """A shape over a group of `size` ranks. It serves wherever a shape does.

    >>> [group.members for group in Topology([2, 3]).groups(3)]
    [[2, 3], [1, 3, 5]]
    """

    lens: Sequence[int]
    size: int | None = None
    is_activated: bool = False

    def __post_init__(self) -> None:
        self.lens = lengths(self.lens, "lens")
        cells = prod(self.lens)
        if self.size is not None and integer(self.size, "size") != cells:
            raise BadInput(f"lens multiply to {cells:,}, but size is {shown(self.size)}")
        self.size = cells

    def __iter__(self) -> Iterator[int]:
        return iter(self.lens)

    @property
    def order(self) -> int:
        return len(self.lens)

    @property
    def lda(self) -> list[int]:
        """The step in rank along each dimension."""
        return list(Grid.first_fastest(self.lens).strides)

    def activate(self) -> None:
        self.is_activated = True

    def deactivate(self) -> None:
        self.is_activated = False

    def copy(self) -> "Topology":
        return Topology(self.lens, self.size, self.is_activated)

    def groups(self, rank: int, dims: Iterable[int] | None = None) -> list[Group]:
        """The group of `rank` along each of `dims`, or along all."""
        return self.groups_of([integer(rank, "rank", 0, self.size)], dims)[0]

    def groups_of(
        self, ranks: Iterable[int], dims: Iterable[int] | None = None
    ) -> list[list[Group]]:
        """`groups` for each of `ranks`."""
        grid = Grid.first_fastest(self.lens)
        ranks = integers(ranks, "ranks", 0, grid.size)
        dims = range(self.order) if dims is None else dims
        dims = integers(dims, "dims", 0, self.order, MAX_DIMENSIONS)
        self.groups_size(len(ranks), dims)
        return [[_group(grid, rank, dim) for dim in dims] for rank in ranks]

    def groups_size(self, count: int, dims: Iterable[int]) -> int:
        """How many numbers the groups of `count` ranks hold. Past the limit it raises TooLarge."""
        size = count * sum(self.lens[dim] + len(Group.__struct_fields__) - 1 for dim in dims)
        check_answer_size(size, "numbers")
        return size


def _group(grid: Grid, rank: int, dim: int) -> Group:
    stride, length = grid.axes[dim]
    color = rank // (stride * length) * stride + rank % stride
    return Group(dim, length, grid.coordinate(rank, dim), color, grid.span(rank, [dim]))
