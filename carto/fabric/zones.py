"""A switched fabric as nested sets of hosts that are near each other.

A zone is the hosts within some number of cables of a switch. In a tree or a fat tree these are
its leaves, its pods and the whole. They may overlap, as when a host is under two leaves.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

_MAX_RADIUS = 16  # hosts that are connected but further apart all count as equally far
_MAX_ENTRIES = 1 << 21  # no more zones are made once they hold this many groups in all


class Zone(Struct, eq=False):
    """`groups` are sets of hosts with the same switches; no two are further apart than `span`."""

    groups: frozenset[int]
    span: int
    children: "Sequence[Zone]" = ()

    def size(self, hosts: Sequence[int]) -> int:
        """How many it holds, given so many of each group."""
        return sum(map(hosts.__getitem__, self.groups))


def islands(neighbors: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """The sets of switches that are connected."""
    found, seen = [], set[str]()
    for start in neighbors:
        if start not in seen:
            seen.add(start)
            island = [start]
            for name in island:  # the list grows as the search finds switches
                island += (new := [other for other in neighbors[name] if other not in seen])
                seen.update(new)
            found.append(island)
    return found


def zones(
    attached: Sequence[Iterable[str]],
    neighbors: Mapping[str, Iterable[str]],
    pairs: Iterable[tuple[int, int]],
) -> list[Zone]:
    """From each group's switches, each switch's neighbours, and the groups cabled to each other.

    Zone N is group N by itself. Each later one is at least as wide as those before it.
    """
    builder = _ZoneBuilder(len(attached))
    for pair in pairs:
        builder.union((builder.singles[group] for group in pair), 1)
    below: dict[str, list[Zone]] = defaultdict(list)
    for single, switches in zip(builder.singles, attached, strict=True):
        for name in switches:
            below[name].append(single)
    around = {name: builder.union(below[name], 2) for name in neighbors if name in below}
    for radius in range(2, _MAX_RADIUS):
        if (wider := builder.widen(around, neighbors, radius)) == around:
            break
        around = wider
    for island in islands(neighbors):
        if children := [around[name] for name in island if name in around]:
            builder.union(children, 2 * _MAX_RADIUS)
    return list(builder.zones.values())


class _ZoneBuilder:
    """Makes one Zone for each set of groups, however many switches have that set around them."""

    def __init__(self, groups: int) -> None:
        self.singles = [Zone(frozenset([group]), 0) for group in range(groups)]
        self.zones = {zone.groups: zone for zone in self.singles}
        self._order = {zone: index for index, zone in enumerate(self.singles)}
        self._unions: dict[tuple[Zone, ...], Zone] = {}
        self._entries = 0

    def union(self, children: Iterable[Zone], span: int) -> Zone:
        distinct = sorted(set(children), key=self._order.__getitem__)
        if len(distinct) == 1:
            return distinct[0]
        if (found := self._unions.get(key := tuple(distinct))) is None:
            self._entries += sum(len(child.groups) for child in distinct)
            groups = frozenset().union(*(child.groups for child in distinct))
            found = self._unions[key] = self.zones.setdefault(groups, Zone(groups, span, distinct))
            self._order.setdefault(found, len(self._order))
        return found

    def widen(
        self, around: dict[str, Zone], neighbors: Mapping[str, Iterable[str]], radius: int
    ) -> dict[str, Zone]:
        """The zone within `radius` cables of each switch, from those `around` them at one less."""
        near = {
            name: frozenset(filter(None, [around.get(name), *map(around.get, others)]))
            for name, others in neighbors.items()
        }
        # An odd span has a cable at its middle, as between two leaves that are cabled directly.
        for zone, others in dict.fromkeys((zone, near[name]) for name, zone in around.items()):
            for other in sorted(others, key=self._order.__getitem__):
                nested = zone.groups <= other.groups or other.groups <= zone.groups
                if not nested and self._entries < _MAX_ENTRIES:
                    self.union([zone, other], 2 * radius - 1)
        wider = dict(around)
        for name, children in near.items():
            if children and self._entries < _MAX_ENTRIES:
                wider[name] = self.union(children, 2 * radius)
        return wider
