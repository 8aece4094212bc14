"""What the cluster's page draws. Hosts and switches refer to each other by their numbers."""

from collections.abc import Iterable
from typing import Annotated, Literal, TypeVar
from weakref import WeakKeyDictionary

from msgspec import Meta, Struct

from carto import hostlist
from carto.cluster.check import ClusterFinding, ClusterFindings, blamed, doubts_all
from carto.cluster.cluster import Cluster, Entry
from carto.cluster.crossing import on_fabric
from carto.cluster.records import Record
from carto.fabric.cabling import Cabling
from carto.fabric.fabric import Fabric
from carto.fabric.host_names import without_domain
from carto.fabric.switched import SwitchedFabric
from carto.formats.cluster.html.layout import FabricLayout, Frame, FrameKind, Nesting
from carto.graph.findings import Severity, Verdict, verdict_of
from carto.graph.names import natural

T = TypeVar("T")
Spot = Annotated[int, Meta(description="An index into the hosts followed by the switches")]

_layouts: WeakKeyDictionary[Fabric, FabricLayout] = WeakKeyDictionary()


class HostTile(Struct, frozen=True, omit_defaults=True):
    """A host. One that only the fabric knows has no record."""

    name: str
    verdict: Verdict
    record: Literal["current", "stale", "unreadable", "none"] = "current"
    hardware: Annotated[int | None, Meta(description="An index into `hardware`")] = None
    domain: Annotated[int | None, Meta(description="An index into `domains`")] = None
    cables: tuple[Spot, ...] = ()


class SwitchTile(Struct, frozen=True, omit_defaults=True):
    """A switch, and those beside and above it that it is cabled to."""

    name: str
    level: int
    cables: tuple[Spot, ...] = ()


class HostGroup(Struct, omit_defaults=True):
    """A frame, with what lies directly in it."""

    kind: FrameKind
    name: str
    host_list: str = ""
    hosts: list[Spot] = []
    switches: list[Spot] = []
    groups: list["HostGroup"] = []


class DrawnFinding(Struct, frozen=True):
    """A finding of /v1/cluster/check, and where the page shows it."""

    severity: Severity
    code: str
    message: str
    fix: str | None
    host_list: str
    hosts: list[Spot]
    switch: Annotated[Spot | None, Meta(description="The cause, if that is a switch")]
    cables: Annotated[list[tuple[Spot, Spot]], Meta(description="Faulty, or missing")]


class ClusterPicture(Struct, frozen=True):
    """The verdict and the findings are those of /v1/cluster/check."""

    verdict: Verdict
    findings: list[DrawnFinding]
    hosts: list[HostTile]
    switches: list[SwitchTile]
    root: HostGroup
    hardware: Annotated[list[dict[str, int]], Meta(description="Nodes by type, for each kind")]
    domains: Annotated[list[str], Meta(description="The NVLink domains")]
    out_of_date: Annotated[str | None, Meta(description="Why it may be")] = None


def cluster_picture(
    cluster: Cluster, fabric: Fabric | None, checked: ClusterFindings
) -> ClusterPicture:
    spots = _Spots(cluster, fabric)
    findings = [spots.drawn(finding) for finding in checked.findings]
    own = blamed(checked, fabric, (name for name, _, _ in spots.hosts))
    kinds = _numbered(record.hardware for record in cluster.records)
    domains = _numbered(r.nvlink_domain for r in cluster.records if r.nvlink_domain)
    hosts = []
    for name, entry, place in spots.hosts:
        verdict, cables = verdict_of(own[name]), spots.cables(place)
        doubted: Verdict = "broken" if verdict == "broken" else "unknown"
        if not isinstance(entry, Record):
            hosts.append(HostTile(name, doubted, "unreadable" if entry else "none", cables=cables))
            continue
        facts = kinds[entry.hardware], domains.get(entry.nvlink_domain or ""), cables
        if name in cluster.stale:
            hosts.append(HostTile(name, doubted, "stale", *facts))
        else:
            hosts.append(HostTile(name, verdict, "current", *facts))
    levels = spots.layout.levels
    return ClusterPicture(
        checked.verdict,
        findings,
        hosts,
        [SwitchTile(name, level, spots.cables(name)) for name, level in levels.items()],
        spots.groups(),
        [kind.counts for kind in kinds],
        list(domains),
        next((f.message for f in checked.findings if doubts_all(f)), None),
    )


class _Spots:
    """Numbers the hosts of the cluster and of the fabric as one list, and then the switches."""

    def __init__(self, cluster: Cluster, fabric: Fabric | None) -> None:
        self._has_fabric = fabric is not None
        fabric = SwitchedFabric(Cabling()) if fabric is None else fabric
        if fabric not in _layouts:
            _layouts[fabric] = FabricLayout(fabric)
        self.layout = _layouts[fabric]
        self.hosts = sorted(_all_hosts(cluster, fabric), key=lambda host: natural(host[0]))
        self._switches = {n: i for i, n in enumerate(self.layout.levels, len(self.hosts))}
        self._named = {place: i for i, (_, _, place) in enumerate(self.hosts) if place}
        self._named |= {name: i for i, (name, entry, _) in enumerate(self.hosts) if entry}

    def cables(self, place: str | None) -> tuple[int, ...]:
        return tuple(sorted(self._switches[name] for name in self.layout.switches_of(place or "")))

    def drawn(self, finding: ClusterFinding) -> DrawnFinding:
        """Its cables run from its node to the switches that it affects."""
        switch = self._switches.get(finding.node or "")
        cause = self._named.get(finding.node or "") if switch is None else switch
        hosts = sorted(self._named[name] for name in finding.hosts if name in self._named)
        ends = sorted({self._switches[name] for name in finding.affects if name in self._switches})
        return DrawnFinding(
            finding.severity,
            finding.code,
            finding.message,
            finding.fix,
            hostlist.compress(self.hosts[spot][0] for spot in hosts),
            hosts,
            switch,
            [(cause, end) for end in ends if cause is not None and end != cause],
        )

    def groups(self) -> HostGroup:
        """Each group comes where its first host does, and the hosts without a leaf come last."""
        found: dict[Nesting, HostGroup] = {(): HostGroup("core", "")}

        def group(nesting: Nesting) -> HostGroup:
            if nesting not in found:
                found[nesting] = HostGroup(nesting[-1].kind, nesting[-1].name)
                group(nesting[:-1]).groups.append(found[nesting])
            return found[nesting]

        for spot, (_, _, place) in enumerate(self.hosts):
            group(self.layout.nesting.get(place or "") or self._loose(place)).hosts.append(spot)
        for name, spot in self._switches.items():
            group(self.layout.nesting.get(name, ())).switches.append(spot)
        for each in found.values():
            names = (self.hosts[spot][0] for spot in each.hosts)
            each.host_list = hostlist.compress(map(without_domain, names))
        found[()].groups.sort(key=lambda each: each.kind == "loose" and not each.groups)
        return found[()]

    def _loose(self, place: str | None) -> Nesting:
        if not self._has_fabric:
            why = "No fabric is known"
        elif place is None:
            why = "Not on the fabric"
        elif self.layout.trouble:
            why = f"The leaves are unknown: {self.layout.trouble}"
        else:
            why = "Under no known leaf"
        return (Frame("loose", why),)


def _all_hosts(cluster: Cluster, fabric: Fabric) -> list[tuple[str, Entry | None, str | None]]:
    """Each host's name, its entry in the cluster, and its name on the fabric."""
    places = on_fabric(cluster, fabric, cluster.records)
    hosts: list[tuple[str, Entry | None, str | None]] = [
        (record.name, record, place) for record, place in zip(cluster.records, places, strict=True)
    ]
    for entry in cluster.unreadable:
        node = fabric.find_host(entry.host)
        hosts.append((entry.host, entry, node.name if node else None))
    taken = {place for _, _, place in hosts} | fabric.cabling.nameless
    return hosts + [(name, None, name) for name in fabric.cabling.host_names() if name not in taken]


def _numbered(values: Iterable[T]) -> dict[T, int]:
    return {value: number for number, value in enumerate(dict.fromkeys(values))}
