"""Laying a topology over a group of ranks."""

from collections.abc import Iterable

from carto.errors import BadInput
from carto.integers import check_answer_size, integer, integers, shown


def place_in_order(needed: int, size: int, ranks: Iterable[int] | None) -> list[int | None]:
    """The first `needed` of `size` ranks keep their numbers, and the rest get None."""
    size = integer(size, "size", 1)
    if needed > size:
        raise BadInput(f"the topology needs {needed:,} ranks, but size is {shown(size)}")
    if ranks is None:
        check_answer_size(size, "ranks")
        return [*range(needed), *[None] * (size - needed)]
    return [rank if rank < needed else None for rank in integers(ranks, "ranks", 0, size)]
