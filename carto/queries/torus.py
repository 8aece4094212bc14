"""TopoManager's questions, about a torus or mesh that the request describes."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from carto import grid
from carto.fabric.torus import Order, Torus, TorusSpec
from carto.integers import integer, integers, one_each
from carto.queries.query import Parameters, query
from carto.queries.rank_lists import (
    CoordsList,
    RankList,
    Ranks,
    RanksOrAll,
    many,
    many_coords,
    many_ranks,
)
from carto.queries.site import Site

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


class TorusPlaces(OnTorus, frozen=True):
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


class Midway(OnTorus, frozen=True):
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


@query("POST /v1/torus/preset")
def preset(site: Site, ask: Preset) -> TorusLayout:
    """Describe one of TopoManager's machines: a ring, a 3D torus or a Blue Gene/Q partition."""
    if ask.name == "bgq":
        return TorusLayout.of(Torus.bgq(ask.dims, ask.ranks_per_node, ask.order))
    count = 1 if ask.name == "ring" else 3
    dims = [*one_each(tuple(ask.dims), "dims", count), 1, 1][:3]
    return TorusLayout.of(Torus(dims, ranks_per_node=ask.ranks_per_node, order=ask.order))


@query("POST /v1/torus/get")
def get(site: Site, ask: OnTorus) -> TorusLayout:
    """Give a machine's sizes, wrapping and rank order."""
    return TorusLayout.of(ask.torus.build())


@query("POST /v1/torus/coords", slow=many_ranks)
def coords(site: Site, ask: TorusRanks) -> CoordsList:
    """Turn ranks into coordinates, which end with the place in the node."""
    return CoordsList(ask.torus.build().coords_of(ask.ranks))


@query("POST /v1/torus/rank", slow=many_coords)
def rank(site: Site, ask: TorusPlaces) -> RankList:
    """Turn coordinates into ranks."""
    return RankList(ask.torus.build().ranks_at(ask.coords))


@query("POST /v1/torus/hops", slow=lambda site, ask: many(ask.targets))
def hops(site: Site, ask: RankPairs) -> Hops:
    """Count the hops from one rank to many, or within many pairs."""
    torus = ask.torus.build()
    if isinstance(ask.source, list):
        return Hops(torus.hops_between(ask.source, ask.targets))
    source = integer(ask.source, "from", 0, torus.size)
    return Hops(torus.hops_to(source, integers(ask.targets, "to", 0, torus.size)))


@query("POST /v1/torus/sort", slow=many_ranks)
def sort(site: Site, ask: Candidates) -> ByHops:
    """Sort ranks by their hops from one rank. Ties keep their order."""
    indices = ask.torus.build().sort_by_hops(ask.rank, ask.ranks)
    return ByHops(indices, [ask.ranks[index] for index in indices])


@query("POST /v1/torus/closest", slow=many_ranks)
def closest(site: Site, ask: Candidates) -> Closest:
    """Pick the first of the candidates that is nearest to a rank."""
    torus = ask.torus.build()
    index = torus.closest(ask.rank, ask.ranks)
    return Closest(index, ask.ranks[index], torus.hops(ask.rank, ask.ranks[index]))


@query("POST /v1/torus/are-neighbors", slow=many_ranks)
def are_neighbors(site: Site, ask: Midway) -> AreNeighbors:
    """Tell which ranks lie within some hops of the midpoint of two others.

    As in TopoManager, the midpoint ignores wrapping, and the hops to it do not.
    """
    torus = ask.torus.build()
    found = torus.hops_to(torus.midpoint(*ask.between), ask.ranks)
    return AreNeighbors([count <= ask.distance for count in found])


@query("POST /v1/torus/axis-hops", slow=lambda site, ask: many(ask.offsets))
def axis_hops(site: Site, ask: AxisOffsets) -> Hops:
    """Count the hops that cover offsets along one dimension."""
    length, offsets = integer(ask.length, "length", 1), integers(ask.offsets, "offsets")
    return Hops([grid.axis_hops(offset, length, ask.wrap) for offset in offsets])
