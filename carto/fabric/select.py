"""Choosing compact hosts on a switched fabric.

The narrowest domain that holds enough wins, and of those the fullest, so that large free ones
stay whole. Within it, the largest parts are taken until one can hold the rest, which is chosen
in the same way.
"""

from collections.abc import Iterable, Sequence
from heapq import heapify, heappop, heappush

from msgspec import Struct

from carto.fabric.domains import Domain

_RIVALS = 32  # how many equally narrow domains are compared


class Choice(Struct):
    """How many hosts to take of each group. `cost` sums the cables between all pairs."""

    taken: dict[int, int]
    cost: int


def choose(domains: Sequence[Domain], free: list[int], count: int) -> Choice | None:
    """`free` counts each group's candidates. None if no domain holds `count` of them."""
    fitting: list[tuple[int, int, Domain]] = []
    for place, domain in enumerate(domains):
        if fitting and domain.span > fitting[0][2].span:
            break
        if (size := _size(domain, free)) >= count:
            fitting.append((size, place, domain))
    if not fitting:
        return None
    fitting.sort()
    best = _fill(fitting[0][2], free.copy(), count)
    fewest = -(-count // max(free))
    for _, _, domain in fitting[1:_RIVALS]:  # a roomier one must save a leaf, at no extra cost
        if len(best.taken) > fewest:
            rival = _fill(domain, free.copy(), count)
            if len(rival.taken) < len(best.taken) and rival.cost <= best.cost:
                best = rival
    return best


def most_connected(domains: Iterable[Domain], free: list[int]) -> int:
    return max((_size(domain, free) for domain in domains), default=0)


def _fill(domain: Domain, free: list[int], count: int) -> Choice:
    """Takes the hosts out of `free`."""
    if not domain.parts:
        (group,) = domain.groups
        free[group] -= count
        return Choice({group: count}, count * (count - 1))
    total, left = Choice({}, 0), count
    largest = [(*_rank(part, free), place) for place, part in enumerate(domain.parts)]
    heapify(largest)
    while left:
        *rank, place = heappop(largest)
        part = domain.parts[place]
        if list(now := _rank(part, free)) != rank:  # it overlaps a part that was taken
            heappush(largest, (*now, place))
            continue
        size = min(-now[0], left)
        if size < left:
            choice = _fill(part, free, size)
        else:
            choice = choose(_within(domain), free, size) or Choice({}, 0)
            for group, taken in choice.taken.items():
                free[group] -= taken
        total.cost += choice.cost + size * (count - left) * domain.span
        for group, taken in choice.taken.items():
            total.taken[group] = total.taken.get(group, 0) + taken
        left -= size
    return total


def _rank(domain: Domain, free: list[int]) -> tuple[int, int]:
    """The most free hosts first, and then those that are the least scattered."""
    counts = list(map(free.__getitem__, domain.groups))
    return -sum(counts), -sum(map(int.__mul__, counts, counts))


def _size(domain: Domain, free: list[int]) -> int:
    return sum(map(free.__getitem__, domain.groups))


def _within(domain: Domain) -> list[Domain]:
    """Its parts, their parts and so on, narrowest first."""
    found, seen = list(domain.parts), set(domain.parts)
    for part in found:  # grows
        found += (new := [inner for inner in part.parts if inner not in seen])
        seen.update(new)
    return sorted(found, key=lambda part: part.span)
