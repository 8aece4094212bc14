"""What the queries about lists of ranks share."""

from collections.abc import Sized
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from carto.process.numbering import Numbering

Ranks = Annotated[list[int], Meta(examples=[[0, 3]])]
RanksOrAll = Annotated[
    list[int] | None, Meta(description="All ranks if left out", examples=[[0, 3]])
]

_QUICK_RANKS = 500  # about a millisecond's work
THREAD_NUMBERS = 50_000  # an answer this large takes up to 20 ms and 5 MiB


class RankList(Struct):
    """One rank for each list of coordinates."""

    ranks: list[int]


class CoordsList(Struct):
    """The coordinates of each rank."""

    coords: list[list[int]]


class _HasRanks(Protocol):
    @property
    def ranks(self) -> Sized | None: ...


class _HasCoords(Protocol):
    @property
    def coords(self) -> Sized: ...


def many(ranks: Sized | None) -> bool:
    """Whether a list is long enough to make a query slow. None stands for all ranks."""
    return ranks is None or len(ranks) > _QUICK_RANKS


def many_ranks(_: object, params: _HasRanks) -> bool:
    return many(params.ranks)


def large_table(numbering: Numbering, ranks: Sized | None) -> bool:
    """Whether a row for each rank is too much for a thread. Past the limit it raises TooLarge."""
    rows = len(numbering.all_ranks() if ranks is None else ranks)
    return rows * max(len(numbering.grid.dims), 2) > THREAD_NUMBERS


def many_coords(_: object, params: _HasCoords) -> bool:
    return many(params.coords)
