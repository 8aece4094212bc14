"""CTF's torus folding. A shape is a list of lengths, and its first coordinate varies fastest."""

from typing import Annotated

from msgspec import Meta, Struct, field

from carto import folding
from carto.folding import ChainLink, Group, Proposal, Topology
from carto.folding.machines import KINDS
from carto.folding.shapes import factorizations_size, peel_permutations_size, peel_size
from carto.queries.query import Parameters, query
from carto.queries.rank_lists import THREAD_NUMBERS
from carto.queries.snapshot import Snapshot

Count = Annotated[int, Meta(description="The number of ranks", examples=[12])]
Lens = Annotated[list[int], Meta(description="A shape", examples=[[2, 3, 4]])]
Merged = Annotated[list[int], Meta(description="A coarser shape", examples=[[6, 4]])]
EdgeMap = Annotated[
    list[list[ChainLink]],
    Meta(
        description="A chain of links for each dimension of a tensor",
        examples=[[[{"dim": 0}, {"virtual": 5}], []]],
    ),
]
Members = Annotated[
    list[int], Meta(description="The ranks whose groups are wanted", examples=[[3]])
]


class OfCount(Parameters, frozen=True):
    np: Count


class OnMachine(OfCount, frozen=True):
    machine: Annotated[str, Meta(description=", ".join(KINDS), examples=["bgp"])] = "generic"


class OfShape(Parameters, frozen=True):
    lens: Lens


class ShapeRanks(OfShape, frozen=True):
    size: Annotated[int | None, Meta(description="Checked against the product of lens")] = None
    ranks: Members = field(default_factory=list)


class AmongShapes(OfShape, frozen=True):
    shapes: Annotated[list[list[int]], Meta(examples=[[[6, 4], [2, 3, 4]]])]


class Proposals(Parameters, frozen=True):
    proposals: Annotated[
        list[Proposal], Meta(examples=[[{"nvirt": 2, "topo": 0}, {"nvirt": 1, "topo": 4}]])
    ]


class TwoMaps(OfShape, frozen=True):
    map_a: EdgeMap
    map_b: EdgeMap = field(default_factory=list)
    ranks: Members = field(default_factory=list)


class TwoShapes(Parameters, frozen=True):
    keep: Lens
    change: Merged


class MorphParameters(Parameters, frozen=True):
    new: Lens
    old: Merged
    edge_map: EdgeMap


class FoldedTopology(Struct):
    """A shape, its step in rank along each dimension, and the groups of each rank asked about."""

    lens: list[int]
    order: int
    lda: list[int]
    is_activated: bool
    groups: list[list[Group]]

    @classmethod
    def of(cls, shape: Topology, ranks: list[int]) -> "FoldedTopology":
        return cls(list(shape), shape.order, shape.lda, shape.is_activated, shape.groups_of(ranks))


class Shapes(Struct):
    """Shapes, in CTF's order."""

    shapes: list[list[int]]


class ShapeIndex(Struct):
    """The index of the first match, or -1."""

    index: int


class BestTopology(Struct):
    """The `topo` of the best proposal."""

    topo: int


class FreeDims(Struct):
    """The dimensions that neither map uses, and along them the groups of each rank asked about."""

    count: int
    dims: list[int]
    sizes: list[int]
    groups: list[list[Group]]


class CanMorph(Struct):
    """Whether merging adjacent dimensions of `keep` gives `change`."""

    can_morph: bool


class Morphed(Struct):
    """The map, over the new shape."""

    edge_map: list[list[ChainLink]]


def _large_groups(_: Snapshot, params: ShapeRanks) -> bool:
    shape = Topology(params.lens, params.size)
    return shape.groups_size(len(params.ranks), range(shape.order)) > THREAD_NUMBERS


def _large_free_groups(_: Snapshot, params: TwoMaps) -> bool:
    dims = folding.free_dims(params.lens, params.map_a, params.map_b)
    return Topology(params.lens).groups_size(len(params.ranks), dims) > THREAD_NUMBERS


def _many_links(_: Snapshot, params: MorphParameters) -> bool:
    """Each link may turn into one for every new dimension."""
    return sum(map(len, params.edge_map)) * len(params.new) > THREAD_NUMBERS


@query("POST /v1/folding/physical")
def physical(snapshot: Snapshot, params: OnMachine) -> FoldedTopology:
    """Give the shape that CTF assumes for a kind of machine: get_phys_topo."""
    return FoldedTopology.of(folding.physical(params.np, params.machine), [])


@query(
    "POST /v1/folding/topology",
    slow=lambda snapshot, params: bool(params.ranks),
    isolated=_large_groups,
)
def topology(snapshot: Snapshot, params: ShapeRanks) -> FoldedTopology:
    """Lay a shape over ranks, and give their groups along each dimension: dim_comm."""
    return FoldedTopology.of(Topology(params.lens, params.size), params.ranks)


@query(
    "POST /v1/folding/factorizations",
    slow=True,
    isolated=lambda snapshot, params: factorizations_size(params.np) > THREAD_NUMBERS,
)
def factorizations(snapshot: Snapshot, params: OfCount) -> Shapes:
    """List every shape of a number of ranks: get_generic_topovec."""
    return Shapes(folding.factorizations(params.np))


@query(
    "POST /v1/folding/peel",
    slow=lambda snapshot, params: len(params.lens) > 8,
    isolated=lambda snapshot, params: peel_size(params.lens) > THREAD_NUMBERS,
)
def peel(snapshot: Snapshot, params: OfShape) -> Shapes:
    """List every result of merging adjacent dimensions: peel_torus."""
    return Shapes(folding.peel(params.lens))


@query(
    "POST /v1/folding/peel-permutations",
    slow=lambda snapshot, params: len(params.lens) > 5,
    isolated=lambda snapshot, params: peel_permutations_size(params.lens) > THREAD_NUMBERS,
)
def peel_permutations(snapshot: Snapshot, params: OfShape) -> Shapes:
    """List every result of reordering and merging dimensions: peel_perm_torus."""
    return Shapes(folding.peel_permutations(params.lens))


@query("POST /v1/folding/find", slow=True)
def find(snapshot: Snapshot, params: AmongShapes) -> ShapeIndex:
    """Find a shape in a list: find_topology."""
    return ShapeIndex(folding.find(params.lens, params.shapes))


@query("POST /v1/folding/best", slow=True)
def best(snapshot: Snapshot, params: Proposals) -> BestTopology:
    """Choose among the ranks' proposals: get_best_topo."""
    return BestTopology(folding.best(params.proposals))


@query("POST /v1/folding/free-dims", slow=True, isolated=_large_free_groups)
def free_dims(snapshot: Snapshot, params: TwoMaps) -> FreeDims:
    """Find the dimensions that two edge maps leave unused: extract_free_comms."""
    dims = folding.free_dims(params.lens, params.map_a, params.map_b)
    groups = Topology(params.lens).groups_of(params.ranks, dims)
    return FreeDims(len(dims), dims, [params.lens[dim] for dim in dims], groups)


@query("POST /v1/folding/can-morph")
def can_morph(snapshot: Snapshot, params: TwoShapes) -> CanMorph:
    """Tell whether one shape is a merger of another's adjacent dimensions."""
    return CanMorph(folding.can_morph(params.keep, params.change))


@query("POST /v1/folding/morph", slow=True, isolated=_many_links)
def morph(snapshot: Snapshot, params: MorphParameters) -> Morphed:
    """Restate an edge map in the dimensions of a finer shape: morph_topo."""
    return Morphed(folding.morph(params.new, params.old, params.edge_map))
