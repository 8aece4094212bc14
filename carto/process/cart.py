"""MPI's Cartesian topology."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import astuple, force_setattr

from carto.integers import check_answer_size, flags, integer, prefix
from carto.process.grid import Grid, lengths
from carto.process.group import GroupTopology
from carto.process.numbering import Numbering
from carto.process.weights import checked_weights


class CartSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """A grid of ranks, in which the last coordinate varies fastest."""

    dims: Annotated[Sequence[int], Meta(description="Lengths", examples=[[2, 3]])]
    periods: Annotated[
        Sequence[bool | Literal[0, 1]] | None,
        Meta(description="Whether each dimension wraps; none does", examples=[[False, True]]),
    ] = None
    weights: Annotated[
        Sequence[float] | None,
        Meta(description="Traffic along each dimension, for mapping", examples=[[1, 1]]),
    ] = None

    def build(self) -> "Cart":
        """Check the description. Requests hold the unchecked form, so decoding stays quick."""
        return Cart(*astuple(self))


class Cart(CartSpec, Numbering, GroupTopology, frozen=True, dict=True):
    """A grid of ranks, in which the last coordinate varies fastest.

    Periodic coordinates wrap, and the others must be in range.

    >>> grid = Cart([2, 3], periods=[False, True])
    >>> grid.coords(5), grid.rank([1, -1]), grid.shift(rank=0, direction=0, disp=1)
    ([1, 2], 5, (None, 3))
    """

    periods: Sequence[bool] = None  # type: ignore[assignment]  # filled in below

    def __post_init__(self) -> None:
        force_setattr(self, "dims", lengths(self.dims))
        periods = [False] * self.ndims if self.periods is None else self.periods
        force_setattr(self, "periods", flags(periods, "periods", self.ndims))
        if self.weights is not None:
            force_setattr(self, "weights", checked_weights(self.weights, self.ndims, "dimension"))

    @cached_property
    def grid(self) -> Grid:
        return Grid.last_fastest(self.dims)

    @property
    def ndims(self) -> int:
        return len(self.dims)

    def get(self, rank: int, maxdims: int | None = None) -> tuple[list[int], list[bool], list[int]]:
        """The lengths, the periods and the coordinates of `rank`."""
        coords = self.coords(rank, maxdims)
        return list(self.dims[:maxdims]), list(self.periods[:maxdims]), coords

    def coords(self, rank: int, maxdims: int | None = None) -> list[int]:
        coords = self.grid.coords(self._rank(rank))
        return coords if maxdims is None else prefix(coords, maxdims, "maxdims")

    def coords_of(
        self, ranks: Iterable[int] | None = None, maxdims: int | None = None
    ) -> list[list[int]]:
        return self.grid.table(self._ranks(ranks), prefix(range(self.ndims), maxdims, "maxdims"))

    def shift(self, rank: int, direction: int, disp: int = 1) -> tuple[int | None, int | None]:
        """The ranks `disp` behind and ahead along a dimension: None beyond an edge."""
        (source,), (dest,) = self._shifted([self._rank(rank)], direction, disp)
        return source, dest

    def shifts(
        self, ranks: Iterable[int] | None, direction: int, disp: int = 1
    ) -> tuple[list[int | None], list[int | None]]:
        """`shift` for each of `ranks`, or for all: the sources, and the destinations."""
        return self._shifted(self._ranks(ranks), direction, disp)

    def sub(self, remain_dims: Iterable[bool]) -> "Cart":
        """The grid that each of `sub_groups` forms."""
        keep = flags(remain_dims, "remain_dims", self.ndims)
        weights = None if self.weights is None else list(compress(self.weights, keep))
        return Cart(list(compress(self.dims, keep)), list(compress(self.periods, keep)), weights)

    def sub_groups(
        self, remain_dims: Iterable[bool], ranks: Iterable[int] | None = None
    ) -> list[list[int]]:
        """The ranks that agree on every dropped coordinate: all groups, or each rank's own."""
        keep = flags(remain_dims, "remain_dims", self.ndims)
        kept = [axis for axis in range(self.ndims) if keep[axis]]
        ranks = None if ranks is None else self._ranks(ranks)
        self.sub_groups_size(keep, ranks)
        if ranks is None:
            firsts = self.grid.span(0, set(range(self.ndims)).difference(kept))
        else:
            firsts = [
                rank - sum(self.grid.coordinate(rank, a) * self.grid.strides[a] for a in kept)
                for rank in ranks
            ]
        offsets = self.grid.span(0, kept) if firsts else []
        return [[first + offset for offset in offsets] for first in firsts]

    def sub_groups_size(self, remain_dims: Iterable[bool], ranks: Sequence[int] | None) -> int:
        """How many ranks `sub_groups` would list. Past the limit it raises TooLarge."""
        each = self.sub(remain_dims).size
        if ranks is None:
            check_answer_size(self.size, "ranks", self._max_ranks)
            return self.size
        check_answer_size(len(ranks) * each, "ranks")
        return len(ranks) * each

    def _is_periodic(self, axis: int) -> bool:
        return self.periods[axis]

    def _shifted(
        self, ranks: Sequence[int], direction: int, disp: int
    ) -> tuple[list[int | None], list[int | None]]:
        axis, disp = integer(direction, "direction", 0, self.ndims), integer(disp, "disp")
        wraps = self.periods[axis]
        behind = self.grid.stepped(ranks, axis, -disp, wraps)
        return behind, self.grid.stepped(ranks, axis, disp, wraps)
