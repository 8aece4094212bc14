"""Choosing compact hosts on a switched fabric.

Of the narrowest zones that have enough free hosts, the one with the fewest is taken, so that large
free zones stay whole. One with more wins only if it needs fewer leaves and no more cables. Within
the zone, the largest children are taken until one can hold the rest, and so on downwards.
"""

from collections.abc import Callable, Iterable, Sequence
from heapq import heapify, heappop, heappush
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from carto.fabric.select.exact import all_pairs, best_split
from carto.fabric.select.measured import Distances
from carto.fabric.zones import Zone

_COMPARED_ZONES = 32  # how many equally narrow zones are compared
_EXACT_COUNT = 2048  # the exact search takes time in proportion to these two multiplied
_EXACT_CANDIDATES = 4096
_MEASURED_GROUPS = 64  # measuring a group takes one search of the fabric
_IMPROVED_STARTS = 4

Table = Callable[[Sequence[int]], list[list[int | None]]]  # the cables between these groups


class Choice(Struct):
    """How many hosts to take of each group. `cost` sums the cables between all pairs."""

    taken: dict[int, int]
    cost: int

    @property
    def looseness(self) -> tuple[int, int]:
        return self.cost, len(self.taken)


class _Fit(NamedTuple):
    size: int  # the free hosts of the zone
    zone: Zone


def choose(zones: Sequence[Zone], free: list[int], count: int, table: Table) -> Choice | None:
    """`free` counts each group's candidates. None if no zone holds `count` of them."""
    fitting = _fitting(zones, free, count)
    if not fitting:
        return None
    # Zones of an odd span overlap, so a tight fit would keep no other zone whole.
    if fitting[0].zone.span % 2:
        choices = (
            _measured(_fill(zone, free.copy(), count), zone, free, count, table)
            for _, zone in fitting[:_COMPARED_ZONES]
        )
        return min(choices, key=lambda choice: choice.looseness)
    # Any odd span shows that the fabric is irregular, and then spans are only upper bounds.
    irregular = any(zone.span % 2 for zone in zones)
    choice, zone = _best_fit(fitting[:_COMPARED_ZONES], free, count, irregular)
    return _measured(choice, zone, free, count, table) if irregular else choice


def _best_fit(
    fitting: list[_Fit], free: list[int], count: int, irregular: bool
) -> tuple[Choice, Zone]:
    """The tightest fits compete by cables. On an irregular fabric, all do."""
    tightest, best_zone = fitting[0]
    best = _improved(_fill(best_zone, free.copy(), count), best_zone, free, count)
    fewest_groups = -(-count // max(free))
    for size, zone in fitting[1:]:
        if irregular or size == tightest:
            choice = _improved(_fill(zone, free.copy(), count), zone, free, count)
            is_better = choice.looseness < best.looseness
        elif len(best.taken) == fewest_groups:
            break
        else:
            choice = _fill(zone, free.copy(), count)
            is_better = len(choice.taken) < len(best.taken) and choice.cost <= best.cost
        if is_better:
            best, best_zone = choice, zone
    return best, best_zone


def most_connected(zones: Iterable[Zone], free: list[int]) -> int:
    return max((zone.size(free) for zone in zones), default=0)


def _fitting(zones: Iterable[Zone], free: list[int], count: int) -> list[_Fit]:
    """The narrowest zones that have enough free hosts, those with the fewest first."""
    for _, level in groupby(zones, key=lambda zone: zone.span):
        if fitting := [_Fit(size, zone) for zone in level if (size := zone.size(free)) >= count]:
            return sorted(fitting, key=lambda fit: fit.size)
    return []


def _fill(zone: Zone, free: list[int], count: int) -> Choice:
    """Chooses from the largest children first, and subtracts the chosen hosts from `free`."""
    if not zone.children:
        (group,) = zone.groups
        free[group] -= count
        return Choice({group: count}, count * (count - 1))
    total, left, spare = Choice({}, 0), count, zone.size(free) - count
    largest = [(*_priority(child, free), index) for index, child in enumerate(zone.children)]
    heapify(largest)
    while left:
        *priority, index = heappop(largest)
        child = zone.children[index]
        if list(now := _priority(child, free)) != priority:  # it overlaps a child that was taken
            heappush(largest, (*now, index))
            continue
        size = min(-now[0], left)
        if size == left and spare:
            _, child = _fitting(_within(zone), free, size)[0]
        choice = _fill(child, free, size)
        total.cost += choice.cost + size * (count - left) * zone.span
        for group, taken in choice.taken.items():
            total.taken[group] = total.taken.get(group, 0) + taken
        left -= size
    return total


def _improved(choice: Choice, zone: Zone, free: list[int], count: int) -> Choice:
    """Runs the exact search, as `_fill` can miss the best where pods and leaves are both uneven."""
    within = _within(zone)
    is_tree = all(
        sum(len(child.groups) for child in whole.children) == len(whole.groups)
        for whole in (zone, *within)
        if whole.children
    )
    if count > _EXACT_COUNT or not is_tree or _is_unbeatable(choice, within, free, count):
        return choice
    children, size = [], 0
    for child in sorted(zone.children, key=lambda child: _priority(child, free)):
        if size < _EXACT_CANDIDATES:
            children.append(child)
            size += child.size(free)
    better = Choice(*best_split(children, zone.span, free, all_pairs(count)))
    return better if better.looseness < choice.looseness else choice


def _measured(choice: Choice, zone: Zone, free: list[int], count: int, table: Table) -> Choice:
    """`choice` or a better one in the same zone, judged by the real distances between groups."""
    groups = sorted(group for group in zone.groups if free[group])
    if not 1 < len(groups) <= _MEASURED_GROUPS:
        return choice
    rows = [[cables or 0 for cables in row] for row in table(groups)]
    distances = Distances(rows, [free[group] for group in groups])
    starts = [
        [choice.taken.get(group, 0) for group in groups],
        distances.trimmed(count),
        *(distances.grown(seed, count) for seed in range(len(groups))),
    ]
    ends = map(distances.improved, sorted(starts, key=distances.looseness)[:_IMPROVED_STARTS])
    hosts = min(ends, key=distances.looseness)
    taken = {group: n for group, n in zip(groups, hosts, strict=True) if n}
    return Choice(taken, distances.cost(hosts))


def _is_unbeatable(choice: Choice, within: list[Zone], free: list[int], count: int) -> bool:
    """Whether at every level it keeps as many pairs together as the largest zones there could."""
    taken = [choice.taken.get(group, 0) for group in range(len(free))]
    for _, level in groupby(within, key=lambda child: child.span):
        children, left, most = list(level), count, 0
        for size in sorted((child.size(free) for child in children), reverse=True):
            most += min(size, left) ** 2
            left -= min(size, left)
        if sum(child.size(taken) ** 2 for child in children) < most:
            return False
    return True


def _priority(zone: Zone, free: list[int]) -> tuple[int, int]:
    """The most free hosts first, and then those that are the least scattered."""
    counts = list(map(free.__getitem__, zone.groups))
    return -sum(counts), -sum(map(int.__mul__, counts, counts))


def _within(zone: Zone) -> list[Zone]:
    """Its children, their children and so on, narrowest first."""
    found, seen = list(zone.children), set(zone.children)
    for child in found:  # the list grows as children are found
        found += (new := [inner for inner in child.children if inner not in seen])
        seen.update(new)
    return sorted(found, key=lambda child: child.span)
