"""Choosing compact hosts on a switched fabric.

The narrowest domain that holds enough wins, and of those the fullest, so that large free ones
stay whole; a roomier one must save a leaf at no extra cost. Within it, the largest parts are taken
until one can hold the rest, which is chosen in the same way.
"""

from collections.abc import Callable, Iterable, Sequence
from heapq import heapify, heappop, heappush
from itertools import groupby

from msgspec import Struct

from carto.fabric.domains import Domain
from carto.fabric.select.exact import best_split
from carto.fabric.select.measured import Distances

_RIVALS = 32  # how many equally narrow domains are compared
_EXACT_COUNT = 2048  # the exact search takes time in proportion to these two multiplied
_EXACT_CANDIDATES = 4096
_MEASURED_GROUPS = 64  # each costs a search of the fabric
_SETTLED = 4  # how many of the starting points are improved

Table = Callable[[Sequence[int]], list[list[int | None]]]  # the cables between these groups


class Choice(Struct):
    """How many hosts to take of each group. `cost` sums the cables between all pairs."""

    taken: dict[int, int]
    cost: int

    @property
    def looseness(self) -> tuple[int, int]:
        return self.cost, len(self.taken)


def choose(domains: Sequence[Domain], free: list[int], count: int, table: Table) -> Choice | None:
    """`free` counts each group's candidates. None if no domain holds `count` of them."""
    fitting = _fitting(domains, free, count)
    if fitting and fitting[0][1].span % 2:  # these overlap, so that none is there to be spared
        options = (
            _measured(_fill(domain, free.copy(), count), domain, free, count, table)
            for _, domain in fitting[:_RIVALS]
        )
        return min(options, key=lambda choice: choice.looseness)
    # Odd spans mark an irregular fabric. Its spans are only bounds, and fit only breaks ties.
    irregular = any(domain.span % 2 for domain in domains)
    best, fewest = None, -(-count // max([1, *free]))
    for size, domain in fitting[:_RIVALS]:
        on_merit = irregular or size == fitting[0][0]
        if best and len(best.taken) == fewest and not on_merit:
            break
        choice = _fill(domain, free.copy(), count)
        if on_merit:
            choice = _improved(choice, domain, free, count)
        if (
            best is None
            or (on_merit and choice.looseness < best.looseness)
            or (len(choice.taken) < len(best.taken) and choice.cost <= best.cost)
        ):
            best, home = choice, domain
    if best and irregular:
        return _measured(best, home, free, count, table)
    return best


def most_connected(domains: Iterable[Domain], free: list[int]) -> int:
    return max((_size(domain, free) for domain in domains), default=0)


def _fitting(domains: Iterable[Domain], free: list[int], count: int) -> list[tuple[int, Domain]]:
    """The narrowest domains that hold enough, with their free hosts; the tightest fit first."""
    for _, level in groupby(domains, key=lambda domain: domain.span):
        if fitting := [(size, d) for d in level if (size := _size(d, free)) >= count]:
            return sorted(fitting, key=lambda fit: fit[0])
    return []


def _fill(domain: Domain, free: list[int], count: int) -> Choice:
    """Takes the hosts out of `free`."""
    if not domain.parts:
        (group,) = domain.groups
        free[group] -= count
        return Choice({group: count}, count * (count - 1))
    total, left, spare = Choice({}, 0), count, _size(domain, free) - count
    largest = [(*_rank(part, free), place) for place, part in enumerate(domain.parts)]
    heapify(largest)
    while left:
        *rank, place = heappop(largest)
        part = domain.parts[place]
        if list(now := _rank(part, free)) != rank:  # it overlaps a part that was taken
            heappush(largest, (*now, place))
            continue
        size = min(-now[0], left)
        if size == left and spare:
            _, part = _fitting(_within(domain), free, size)[0]
        choice = _fill(part, free, size)
        total.cost += choice.cost + size * (count - left) * domain.span
        for group, taken in choice.taken.items():
            total.taken[group] = total.taken.get(group, 0) + taken
        left -= size
    return total


def _improved(choice: Choice, domain: Domain, free: list[int], count: int) -> Choice:
    """Largest first can miss the best choice where both pods and their leaves are uneven."""
    within = _within(domain)
    is_tree = all(
        sum(len(part.groups) for part in whole.parts) == len(whole.groups)
        for whole in (domain, *within)
        if whole.parts
    )
    if count > _EXACT_COUNT or not is_tree or _is_unbeatable(choice, within, free, count):
        return choice
    parts, size = [], 0
    for part in sorted(domain.parts, key=lambda part: _rank(part, free)):
        if size < _EXACT_CANDIDATES:
            parts.append(part)
            size += _size(part, free)
    better = Choice(*best_split(parts, domain.span, free, count))
    return better if better.looseness < choice.looseness else choice


def _measured(choice: Choice, domain: Domain, free: list[int], count: int, table: Table) -> Choice:
    """By true distances, `choice` or a better one in the same domain."""
    groups = sorted(group for group in domain.groups if free[group])
    if not 1 < len(groups) <= _MEASURED_GROUPS:
        return choice
    rows = [[cables or 0 for cables in row] for row in table(groups)]
    distances = Distances(rows, [free[group] for group in groups])
    starts = [
        [choice.taken.get(group, 0) for group in groups],
        distances.trimmed(count),
        *(distances.grown(seed, count) for seed in range(len(groups))),
    ]
    ends = map(distances.settled, sorted(starts, key=distances.looseness)[:_SETTLED])
    hosts = min(ends, key=distances.looseness)
    taken = {group: n for group, n in zip(groups, hosts, strict=True) if n}
    return Choice(taken, distances.cost(hosts))


def _is_unbeatable(choice: Choice, within: list[Domain], free: list[int], count: int) -> bool:
    """Whether at every level it has as many pairs together as that level's largest parts hold."""
    taken = [choice.taken.get(group, 0) for group in range(len(free))]
    for _, level in groupby(within, key=lambda part: part.span):
        parts, left, most = list(level), count, 0
        for size in sorted((_size(part, free) for part in parts), reverse=True):
            most += min(size, left) ** 2
            left -= min(size, left)
        if sum(_size(part, taken) ** 2 for part in parts) < most:
            return False
    return True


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
