"""Giving takers one item each: as evenly as their choices allow, and then as cheaply."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

Costs = Mapping[int, int]  # of each item that a taker accepts


def match(takers: Sequence[Costs]) -> list[int]:
    """The item of each taker. It adds them one at a time, along the cheapest chain of moves.

    >>> match([{0: 1, 1: 1}, {0: 1, 1: 5}])
    [1, 0]
    """
    # Takers with the same costs are one kind, which never gains by displacing its own.
    numbers: dict[tuple[tuple[int, int], ...], int] = {}
    kinds = [numbers.setdefault(tuple(costs.items()), len(numbers)) for costs in takers]
    costs_of = list(map(dict, numbers))
    holders: dict[int, Counter[int]] = defaultdict(Counter)
    load: Counter[int] = Counter()
    for kind in kinds:
        total = dict(costs_of[kind])
        came_from: dict[int, tuple[int, int]] = {}  # the item that a kind leaves for this one
        queue = list(total)
        for left in queue:  # grows as cheaper chains turn up
            for moved, count in holders[left].items():
                if count and moved != kind:
                    freed = total[left] - costs_of[moved][left]
                    for item, cost in costs_of[moved].items():
                        if item not in total or freed + cost < total[item]:
                            total[item], came_from[item] = freed + cost, (left, moved)
                            queue.append(item)
        item = min(total, key=lambda item: (load[item], total[item]))
        load[item] += 1
        while item in came_from:
            left, moved = came_from[item]
            holders[item][moved] += 1
            holders[left][moved] -= 1
            item = left
        holders[item][kind] += 1

    items: dict[int, list[int]] = defaultdict(list)
    for item in sorted(holders, reverse=True):
        for kind in holders[item].elements():
            items[kind].append(item)
    return [items[kind].pop() for kind in kinds]
