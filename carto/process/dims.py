"""Choosing the most nearly cubic grid for a number of ranks."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cache
from math import prod

from carto.errors import BadInput
from carto.integers import integer, integers
from carto.process.factors import divisors, factorable
from carto.process.grid import MAX_DIMENSIONS


def dims_create(nnodes: int, dims: Iterable[int] | int) -> list[int]:
    """Fill the zeros of `dims`, largest first, so that the product is `nnodes`.

    The filled lengths have the least spread; among such, they come first lexicographically.
    A number in position of `dims` stands for that many zeros.

    >>> dims_create(72, [0, 0]), dims_create(6, [0, 3, 0])
    ([9, 8], [2, 3, 1])
    """
    nnodes = factorable(nnodes, "nnodes")
    if isinstance(dims, int):
        dims = [0] * min(integer(dims, "dims", 0), MAX_DIMENSIONS + 1)
    given = integers(dims, "dims", 0, nnodes + 1, most=MAX_DIMENSIONS)
    fixed, free = prod(filter(None, given)), given.count(0)
    if nnodes % fixed:
        raise BadInput(f"the lengths in dims multiply to no divisor of nnodes, {nnodes:,}")
    if not free and fixed != nnodes:
        raise BadInput(f"dims has no 0 to fill, and multiplies to {fixed:,}, not {nnodes:,}")
    filled = iter(_balanced(nnodes // fixed, free) if free else ())
    return [length or next(filled) for length in given]


def _balanced(number: int, count: int) -> tuple[int, ...]:
    ascending = sorted(divisors(number))

    @cache
    def first(rest: int, slots: int, low: int) -> tuple[int, ...] | None:
        """The lexicographically first falling factors of `rest` that are at least `low`."""
        if slots == 1 or rest == 1:
            return (rest,) * slots if rest >= low else None
        most = rest // low ** (slots - 1)
        for position in range(bisect_left(ascending, rest ** (1 / slots) - 0.01), len(ascending)):
            if (head := ascending[position]) > most:
                break
            if rest % head == 0:
                tail = first(rest // head, slots - 1, low)
                if tail and tail[0] <= head:
                    return head, *tail
        return None

    # Given a bound on the smallest factor, `first` minimises the largest. So try each bound.
    best = found = first(number, count, 1)
    assert best is not None  # number, 1, 1, ...
    while found:
        if found[0] - found[-1] < best[0] - best[-1]:
            best = found
        found = first(number, count, found[-1] + 1)
    return best
