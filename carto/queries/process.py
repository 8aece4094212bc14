"""MPI's process topologies. Each request describes its topology, so any replica can answer."""

from typing import Annotated

from msgspec import Meta, Struct

from carto.integers import check_answer_size
from carto.mapping import Machine, reorder
from carto.process.cart import CartSpec
from carto.process.dims import dims_create
from carto.process.graph import ProcessGraphSpec
from carto.queries.map import fabric_and_host
from carto.queries.query import Parameters, query
from carto.queries.rank_lists import (
    THREAD_NUMBERS,
    CoordsList,
    RankList,
    RanksOrAll,
    large_table,
    many,
    many_coords,
    many_ranks,
)
from carto.queries.snapshot import Snapshot

Size = Annotated[int, Meta(description="The number of ranks in the group", examples=[8])]
Limit = Annotated[int | None, Meta(description="Cut the list to this many", examples=[2])]
Reorder = Annotated[bool, Meta(description="Renumber the ranks to fit `machine`, if it is given")]
OnMachine = Annotated[Machine | None, Meta(description="Rank r of the group runs on its slot r")]


class DimsParameters(Parameters, frozen=True):
    nnodes: Annotated[int, Meta(description="The number of ranks", examples=[72])]
    dims: Annotated[list[int], Meta(description="Lengths, 0 where free", examples=[[0, 0]])]


class OnCart(Parameters, frozen=True):
    cart: CartSpec


class CartMap(OnCart, frozen=True):
    size: Size
    ranks: RanksOrAll = None
    machine: OnMachine = None


class CartCreate(CartMap, frozen=True):
    reorder: Reorder = False


class CartRanks(OnCart, frozen=True):
    ranks: RanksOrAll = None
    maxdims: Limit = None


class CartCoords(OnCart, frozen=True):
    coords: Annotated[list[list[int]], Meta(examples=[[[0, 1], [1, -1]]])]


class CartShift(OnCart, frozen=True):
    direction: Annotated[int, Meta(description="A dimension, from 0", examples=[1])]
    disp: Annotated[int, Meta(description="Steps along it", examples=[1])] = 1
    ranks: RanksOrAll = None


class CartSub(OnCart, frozen=True):
    remain_dims: Annotated[list[bool], Meta(examples=[[True, False]])]
    ranks: Annotated[
        list[int] | None,
        Meta(description="Give each one's group, instead of every group once", examples=[[0, 4]]),
    ] = None


class OnGraph(Parameters, frozen=True):
    graph: ProcessGraphSpec


class GraphMap(OnGraph, frozen=True):
    size: Size
    ranks: RanksOrAll = None
    machine: OnMachine = None


class GraphCreate(GraphMap, frozen=True):
    reorder: Reorder = False


class GraphGet(OnGraph, frozen=True):
    maxindex: Limit = None
    maxedges: Limit = None


class GraphRanks(OnGraph, frozen=True):
    ranks: RanksOrAll = None


class GraphNeighbors(GraphRanks, frozen=True):
    maxneighbors: Limit = None


class Dims(Struct):
    """The lengths, with the zeros filled."""

    dims: list[int]


class NewRanks(Struct):
    """Each rank's number in the topology, or null if it is left out."""

    ranks: list[int | None]


class CartSize(Struct):
    """How many dimensions and ranks a grid has."""

    ndims: int
    size: int


class CartLayout(Struct):
    """A grid, and the coordinates of each rank."""

    dims: list[int]
    periods: list[bool]
    coords: list[list[int]]


class Shifts(Struct):
    """Whom each rank receives from and sends to; null beyond an edge."""

    source: list[int | None]
    dest: list[int | None]


class SubGrids(Struct):
    """The grid that each group forms, and the groups' members by their new rank."""

    cart: CartSpec
    groups: list[list[int]]


class GraphSize(Struct):
    """The lengths of `index` and `edges`."""

    nnodes: int
    nedges: int


class GraphLists(Struct):
    """The two lists, each cut short on its own."""

    index: list[int]
    edges: list[int]


class NeighborLists(Struct):
    """Each rank's neighbours, in the order of `edges`."""

    neighbors: list[list[int]]


class NeighborCounts(Struct):
    """How many neighbours each rank has."""

    counts: list[int]


def _reorders(_: Snapshot, params: CartMap | GraphMap) -> bool:
    allowed = params.reorder if isinstance(params, CartCreate | GraphCreate) else True
    return allowed and params.machine is not None


def _reordered(snapshot: Snapshot, params: CartMap | GraphMap) -> NewRanks | None:
    if not (params.machine and _reorders(snapshot, params)):
        return None
    topology = params.cart if isinstance(params, CartMap) else params.graph
    fabric, host = fabric_and_host(snapshot, params.machine)
    ranks = reorder(topology, params.machine, params.size, params.ranks, fabric=fabric, host=host)
    return NewRanks(ranks)


def _long_mapping(snapshot: Snapshot, params: CartMap | GraphMap) -> bool:
    if _reorders(snapshot, params):
        return True
    if params.ranks is not None:
        return False
    check_answer_size(params.size, "ranks")
    return params.size > THREAD_NUMBERS


def _large_table(_: Snapshot, params: CartRanks | CartShift) -> bool:
    return large_table(params.cart.build(), params.ranks)


def _large_groups(_: Snapshot, params: CartSub) -> bool:
    cart = params.cart.build()
    return cart.sub_groups_size(params.remain_dims, params.ranks) > THREAD_NUMBERS


def _many_neighbors(_: Snapshot, params: GraphNeighbors) -> bool:
    """A request may name one rank with many neighbours many times."""
    return sum(params.graph.build().neighbor_counts(params.ranks)) > THREAD_NUMBERS


def _large_graph(_: Snapshot, params: OnGraph) -> bool:
    return many(params.graph.index) or many(params.graph.edges)


def _large_graph_or_many_ranks(snapshot: Snapshot, params: GraphMap | GraphRanks) -> bool:
    return _large_graph(snapshot, params) or many(params.ranks)


@query("POST /v1/dims", slow=lambda snapshot, params: params.nnodes > 1 << 16)
def dims(snapshot: Snapshot, params: DimsParameters) -> Dims:
    """Choose the most nearly cubic grid for a number of ranks: MPI_Dims_create."""
    return Dims(dims_create(params.nnodes, params.dims))


@query("POST /v1/cart/create", slow=many_ranks, isolated=_long_mapping)
def cart_create(snapshot: Snapshot, params: CartCreate) -> NewRanks:
    """Lay a grid over a group of ranks: MPI_Cart_create."""
    return _reordered(snapshot, params) or NewRanks(
        params.cart.build().create(params.size, params.ranks)
    )


@query("POST /v1/cart/map", slow=many_ranks, isolated=_long_mapping)
def cart_map(snapshot: Snapshot, params: CartMap) -> NewRanks:
    """Give ranks their numbers in a grid: MPI_Cart_map."""
    return _reordered(snapshot, params) or NewRanks(
        params.cart.build().map(params.size, params.ranks)
    )


@query("POST /v1/cart/dims")
def cart_dims(snapshot: Snapshot, params: OnCart) -> CartSize:
    """Count a grid's dimensions and ranks: MPI_Cartdim_get."""
    cart = params.cart.build()
    return CartSize(cart.ndims, cart.size)


@query("POST /v1/cart/get", slow=many_ranks, isolated=_large_table)
def cart_get(snapshot: Snapshot, params: CartRanks) -> CartLayout:
    """Describe a grid and the coordinates of ranks in it: MPI_Cart_get."""
    cart = params.cart.build()
    lens, periods, _ = cart.get(0, params.maxdims)
    return CartLayout(lens, periods, cart.coords_of(params.ranks, params.maxdims))


@query("POST /v1/cart/coords", slow=many_ranks, isolated=_large_table)
def cart_coords(snapshot: Snapshot, params: CartRanks) -> CoordsList:
    """Turn ranks into coordinates: MPI_Cart_coords."""
    return CoordsList(params.cart.build().coords_of(params.ranks, params.maxdims))


@query("POST /v1/cart/rank", slow=many_coords)
def cart_rank(snapshot: Snapshot, params: CartCoords) -> RankList:
    """Turn coordinates into ranks, wrapping the periodic ones: MPI_Cart_rank."""
    return RankList(params.cart.build().ranks_at(params.coords))


@query("POST /v1/cart/shift", slow=many_ranks, isolated=_large_table)
def cart_shift(snapshot: Snapshot, params: CartShift) -> Shifts:
    """Find the ranks behind and ahead along a dimension: MPI_Cart_shift."""
    return Shifts(*params.cart.build().shifts(params.ranks, params.direction, params.disp))


@query("POST /v1/cart/sub", slow=True, isolated=_large_groups)
def cart_sub(snapshot: Snapshot, params: CartSub) -> SubGrids:
    """Split a grid into grids of fewer dimensions: MPI_Cart_sub."""
    cart = params.cart.build()
    return SubGrids(cart.sub(params.remain_dims), cart.sub_groups(params.remain_dims, params.ranks))


@query("POST /v1/process-graph/create", slow=_large_graph_or_many_ranks, isolated=_long_mapping)
def graph_create(snapshot: Snapshot, params: GraphCreate) -> NewRanks:
    """Lay a graph over a group of ranks: MPI_Graph_create."""
    return _reordered(snapshot, params) or NewRanks(
        params.graph.build().create(params.size, params.ranks)
    )


@query("POST /v1/process-graph/map", slow=_large_graph_or_many_ranks, isolated=_long_mapping)
def graph_map(snapshot: Snapshot, params: GraphMap) -> NewRanks:
    """Give ranks their numbers in a graph: MPI_Graph_map."""
    return _reordered(snapshot, params) or NewRanks(
        params.graph.build().map(params.size, params.ranks)
    )


@query("POST /v1/process-graph/dims", slow=_large_graph)
def graph_dims(snapshot: Snapshot, params: OnGraph) -> GraphSize:
    """Count a graph's nodes and edges: MPI_Graphdims_get."""
    graph = params.graph.build()
    return GraphSize(graph.size, graph.nedges)


@query("POST /v1/process-graph/get", slow=_large_graph)
def graph_get(snapshot: Snapshot, params: GraphGet) -> GraphLists:
    """Give back a graph's lists, or their beginnings: MPI_Graph_get."""
    return GraphLists(*params.graph.build().get(params.maxindex, params.maxedges))


@query(
    "POST /v1/process-graph/neighbors", slow=_large_graph_or_many_ranks, isolated=_many_neighbors
)
def graph_neighbors(snapshot: Snapshot, params: GraphNeighbors) -> NeighborLists:
    """List the neighbours of ranks: MPI_Graph_neighbors."""
    return NeighborLists(params.graph.build().neighbors_of(params.ranks, params.maxneighbors))


@query("POST /v1/process-graph/neighbor-count", slow=_large_graph_or_many_ranks)
def graph_neighbor_count(snapshot: Snapshot, params: GraphRanks) -> NeighborCounts:
    """Count the neighbours of ranks: MPI_Graph_neighbors_count."""
    return NeighborCounts(params.graph.build().neighbor_counts(params.ranks))
