"""The fabric that the hosts' own records show: their LLDP neighbours and NVLink domains.

A host hears only the switch at the end of its cable, so all above the leaves is unknown.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from carto.cluster.cluster import Cluster
from carto.errors import Infeasible
from carto.fabric.cabling import (
    HOST,
    NVLINK_DOMAIN,
    UNKNOWN_LEVELS,
    Adapter,
    Cable,
    Cabling,
    Rate,
    host,
    switch,
)
from carto.fabric.connections import place
from carto.fabric.hierarchy import Hierarchy, hierarchy
from carto.fabric.host_names import HostNames
from carto.fabric.levels import Levels
from carto.fabric.switched import SwitchedFabric
from carto.graph.details import FabricDetails, LldpNeighbor
from carto.graph.findings import Finding
from carto.graph.model import Node, Route
from carto.graph.names import natural
from carto.host.attachments import Attachment
from carto.host.warning import UNKNOWN_NEIGHBORS
from carto.words import counted, some

_LEAF = FabricDetails(level=0)


class LldpFabric(SwitchedFabric):
    """Hosts under different leaves have no distance, but a job may still span them."""

    def distance(self, source: str | Node, target: str | Node) -> Route:
        route = super().distance(source, target)
        if route.distance is not None:
            return route
        return replace(route, reason="no known leaf joins them, and LLDP shows no level above")

    def hierarchy(self) -> Hierarchy:
        """Slurm starts no job across trees, nor on hosts that are in none."""
        return hierarchy(_under_one_root(_with_own_leaves(self.cabling)))

    def span(self, hosts: Iterable[str]) -> int | None:
        """None unless one leaf, NVLink domain or cable joins them all."""
        names = self.host_names(hosts)
        groups = {self._groups.of[name] for name in names}
        joined = any(groups <= zone.groups for zone in self._groups.zones)
        return super().span(names) if joined else None

    @cached_property
    def levels(self) -> Levels:
        return self._rooted.levels

    def adapter(self, host: str, end: str) -> Adapter | None:
        return next((port for port in self._ports.of_host[host] if port.end == end), None)

    def most_compact(self, count: int, candidates: set[str] | None) -> list[str]:
        """A host without a known cable may have no working one."""
        free = self._host_names if candidates is None else candidates
        if len(cabled := free & self._cabled) < count:
            cause = f"only {len(cabled):,} of the {len(free):,} candidates have a known cable"
            raise Infeasible(f"cannot select {counted(count, 'host')}: {cause}")
        return self._rooted.most_compact(count, cabled)

    @cached_property
    def _cabled(self) -> set[str]:
        return {link.source for link in self.links}

    @cached_property
    def _rooted(self) -> SwitchedFabric:
        return SwitchedFabric(_under_one_root(self.cabling))


class _Cabled(NamedTuple):
    """All that the fabric takes from one record."""

    name: str
    attachments: tuple[Attachment, ...]
    nvlink_domain: str | None


_fabrics: "WeakKeyDictionary[Cluster, LldpFabric | None]" = WeakKeyDictionary()
_building = threading.Lock()


def fabric_of(cluster: Cluster) -> LldpFabric | None:
    """The leaves and NVLink domains that the records name, or None if they name none."""
    if cluster not in _fabrics:
        hosts = tuple(_Cabled(r.name, r.attachments, r.nvlink_domain) for r in cluster.records)
        with _building:
            _fabrics[cluster] = _fabric(hosts)
    return _fabrics[cluster]


@lru_cache(1)  # hosts write their records far more often than anyone moves a cable
def _fabric(hosts: tuple[_Cabled, ...]) -> LldpFabric | None:
    heard = [(h.name, own, own.neighbor) for h in hosts for own in h.attachments if own.neighbor]
    domains = sorted({h.nvlink_domain for h in hosts if h.nvlink_domain}, key=natural)
    if not (heard or domains):
        return None
    nodes = {h.name: host(h.name) for h in hosts}
    peers = _add_leaves(nodes, {far for _, _, far in heard})
    leaves = len(nodes) - len(hosts)
    ends = {(name, own.netdev): own.end for name, own, _ in heard}
    cables, adapters = {}, []
    for name, own, far in heard:
        peer, far_end = peers[far.switch, far.chassis], far.port
        if nodes[peer].type == HOST:
            far_end = ends.get((peer, far.port or ""), far.port)
        adapters.append(Adapter(name, peer, bandwidth_gbps=own.gbps, end=own.end))
        if (peer, far_end) not in cables:  # a cable between two hosts is heard at both ends
            cables[name, own.end] = Cable(name, peer, _rate(own.gbps), own.end, far_end)
    details = FabricDetails(description=NVLINK_DOMAIN, level=0)
    switches = {domain: _add_switch(nodes, f"nvlink-{domain}", details) for domain in domains}
    nvlinks = [Cable(h.name, switches[h.nvlink_domain]) for h in hosts if h.nvlink_domain]
    findings = [*_shared_ports(cables.values()), _unknown_levels(leaves, len(domains))]
    if heard:
        findings[:0] = _unheard(hosts)
    all_cables = [*cables.values(), *nvlinks]
    return LldpFabric(Cabling(list(nodes.values()), all_cables, adapters, findings=findings))


def _add_leaves(
    nodes: dict[str, Node], neighbors: Iterable[LldpNeighbor]
) -> dict[tuple[str, str | None], str]:
    """The node for each system name and chassis id. Switches often keep their factory's name."""
    chassis: dict[str, set[str | None]] = defaultdict(set)
    for neighbor in neighbors:
        chassis[neighbor.switch].add(neighbor.chassis)
    hosts, peers = HostNames(dict.fromkeys(nodes, ())), {}
    for name in sorted(chassis, key=natural):
        known = sorted(filter(None, chassis[name]))
        if len(known) > 1:
            for id in sorted(chassis[name], key=str):
                peers[name, id] = _add_switch(nodes, f"{name}@{id}" if id else name, _LEAF, id)
        else:
            fitting = hosts.fitting(name)
            peer = fitting[0] if len(fitting) == 1 else _add_switch(nodes, name, _LEAF, *known)
            peers |= {(name, id): peer for id in chassis[name]}
    return peers


def _add_switch(
    nodes: dict[str, Node], name: str, details: FabricDetails, alias: str | None = None
) -> str:
    while not name or name in nodes:
        name += "_"
    nodes[name] = switch(name, details, (alias,) if alias and alias != name else ())
    return name


@lru_cache(64)
def _rate(gbps: float | None) -> Rate | None:
    """Linux does not tell an Ethernet port's lanes."""
    return Rate(f"{gbps:g}GbE", 1, gbps) if gbps else None


def _unknown_levels(leaves: int, domains: int) -> Finding:
    shown = [f"{leaves:,} {'leaf' if leaves == 1 else 'leaves'}"] * bool(leaves)
    shown += [counted(domains, NVLINK_DOMAIN)] * bool(domains)
    unknown = "the levels above the leaves are" if leaves else "all switches are"
    what = " and ".join(shown) or "only cables between hosts"
    message = f"the hosts' records show {what}; {unknown} unknown"
    return Finding("note", UNKNOWN_LEVELS, None, message, fix="Name a fabric file with --fabric.")


def _unheard(hosts: Sequence[_Cabled]) -> Iterator[Finding]:
    silent = [(h.name, own.end) for h in hosts for own in h.attachments if not own.neighbor]
    if silent:
        ports = some([place(name, end) for name, end in silent])
        message = f"no LLDP neighbour is known for {counted(len(silent), 'working port')}: {ports}"
        affects = tuple(dict.fromkeys(name for name, _ in silent))
        fix = "Run lldpd on those hosts, let carto ask it, and turn LLDP on at their switches."
        yield Finding("warning", UNKNOWN_NEIGHBORS, None, message, affects, fix)


def _shared_ports(cables: Iterable[Cable]) -> Iterator[Finding]:
    users: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for cable in cables:
        if cable.other_end:
            users[cable.other, cable.other_end][cable.one] = None
    if shared := {port: list(hosts) for port, hosts in users.items() if len(hosts) > 1}:
        ports = some(
            [f"{place(name, port)} ({some(hosts)})" for (name, port), hosts in shared.items()]
        )
        affects = tuple(sorted({name for hosts in shared.values() for name in hosts}, key=natural))
        fix = "Unless they share a card, a record is old or copied: write theirs again."
        message = f"several hosts name the same switch port: {ports}"
        yield Finding("warning", "shared-port", None, message, affects, fix)


def _with_own_leaves(cabling: Cabling) -> Cabling:
    """A host that is under no switch gets one to itself, which puts it near no other host."""
    nodes = {node.name: node for node in cabling.nodes}
    placed = {cable.one for cable in cabling.cables if nodes[cable.other].type != HOST}
    added = [
        Cable(name, _add_switch(nodes, f"unknown-{name}", _LEAF))
        for name in cabling.host_names()
        if name not in placed
    ]
    cables = [*cabling.cables, *added]
    # Slurm's file names a host that has an adapter without its domain, so all get one.
    return Cabling(list(nodes.values()), cables, [Adapter(c.one, c.other) for c in cables])


def _under_one_root(cabling: Cabling) -> Cabling:
    """As if all leaves were equally far from each other. No distance is ever taken from this."""
    nodes = {node.name: node for node in cabling.nodes}
    root = _add_switch(nodes, UNKNOWN_LEVELS, FabricDetails(level=1))
    uplinks = [Cable(node.name, root) for node in cabling.nodes if node.type != HOST]
    return replace(cabling, nodes=list(nodes.values()), cables=[*cabling.cables, *uplinks])
