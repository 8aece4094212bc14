"""Fabrics of switches and cables. No path passes through a host."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Self

from carto.fabric.cabling import Cabling
from carto.fabric.fabric import Fabric, Spread, check_spread
from carto.fabric.groups import Groups
from carto.fabric.levels import Levels
from carto.fabric.select import switched
from carto.graph.model import Link, both_ways
from carto.graph.names import natural
from carto.graph.paths import Router, cable_router

_MEASURED_GROUPS = 4  # each takes one search of the fabric


class SwitchedFabric(Fabric):
    def __init__(self, cabling: Cabling) -> None:
        super().__init__(cabling, _links(cabling))
        self._groups = Groups(self._nodes.values(), self.links)

    def indexed(self) -> Self:
        _ = self._router
        return self

    def hops(self, source: str, hosts: Iterable[str]) -> list[int | None]:
        source, names = self.find_node(source).name, self.host_names(hosts)
        groups = list(map(self._groups.of.__getitem__, names))
        distinct = list(set(groups))
        cables = dict(zip(distinct, self._cables_to(source, distinct), strict=True))
        return [0 if name == source else cables[g] for name, g in zip(names, groups, strict=True)]

    def spread(self, hosts: Iterable[str]) -> Spread:
        groups = [self._groups.of[name] for name in self.host_names(hosts)]
        rows = {group: row for row, group in enumerate(dict.fromkeys(groups))}
        check_spread(len(rows))
        return Spread([rows[group] for group in groups], self._table(list(rows)))

    def span(self, hosts: Iterable[str]) -> int | None:
        if len(names := self.host_names(hosts)) < 2:
            return 0
        groups = {self._groups.of[name] for name in names}
        if len(groups) <= _MEASURED_GROUPS:
            return max(cables or 0 for row in self._table(list(groups)) for cables in row)
        return next(zone.span for zone in self._groups.zones if groups <= zone.groups)

    @cached_property
    def levels(self) -> Levels:
        return Levels(self._groups, self.cabling.switch_levels())

    @cached_property
    def _router(self) -> Router:
        return cable_router(self._nodes, self.links, self._extend)

    def most_compact(self, count: int, candidates: set[str] | None) -> list[str]:
        groups = self._groups
        if candidates is None and self.cabling.nameless:
            candidates = set(self.cabling.schedulable())
        if candidates is None:
            free = list(map(len, groups.hosts))
        else:
            free = [len(candidates.intersection(hosts)) for hosts in groups.hosts]
        choice = switched.choose(groups.zones, free, count, self._table)
        if choice is None:
            raise self._shortage(count, sum(free), switched.most_connected(groups.zones, free))
        is_free = (groups.of if candidates is None else candidates).__contains__
        chosen = (islice(filter(is_free, groups.hosts[g]), n) for g, n in choice.taken.items())
        return sorted(chain.from_iterable(chosen), key=natural)

    def _table(self, groups: Sequence[int]) -> list[list[int | None]]:
        return [self._cables_to(self._groups.hosts[group][0], groups) for group in groups]

    def _cables_to(self, source: str, groups: Iterable[int]) -> list[int | None]:
        """The cables to a host of each group. In the source's own group, to another host."""
        members = map(self._groups.hosts.__getitem__, groups)
        targets = [hosts[-1] if hosts[0] == source else hosts[0] for hosts in members]
        return [cost.weight if cost else None for cost in self._router.costs(source, targets)]


def _links(cabling: Cabling) -> list[Link]:
    """Parallel cables make one link. Its bandwidth is their sum, if each one's is known."""
    widths: dict[tuple[str, str], float | None] = {}
    for cable in cabling.cables:
        ends = (cable.one, cable.other) if cable.one < cable.other else (cable.other, cable.one)
        so_far = widths.get(ends, 0.0)
        widths[ends] = so_far + cable.rate.gbps if cable.rate and so_far is not None else None
    return [
        link
        for (one, other), width in widths.items()
        if one != other
        for link in both_ways(one, other, 1, "cable", width)
    ]
