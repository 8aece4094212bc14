"""Questions about many hosts at once."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from carto import hostlist
from carto.cluster import outliers as outlying
from carto.cluster.check import ClusterFinding, ClusterFindings, blamed, check_cluster, last_check
from carto.cluster.cluster import NO_RECORD, Unreadable
from carto.cluster.crossing import Crossing, cross, on_fabric
from carto.cluster.place.model import OutOfDate
from carto.cluster.records import Record
from carto.fabric.select.request import HostList
from carto.graph.findings import Finding, Verdict, verdict_of, worst_first
from carto.graph.names import natural
from carto.host.host import NvlinkDomain
from carto.queries import check, export, host, picture, plan, status
from carto.queries.fabric import many_hosts
from carto.queries.query import Parameters, Query, query
from carto.queries.snapshot import ScanHealth, Snapshot
from carto.text import cluster as text
from carto.text.table import filled_table, lines

HOST_ROUTE = "/v1/cluster/hosts/{host}"
# A server answers each of these for any host of its cluster too.
HOST_QUERIES: tuple[Query[Any, Any], ...] = (
    status.summary,
    host.nodes,
    host.find_node,
    host.distance,
    host.distances,
    host.nearest,
    host.matrix,
    export.graph,
    plan.plan,
    check.check,
    picture.picture,
)

End = Annotated[str, Meta(description="HOST, or HOST/NODE", examples=["n01/gpu0"])]


class OneHost(Parameters, frozen=True):
    host: Annotated[str, Meta(examples=["n01"])]


class HostFilter(Parameters, frozen=True):
    names: Annotated[HostList | None, Meta(description="Only these, as a Slurm host list")] = None
    verdict: Annotated[Verdict | None, Meta(description="Only those with this verdict")] = None
    code: Annotated[str | None, Meta(description="Only those with a finding of this code")] = None
    hardware: Annotated[str | None, Meta(description="Only those with this `hardware`")] = None

    def keeps(self, member: "Member") -> bool:
        return (
            self.verdict in (None, member.verdict)
            and self.hardware in (None, member.hardware)
            and self.code in (None, *member.codes)
        )


class GoldenHost(Parameters, frozen=True):
    expect: Annotated[
        str | None, Meta(description="A host of the cluster that all should be like")
    ] = None


class Ends(Parameters, frozen=True):
    source: End = field(name="from")
    target: Annotated[End, Meta(examples=["n05/gpu3"])] = field(name="to")


class Member(Struct, frozen=True, gc=False):
    """A host of the cluster."""

    name: str
    hardware: Annotated[str, Meta(description="Equal on hosts that differ only in identity")]
    counts: dict[str, int]
    errors: Annotated[tuple[Finding, ...], Meta(description="Those that its check finds")]
    stale: Annotated[bool, Meta(description="It stopped reporting")]
    updated: Annotated[datetime, Meta(description="When its record was written")]
    fabric: Annotated[str | None, Meta(description="Its name on the fabric, if it is there")]
    nvlink_domain: NvlinkDomain = None
    verdict: Annotated[Verdict, Meta(description="By the cluster's check")] = "unknown"
    codes: Annotated[tuple[str, ...], Meta(description="Of its findings there")] = ()


class Members(Struct, frozen=True):
    """The hosts, in natural order."""

    hosts: list[Member]
    unreadable: list[Unreadable]
    error: OutOfDate


class ClusterOutliers(outlying.Outliers, frozen=True):
    """Each host is an outlier, in one kind, or unreadable. The most common kind comes first."""

    unreadable: list[Unreadable]
    stale: Annotated[tuple[str, ...], Meta(description="Compared as they last reported")] = ()
    error: OutOfDate = None


def host_route(of: Query[Any, Any]) -> str:
    return HOST_ROUTE + of.path.removeprefix("/v1")


def host_snapshot(snapshot: Snapshot, name: str) -> Snapshot:
    """One host of the cluster, as if the server had loaded only it."""
    cluster = snapshot.cluster
    record = cluster.record(name)
    trouble = cluster.stale_reason if record.name in cluster.stale else cluster.error
    health = ScanHealth(record.updated, trouble)
    return Snapshot(loaded_host=record.host(), generation=record.generation, scan=health)


def _members(snapshot: Snapshot, records: list[Record]) -> list[Member]:
    fabric, stale = snapshot.known_fabric, snapshot.cluster.stale
    found = blamed(cluster_check.answer(snapshot, GoldenHost()), fabric, (r.name for r in records))
    places = (
        [None] * len(records) if fabric is None else on_fabric(snapshot.cluster, fabric, records)
    )
    return [
        Member(
            r.name,
            r.hardware.id,
            r.hardware.counts,
            r.errors,
            r.name in stale,
            r.updated,
            at,
            r.nvlink_domain,
            verdict_of(found[r.name]),
            tuple(sorted({finding.code for finding in found[r.name]})),
        )
        for r, at in zip(records, places, strict=True)
    ]


def _table(groups: Iterable[list[Member]]) -> str:
    """One row for each group of alike hosts."""
    groups = list(groups)
    counts = text.count_cells([group[0].counts for group in groups])
    renamed = any(member.fabric != member.name for group in groups for member in group)
    rows = [
        (
            hostlist.compress([member.name for member in group]),
            *cells,
            hostlist.compress([m.fabric for m in group if renamed and m.fabric]) or None,
            _state(group[0]),
        )
        for group, cells in zip(groups, counts, strict=True)
    ]
    return filled_table(("HOST", *text.COUNTED.values(), "FABRIC", "STATE"), rows)


def _state(member: Member) -> str:
    codes = [code for code in member.codes if not (member.stale and code == "out-of-date")]
    return ", ".join(["stale"] * member.stale + codes) or "ok"


def _members_text(answer: Members, *, folded: bool = True) -> str:
    groups: dict[object, list[Member]] = defaultdict(list)
    for one in answer.hosts:
        groups[(one.hardware, not one.fabric, _state(one)) if folded else one.name].append(one)
    return (
        _table(groups.values())
        + text.unreadable(answer.unreadable)
        + text.out_of_date(answer.error)
    )


def _outliers_text(answer: ClusterOutliers) -> str:
    stale = lines([f"stale: {hostlist.compress(answer.stale)}"] if answer.stale else [])
    found = text.outliers(answer) + text.unreadable(answer.unreadable)
    return found + stale + text.out_of_date(answer.error)


@query(
    "GET /v1/cluster/hosts",
    slow=True,
    isolated=lambda snapshot, params: many_hosts(params.names, len(snapshot.cluster.entries)),
    text=_members_text,
    rows=partial(_members_text, folded=False),
)
def hosts(snapshot: Snapshot, params: HostFilter) -> Members:
    """List the hosts, and those whose records cannot be read. As text, alike hosts share a row."""
    cluster = snapshot.cluster
    records, unreadable = cluster.records, cluster.unreadable
    if params.names is not None:
        names = set(map(cluster.spelt, hostlist.expand(params.names)))
        records = [record for record in records if record.name in names]
        unreadable = [entry for entry in unreadable if entry.host in names]
        absent = sorted(names - cluster.entries.keys(), key=natural)
        unreadable += (Unreadable(name, NO_RECORD) for name in absent)
    if params.verdict not in (None, "unknown") or params.code or params.hardware:
        unreadable = []
    members = list(filter(params.keeps, _members(snapshot, records)))
    return Members(members, unreadable, cluster.error)


@query(f"GET {HOST_ROUTE}", slow=True, text=lambda member: _table([[member]]))
def member(snapshot: Snapshot, params: OneHost) -> Member:
    """Describe one host as the list does."""
    return _members(snapshot, [snapshot.cluster.record(params.host)])[0]


@query("GET /v1/cluster/outliers", slow=True, text=_outliers_text)
def outliers(snapshot: Snapshot, params: Parameters) -> ClusterOutliers:
    """Name each host that differs from the kind that it most resembles, and how."""
    cluster = snapshot.cluster
    found = outlying.outliers(cluster)
    stale = tuple(name for name in cluster.names if name in cluster.stale)
    return ClusterOutliers(found.outliers, found.kinds, cluster.unreadable, stale, cluster.error)


@query("GET /v1/cluster/check", slow=True, text=text.findings)
def cluster_check(snapshot: Snapshot, params: GoldenHost) -> ClusterFindings:
    """Check the hosts, their differences and the cabling, and list each cause once."""
    cluster = snapshot.cluster
    if params.expect:
        found = check_cluster(cluster, snapshot.known_fabric, cluster.host(params.expect))
    else:
        found = last_check(cluster, snapshot.known_fabric, snapshot.golden)
    if snapshot.loaded_fabric is not None and (trouble := status.scan_trouble(snapshot)):
        doubt = ClusterFinding("warning", "out-of-date", None, f"the fabric may be old: {trouble}")
        findings = worst_first([*found.findings, doubt])
        return ClusterFindings(verdict_of(findings), findings)
    return found


@query("GET /v1/cluster/distance", slow=True, text=text.crossing)
def distance(snapshot: Snapshot, params: Ends) -> Crossing:
    """Count the cables between devices on two hosts, and find the narrowest link."""
    return cross(snapshot.cluster, snapshot.known_fabric, params.source, params.target)
