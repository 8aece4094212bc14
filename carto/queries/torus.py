"""TopoManager's questions, about a torus or mesh that the request describes."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from carto.integers import integer, integers, one_each
from carto.process import grid
from carto.process.torus import Order, Torus, TorusSpec
from carto.queries.query import Parameters, query
from carto.queries.rank_lists import (
    THREAD_NUMBERS,
    CoordsList,
    RankList,
    Ranks,
    RanksOrAll,
    large_table,
    many,
    many_coords,
    many_ranks,
)
from carto.queries.snapshot import Snapshot

Rank = Annotated[int, Meta(examples=[29])]


class Preset(Parameters, frozen=True):
    name: Annotated[Literal["ring", "3d", "bgq"], Meta(examples=["bgq"])]
    dims: Annotated[
        list[int], Meta(description="One, three or five lengths", examples=[[4, 3, 1, 1, 2]])
    ]
    ranks_per_node: Annotated[int, Meta(examples=[2])] = 1
    order: Annotated[Order, Meta(examples=["ABCDET"])] = None


class OnTorus(Parameters, frozen=True):
    torus: TorusSpec


class TorusRanks(OnTorus, frozen=True):
    ranks: RanksOrAll = None


class TorusCoords(OnTorus, frozen=True):
    coords: Annotated[
        list[list[int]],
        Meta(description="Each ends with the place in the node", examples=[[[2, 0, 1, 1]]]),
    ]


class RankPairs(OnTorus, frozen=True):
    source: Annotated[
        int | list[int], Meta(description="One rank, or one for each of `to`", examples=[0])
    ] = field(name="from")
    targets: Annotated[list[int], Meta(examples=[[1, 6, 29]])] = field(name="to")


class Candidates(OnTorus, frozen=True):
    rank: Rank
    ranks: Ranks


class NearMidpoint(OnTorus, frozen=True):
    ranks: Ranks
    between: Annotated[tuple[int, int], Meta(description="Two ranks", examples=[[2, 6]])]
    distance: Annotated[int, Meta(description="The most hops from their midpoint", examples=[1])]


class AxisOffsets(Parameters, frozen=True):
    offsets: Annotated[list[int], Meta(examples=[[-7, 4]])]
    length: Annotated[int, Meta(examples=[8])]
    wrap: bool = True


class TorusLayout(Struct):
    """A machine with its defaults filled in. `torus` can go into any other request."""

    torus: TorusSpec
    nodes: int
    size: int
    has_multiple_ranks_per_node: bool

    @classmethod
    def of(cls, torus: Torus) -> "TorusLayout":
        return cls(torus, torus.nodes, torus.size, torus.has_multiple_ranks_per_node)


class Hops(Struct):
    """Hop counts, in the order asked."""

    hops: list[int]


class ByHops(Struct):
    """Indices into the `ranks` asked about, nearest first, and those ranks in that order."""

    indices: list[int]
    ranks: list[int]


class Closest(Struct):
    """The first nearest candidate: its index in `ranks`, its rank and its hops."""

    index: int
    rank: int
    hops: int


class AreNeighbors(Struct):
    """Whether each rank is near enough."""

    neighbors: list[bool]


def _many_steps(_: Snapshot, params: RankPairs | Candidates | NearMidpoint) -> bool:
    """Hops are summed over each rank and each dimension."""
    ranks = params.targets if isinstance(params, RankPairs) else params.ranks
    return len(ranks) * len(params.torus.dims) > 4 * THREAD_NUMBERS


@query("POST /v1/torus/preset")
def preset(snapshot: Snapshot, params: Preset) -> TorusLayout:
    """Describe one of TopoManager's machines: a ring, a 3D torus or a Blue Gene/Q partition."""
    if params.name == "bgq":
        return TorusLayout.of(Torus.bgq(params.dims, params.ranks_per_node, params.order))
    count = 1 if params.name == "ring" else 3
    dims = [*one_each(tuple(params.dims), "dims", count), 1, 1][:3]
    return TorusLayout.of(Torus(dims, ranks_per_node=params.ranks_per_node, order=params.order))


@query("POST /v1/torus/get")
def get(snapshot: Snapshot, params: OnTorus) -> TorusLayout:
    """Give a machine's sizes, wrapping and rank order."""
    return TorusLayout.of(params.torus.build())


@query(
    "POST /v1/torus/coords",
    slow=many_ranks,
    isolated=lambda snapshot, params: large_table(params.torus.build(), params.ranks),
)
def coords(snapshot: Snapshot, params: TorusRanks) -> CoordsList:
    """Turn ranks into coordinates, which end with the place in the node."""
    return CoordsList(params.torus.build().coords_of(params.ranks))


@query("POST /v1/torus/rank", slow=many_coords)
def rank(snapshot: Snapshot, params: TorusCoords) -> RankList:
    """Turn coordinates into ranks."""
    return RankList(params.torus.build().ranks_at(params.coords))


@query(
    "POST /v1/torus/hops", slow=lambda snapshot, params: many(params.targets), isolated=_many_steps
)
def hops(snapshot: Snapshot, params: RankPairs) -> Hops:
    """Count the hops from one rank to many, or within many pairs."""
    torus = params.torus.build()
    if isinstance(params.source, list):
        return Hops(torus.hops_between(params.source, params.targets))
    source = integer(params.source, "from", 0, torus.size)
    return Hops(torus.hops_to(source, integers(params.targets, "to", 0, torus.size)))


@query("POST /v1/torus/sort", slow=many_ranks, isolated=_many_steps)
def sort(snapshot: Snapshot, params: Candidates) -> ByHops:
    """Sort ranks by their hops from one rank. Ties keep their order."""
    indices = params.torus.build().sort_by_hops(params.rank, params.ranks)
    return ByHops(indices, [params.ranks[index] for index in indices])


@query("POST /v1/torus/closest", slow=many_ranks, isolated=_many_steps)
def closest(snapshot: Snapshot, params: Candidates) -> Closest:
    """Pick the first of the candidates that is nearest to a rank."""
    torus = params.torus.build()
    index = torus.closest(params.rank, params.ranks)
    return Closest(index, params.ranks[index], torus.hops(params.rank, params.ranks[index]))


@query("POST /v1/torus/are-neighbors", slow=many_ranks, isolated=_many_steps)
def are_neighbors(snapshot: Snapshot, params: NearMidpoint) -> AreNeighbors:
    """Tell which ranks lie within some hops of the midpoint of two others.

    As in TopoManager, the midpoint ignores wrapping, and the hops to it do not.
    """
    torus = params.torus.build()
    found = torus.hops_to(torus.midpoint(*params.between), params.ranks)
    return AreNeighbors([count <= params.distance for count in found])


@query("POST /v1/torus/axis-hops", slow=lambda snapshot, params: many(params.offsets))
def axis_hops(snapshot: Snapshot, params: AxisOffsets) -> Hops:
    """Count the hops that cover offsets along one dimension."""
    length, offsets = integer(params.length, "length", 1), integers(params.offsets, "offsets")
    return Hops([grid.axis_hops(offset, length, params.wrap) for offset in offsets])
