"""MPI's graph topology."""

from collections.abc import Iterable, Sequence
from operator import le
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import astuple, force_setattr

from carto.errors import BadInput
from carto.integers import MAX_LIST, check_answer_size, integer, integers, prefix, shown
from carto.process.group import GroupTopology
from carto.process.weights import checked_weights

MAX_EDGES = 1 << 25


class ProcessGraphSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """Who talks to whom, in the form that MPI_Graph_create takes."""

    index: Annotated[
        Sequence[int],
        Meta(description="How many neighbours ranks 0 to i have in all", examples=[[2, 3, 4, 6]]),
    ]
    edges: Annotated[
        Sequence[int],
        Meta(description="The lists of neighbours, end to end", examples=[[1, 3, 0, 3, 0, 2]]),
    ]
    weights: Annotated[
        Sequence[float] | None,
        Meta(description="Traffic on each entry of `edges`, for mapping", examples=[[1] * 6]),
    ] = None

    def build(self) -> "ProcessGraph":
        """Check the description."""
        return ProcessGraph(*astuple(self))


class ProcessGraph(ProcessGraphSpec, GroupTopology, frozen=True):
    """Who talks to whom. Order, repeats, self-loops and one-way edges are kept.

    >>> ProcessGraph(index=[2, 3, 4, 6], edges=[1, 3, 0, 3, 0, 2]).neighbors(3)
    [0, 2]
    """

    def __post_init__(self) -> None:
        index = integers(self.index, "index", 0)
        if not all(map(le, index, index[1:])):
            position = next(i for i in range(1, len(index)) if index[i] < index[i - 1])
            raise BadInput(f"index holds running totals, but it falls at index[{position}]")
        edges = integers(self.edges, "edges", 0, len(index), most=MAX_EDGES)
        if len(edges) != (total := index[-1] if index else 0):
            raise BadInput(f"index ends at {shown(total)}, but edges has {len(edges):,} entries")
        force_setattr(self, "index", index)
        force_setattr(self, "edges", edges)
        if self.weights is not None:
            force_setattr(self, "weights", checked_weights(self.weights, len(edges), "edge"))

    @property
    def size(self) -> int:
        return len(self.index)

    @property
    def nedges(self) -> int:
        return len(self.edges)

    def map(self, size: int, ranks: Iterable[int] | None = None) -> list[int | None]:
        """As `create`, except that MPI refuses to map an empty graph."""
        if not self.index:
            raise BadInput("a graph without nodes cannot be mapped")
        return self.create(size, ranks)

    def get(
        self, maxindex: int | None = None, maxedges: int | None = None
    ) -> tuple[list[int], list[int]]:
        """`index` and `edges`, each cut short on its own."""
        return prefix(self.index, maxindex, "maxindex"), prefix(self.edges, maxedges, "maxedges")

    def neighbors(self, rank: int, maxneighbors: int | None = None) -> list[int]:
        rank = integer(rank, "rank", 0, self.size)
        row = self.edges[self.index[rank - 1] if rank else 0 : self.index[rank]]
        return prefix(row, maxneighbors, "maxneighbors")

    def neighbor_count(self, rank: int) -> int:
        return self.neighbor_counts([integer(rank, "rank", 0, self.size)])[0]

    def neighbor_counts(self, ranks: Iterable[int] | None = None) -> list[int]:
        """`neighbor_count` for each of `ranks`, or for all."""
        index = self.index
        return [index[rank] - index[rank - 1] if rank else index[0] for rank in self._ranks(ranks)]

    def neighbors_of(
        self, ranks: Iterable[int] | None = None, maxneighbors: int | None = None
    ) -> list[list[int]]:
        """`neighbors` for each of `ranks`, or for all."""
        ranks = self._ranks(ranks)
        counts = self.neighbor_counts(ranks)
        if maxneighbors is not None:
            most = integer(maxneighbors, "maxneighbors", 0)
            counts = [min(count, most) for count in counts]
        check_answer_size(sum(counts), "neighbours", max(MAX_LIST, self.nedges))
        starts = [self.index[rank - 1] if rank else 0 for rank in ranks]
        return [list(self.edges[at : at + n]) for at, n in zip(starts, counts, strict=True)]

    def _ranks(self, ranks: Iterable[int] | None) -> Sequence[int]:
        return range(self.size) if ranks is None else integers(ranks, "ranks", 0, self.size)
