"""Ways to walk a job's grid of hosts, such that any stretch of the walk is a compact piece."""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations
from math import prod

MAX_ORDERS = 24  # of the dimensions
MAX_WIDTHS = 8


def sweeps(shape: Sequence[int]) -> Iterator[list[int]]:
    """Each is a snake through the dimensions in some order, or through strips of one of them.

    >>> list(sweeps([2, 2]))
    [[0, 1, 3, 2], [0, 2, 3, 1]]
    """
    axes = [range(0, prod(shape[: n + 1]), prod(shape[:n])) for n in range(len(shape))]
    for order in islice(permutations(axes), MAX_ORDERS):
        yield _snake([0], order)
        for cut in range(len(order) - 1):
            inner, axis = _snake([0], order[:cut]), order[cut]
            for width in _widths(len(axis)):
                walk: list[int] = []
                for turn, start in enumerate(range(0, len(axis), width)):
                    along = order[cut + 1][:: -1 if turn % 2 else 1]
                    walk += _snake(inner, [axis[start : start + width], along])
                yield _snake(walk, order[cut + 2 :])


def _snake(walk: list[int], axes: Sequence[range]) -> list[int]:
    for axis in axes:
        ways = walk, walk[::-1]
        walk = [offset + host for turn, offset in enumerate(axis) for host in ways[turn % 2]]
    return walk


def _widths(length: int) -> list[int]:
    """Those that cut it most evenly."""
    widths = {-(-length // strips) for strips in range(2, length)}
    return sorted(widths, key=lambda width: (-length % width, width))[:MAX_WIDTHS]
