"""How many lengths a list of shapes would hold, so that a huge one is refused in advance.

A count is exact up to the limit, and may stop anywhere past it.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, combinations_with_replacement
from math import factorial, prod
from operator import mul

from carto.integers import MAX_LIST
from carto.process.factors import divisors


def in_factorizations(number: int) -> int:
    shapes, total = {1: 1}, {1: 0}
    for product in divisors(number)[1:]:
        rests = [rest for rest in shapes if product % rest == 0]
        shapes[product] = sum(map(shapes.__getitem__, rests))
        total[product] = sum(map(total.__getitem__, rests)) + shapes[product]
        if total[product] > MAX_LIST:
            return total[product]
    return total[number]


def in_peel(shape: Sequence[int]) -> int:
    """Each result keeps some of the cuts between dimensions, and on average half of them."""
    cuts = Counter(accumulate(shape[:-1], mul))  # a length of 1 repeats a cut
    return prod(count + 1 for count in cuts.values()) * (len(shape) + 1) // 2


def in_permuted_peel(shape: Sequence[int]) -> int:
    """Every order of every merger appears, so it is enough to visit the sorted ones."""
    total, level = 0, {tuple(sorted(shape))}
    while level:
        total += sum(orders(lens) * len(lens) for lens in level)
        if total > MAX_LIST:
            break
        level = {merged for lens in level for merged in _pair_merges(lens)}
    return total


def orders(shape: Sequence[int]) -> int:
    """The number of different permutations."""
    return factorial(len(shape)) // prod(map(factorial, Counter(shape).values()))


def _pair_merges(lens: tuple[int, ...]) -> list[tuple[int, ...]]:
    merges = []
    for first, second in combinations_with_replacement(set(lens), 2):
        rest = list(lens)
        rest.remove(first)
        if second in rest:
            rest.remove(second)
            merges.append(tuple(sorted([*rest, first * second])))
    return merges
