"""Tori and meshes, by formula: TopoManager's machines."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat
from string import ascii_uppercase
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import astuple, force_setattr

from carto.errors import BadInput, quoted
from carto.integers import flags, integer, integers, listed, one_each
from carto.process import grid
from carto.process.grid import Grid, lengths
from carto.process.numbering import Numbering

Order = Annotated[
    str | Sequence[int] | None,
    Meta(
        description="The axes from slowest to fastest, as letters (ABC... or XYZ, and T for the "
        "place in a node) or as numbers from 0, T's being the highest",
        examples=["ZYXT"],
    ),
]


class TorusSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """A grid of nodes. By default ranks fill a node, then the first dimension, then the next."""

    dims: Annotated[Sequence[int], Meta(description="Lengths, in nodes", examples=[[4, 3, 2]])]
    wrap: Annotated[
        Sequence[bool | Literal[0, 1]] | bool | None,
        Meta(description="Whether each dimension wraps; all do", examples=[[True, True, True]]),
    ] = None
    ranks_per_node: Annotated[int, Meta(examples=[2])] = 1
    order: Order = None

    def build(self) -> "Torus":
        """Check the description. Requests hold the unchecked form, so decoding stays quick."""
        return Torus(*astuple(self))


class Torus(TorusSpec, Numbering, frozen=True, dict=True):
    """A torus or mesh of nodes. Coordinates end with the place in the node, which adds no hops.

    Only hops go round: a rank or a coordinate out of range is an error.

    >>> torus = Torus([4, 3, 2], ranks_per_node=2)
    >>> torus.coords(29), torus.hops(0, 29)
    ([2, 0, 1, 1], 3)
    """

    _each_coordinate = "dimension and one for the place in the node"

    def __post_init__(self) -> None:
        dims, per_node = lengths(self.dims), integer(self.ranks_per_node, "ranks_per_node", 1)
        lengths([Grid.first_fastest(dims).size, per_node], "dims and ranks_per_node")
        wrap = True if self.wrap is None else self.wrap
        wrap = wrap if isinstance(wrap, Iterable) else [wrap] * len(dims)
        force_setattr(self, "dims", dims)
        force_setattr(self, "wrap", flags(wrap, "wrap", len(dims)))
        force_setattr(self, "ranks_per_node", per_node)
        force_setattr(self, "order", _axis_order(self.order, len(dims)))

    @classmethod
    def ring(cls, ranks: int) -> Self:
        """TopoManager's machine when only the rank count is known: `ranks` x 1 x 1."""
        return cls.xyz(ranks, 1, 1)

    @classmethod
    def xyz(cls, x: int, y: int, z: int, ranks_per_node: int = 1) -> Self:
        """TopoManager's 3D machine."""
        return cls([x, y, z], ranks_per_node=ranks_per_node)

    @classmethod
    def bgq(cls, dims: Iterable[int], ranks_per_node: int = 1, order: Order = None) -> Self:
        """A Blue Gene/Q partition, ABCDET by default. A to D wrap only in whole midplanes of 4."""
        sizes = one_each(lengths(dims), "dims", 5, "of A to E")
        wrap = [*(length % 4 == 0 for length in sizes[:4]), True]
        return cls(sizes, wrap, ranks_per_node, "ABCDET" if order is None else order)

    @cached_property
    def grid(self) -> Grid:
        """The numbering of the ranks: the machine's axes, and then the place in a node."""
        return Grid([*self.dims, self.ranks_per_node], _axis_order(self.order, len(self.dims)))

    @cached_property
    def wraps(self) -> tuple[bool, ...]:
        """`wrap`, with one flag for each dimension."""
        return listed(self.wrap, "wrap")

    @property
    def nodes(self) -> int:
        return self.size // self.ranks_per_node

    @property
    def has_multiple_ranks_per_node(self) -> bool:
        return self.ranks_per_node > 1

    def hops(self, first: int, second: int) -> int:
        return self.grid.hops(self._rank(first), self._rank(second), self.wraps)

    def hops_to(self, rank: int, ranks: Iterable[int] | None = None) -> list[int]:
        """The hops from `rank` to each of `ranks`, or to all."""
        return self.grid.hops_to(self._rank(rank), self._ranks(ranks), self.wraps)

    def hops_between(self, firsts: Iterable[int], seconds: Iterable[int]) -> list[int]:
        """The hops from each of `firsts` to the rank at the same place in `seconds`."""
        firsts = self._ranks(firsts, "from")
        seconds = one_each(tuple(self._ranks(seconds, "to")), "to", len(firsts), "rank in from")
        return list(map(self.grid.hops, firsts, seconds, repeat(self.wraps)))

    def sort_by_hops(self, rank: int, ranks: Iterable[int]) -> list[int]:
        """Indices into `ranks`, nearest first, ties in the order given."""
        hops = self.hops_to(rank, ranks)
        return sorted(range(len(hops)), key=hops.__getitem__)

    def closest(self, rank: int, ranks: Iterable[int]) -> int:
        """The index in `ranks` of the first one that is nearest."""
        if not (hops := self.hops_to(rank, ranks)):
            raise BadInput("ranks is empty, so none is closest")
        return hops.index(min(hops))

    def midpoint(self, first: int, second: int) -> int:
        """The rank at the mean coordinates, rounded down. As in TopoManager, nothing wraps."""
        ends = zip(self.coords(first), self.coords(second), strict=True)
        return self.grid.rank((a + b) // 2 for a, b in ends)

    def are_neighbors(self, rank: int, first: int, second: int, distance: int) -> bool:
        """Whether `rank` is within `distance` hops of the `midpoint` of `first` and `second`."""
        return self.hops(rank, self.midpoint(first, second)) <= integer(distance, "distance")

    @staticmethod
    def axis_hops(offset: int, length: int, wrap: bool = True) -> int:
        """The hops that cover `offset` along one dimension."""
        offset, length = integer(offset, "offset"), integer(length, "length", 1)
        return grid.axis_hops(offset, length, *flags([wrap], "wrap", 1))


def _axis_order(order: Order, ndims: int) -> tuple[int, ...]:
    if order is None:
        return *reversed(range(ndims)), ndims
    if not isinstance(order, str):
        axes = integers(order, "order", 0, ndims + 1)
        if sorted(axes) != list(range(ndims + 1)):
            raise BadInput(f"order must hold each axis from 0 to {ndims} once")
        return axes
    letters = order.strip().upper()
    alphabets = [a[:ndims] + "T" for a in (ascii_uppercase[:19], "XYZ") if ndims <= len(a)]
    for alphabet in alphabets:
        if len(letters) == len(alphabet) and set(letters) == set(alphabet):
            return tuple(map(alphabet.index, letters))
    valid = " or ".join(alphabets) or "numbers, as there are too few letters"
    raise BadInput(f"order is {quoted(order)}, but must be a permutation of {valid}")
