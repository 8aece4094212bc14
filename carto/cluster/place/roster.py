"""The cluster's hosts as numbers, and the sets of them that are alike, sound or near each other."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import TypeVar
from weakref import WeakKeyDictionary

from carto.cluster.cluster import Cluster
from carto.cluster.crossing import on_fabric
from carto.cluster.fit import suspects
from carto.fabric.fabric import Fabric
from carto.fabric.levels import Path
from carto.host.host import Host
from carto.host.offers.stock import Hosts, members, union

K = TypeVar("K", bound=Hashable)

_rosters: "WeakKeyDictionary[Cluster, Roster]" = WeakKeyDictionary()


class Roster:
    """Host N is the cluster's Nth record. `places` has each one's name on the fabric."""

    def __init__(self, cluster: Cluster, fabric: Fabric | None, expected: Host | None) -> None:
        self.fabric, self.expected = fabric, expected
        self.records = records = cluster.records
        self.numbers = {record.name: host for host, record in enumerate(records)}
        self.everyone: Hosts = (1 << len(records)) - 1
        self.kinds = _sets(record.judged for record in records)
        self.faults = suspects(cluster, fabric, expected)
        self.unsound = self.named(self.faults)

        self.domains = {r.name: r.nvlink_domain for r in records if r.nvlink_domain}
        self.by_domain = list(_sets(record.nvlink_domain for record in records).values())

        self.levels = None if fabric is None else fabric.levels
        self.hosts_at = {} if fabric is None else _hosts_at(cluster, fabric)
        self.places = {host: place for place, host in self.hosts_at.items()}
        self.on_fabric = union(1 << host for host in self.places)
        self.fabric_domains = {
            place: domain
            for place, host in self.hosts_at.items()
            if (domain := records[host].nvlink_domain)
        }
        known = self.levels.paths if self.levels else {}
        self.paths = [known.get(self.places.get(host, "")) for host in range(len(records))]
        leaves = _sets(self.paths)
        self._leaves = list(leaves.values())
        self._zones = _zones(list(leaves), len(self.levels.spans) if self.levels else 0)
        self._unreadable = [entry.host for entry in cluster.unreadable]

    @cached_property
    def unsound_places(self) -> set[str]:
        """The fabric's names for the hosts that are not healthy, or whose record is unreadable."""
        silent = map(self.fabric.find_host, self._unreadable) if self.fabric is not None else ()
        faulty = {self.places[host] for host in members(self.unsound & self.on_fabric)}
        return faulty | {node.name for node in silent if node}

    def named(self, names: Iterable[str]) -> Hosts:
        bits = bytearray(b"0" * (len(self.records) + 1))
        for name in names:
            bits[self.numbers.get(name, -1)] = ord("1")
        return int(b"0" + bits[-2::-1], 2)

    def names(self, hosts: Hosts) -> list[str]:
        return [self.records[host].name for host in members(hosts)]

    def span(self, places: Sequence[str]) -> int | None:
        if len(places) == 1:
            return 0
        known = all(map(self.hosts_at.__contains__, places))
        return self.fabric.span(places) if self.fabric is not None and known else None

    def regions(self, cables: int | None) -> list[Hosts]:
        """The largest sets of hosts that are connected, or within so many cables."""
        if self.levels is None:
            return [self.on_fabric]
        level = sum(span <= (cables or span) for span in self.levels.spans[1:])
        return [union(map(self._leaves.__getitem__, zone)) for zone in self._zones[level]]

    def looseness(self, hosts: Hosts, count: int) -> tuple[int, int]:
        """The lowest level with a zone that has so many of the hosts, and the leaves they take."""
        sizes = [(hosts & leaf).bit_count() for leaf in self._leaves]
        if max(sizes, default=0) >= count:
            return 0, 1
        for level, zones in enumerate(self._zones[1:], 1):
            found = (sorted(map(sizes.__getitem__, zone), reverse=True) for zone in zones)
            if fitting := [own for own in found if sum(own) >= count]:
                return level, min(sum(n < count for n in accumulate(own)) + 1 for own in fitting)
        return len(self._zones), hosts.bit_count() < count


def roster_of(cluster: Cluster, fabric: Fabric | None, expected: Host | None = None) -> Roster:
    known = _rosters.get(cluster)
    if known is None or known.fabric is not fabric or known.expected is not expected:
        known = _rosters[cluster] = Roster(cluster, fabric, expected)
    return known


def _hosts_at(cluster: Cluster, fabric: Fabric) -> dict[str, int]:
    """By its name on the fabric, each host that has a cable there."""
    places, levels = on_fabric(cluster, fabric, cluster.records), fabric.levels
    return {
        place: host
        for host, place in enumerate(places)
        if place and (levels is None or place in levels.paths)
    }


def _zones(leaves: Sequence[Path], levels: int) -> list[list[list[int]]]:
    """At each level, the leaves of each zone."""
    return [list(map(members, _sets(path[n] for path in leaves).values())) for n in range(levels)]


def _sets(keys: Iterable[K | None]) -> dict[K, Hosts]:
    """For each key but None, the positions that have it."""
    found: dict[K, Hosts] = defaultdict(int)
    for position, key in enumerate(keys):
        if key is not None:
            found[key] |= 1 << position
    return found
