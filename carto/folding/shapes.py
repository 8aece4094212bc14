"""Listing shapes, in CTF's order, since ranks name a shape to each other by its index."""

from collections.abc import Iterable

from carto.errors import TooLarge
from carto.folding import counts
from carto.integers import MAX_LIST
from carto.process.factors import divisors, factorable
from carto.process.grid import lengths

Shape = tuple[int, ...]


def factorizations(np: int) -> list[list[int]]:
    """Every ordered way to write `np` as a product of lengths of 2 or more.

    >>> factorizations(12)
    [[2, 2, 3], [2, 3, 2], [2, 6], [4, 3], [3, 2, 2], [3, 4], [6, 2], [12]]
    """
    np = factorable(np, "np")
    factorizations_size(np)
    factors = divisors(np)[1:]  # a divisor comes after its own divisors
    known: dict[int, list[list[int]]] = {1: [[]]}
    for number in factors:
        heads = [[head] for head in factors if number % head == 0]
        known[number] = [head + tail for head in heads for tail in known[number // head[0]]]
    return known[np]


def peel(shape: Iterable[int]) -> list[list[int]]:
    """The shape, and every result of multiplying adjacent lengths together.

    >>> peel([2, 3, 4])
    [[2, 3, 4], [6, 4], [2, 12], [24]]
    """
    lens = lengths(shape, "lens")
    peel_size(lens)
    return _peel_each([lens])


def peel_permutations(shape: Iterable[int]) -> list[list[int]]:
    """`peel` of every order of the dimensions, without repeats.

    >>> peel_permutations([2, 3])
    [[2, 3], [6], [3, 2]]
    """
    lens = lengths(shape, "lens")
    peel_permutations_size(lens)
    return _peel_each(_permutations(lens))


def factorizations_size(np: int) -> int:
    """How many lengths the list would hold. Like the next two, it may raise TooLarge."""
    np = factorable(np, "np")
    return _checked_size(counts.in_factorizations(np), f"the factorizations of {np:,}")


def peel_size(shape: Iterable[int]) -> int:
    lens = lengths(shape, "lens")
    return _checked_size(counts.in_peel(lens), f"the mergers of {len(lens)} dimensions")


def peel_permutations_size(shape: Iterable[int]) -> int:
    lens = lengths(shape, "lens")
    what = f"the orders and mergers of {len(lens)} dimensions"
    return _checked_size(counts.in_permuted_peel(lens), what)


def _checked_size(count: int, what: str) -> int:
    if count > MAX_LIST:
        raise TooLarge(f"{what} would hold more than {MAX_LIST:,} lengths, which is the limit")
    return count


def _permutations(shape: Shape) -> list[Shape]:
    queue, seen, wanted = [shape], {shape}, counts.orders(shape)
    for lens in queue:
        if len(queue) == wanted:
            break
        for j, moving in enumerate(lens):
            for k, other in enumerate(() if moving == 2 else lens):
                # A swap with an earlier length other than 2 was made at that one's turn.
                if other != moving and (k > j or other == 2):
                    swapped = list(lens)
                    swapped[j], swapped[k] = other, moving
                    if (new := tuple(swapped)) not in seen:
                        seen.add(new)
                        queue.append(new)
    return queue


def _peel_each(shapes: list[Shape]) -> list[list[int]]:
    found: dict[Shape, None] = {}

    def descend(lens: Shape, start: int) -> None:
        # Mergers left of `start`, and those of a shape found before, have all been found too.
        fresh = []
        for position in range(start, len(lens) - 1):
            merged = (*lens[:position], lens[position] * lens[position + 1], *lens[position + 2 :])
            if merged not in found:
                found[merged] = None
                fresh.append((merged, position))
        for merged, position in fresh:
            descend(merged, position)

    for shape in shapes:
        found[shape] = None
        descend(shape, 0)
    lists = []
    while found:  # each tuple is freed as its list is made
        lists.append(list(found.popitem()[0]))
    return lists[::-1]
