"""Which hosts could take a job if they were idle, and why the others could not."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol
from weakref import WeakKeyDictionary

from carto.cluster.check import blamed, last_check
from carto.cluster.cluster import NO_RECORD, Cluster, Unreadable
from carto.cluster.records import Hardware, Record
from carto.graph.findings import Finding, faults
from carto.host.host import Host
from carto.host.plan.need import TOUCHED

if TYPE_CHECKING:
    from carto.fabric.fabric import Fabric

REMEMBERED_NEEDS = 256  # for each hardware

_OF_RAILS = (
    "miscabled",
    "missing-rail",
    "missing-adapters",
    "slow-cable",
    "peer-slow",
)

_shortfalls: "WeakKeyDictionary[Hardware | Record, dict[Requirement, str]]" = WeakKeyDictionary()
_suspects: "WeakKeyDictionary[Cluster, tuple[object, dict[str, list[Finding]]]]"
_suspects = WeakKeyDictionary()


class Requirement(Protocol):
    """What hosts are judged by. It must be hashable, since its shortfalls are cached."""

    def check(self) -> None:
        """Raise BadInput if it makes no sense on any host."""

    def shortfall(self, host: Host) -> str:
        """What the host lacks, or else empty."""

    def uses_every_rail(self, gpus: int) -> bool:
        """Whether it asks for the network, and for all GPUs of a host with so many."""


def refusals(
    cluster: Cluster,
    need: Requirement,
    names: Iterable[str],
    fabric: "Fabric | None" = None,
    expected: Host | None = None,
) -> dict[str, str]:
    """Why each of these hosts cannot take the job. Those that can are left out."""
    need.check()
    shortfalls: dict[Hardware | Record, str] = {}
    faulted, refused = suspects(cluster, fabric, expected), {}
    for name in names:
        entry = cluster.entries.get(name)
        if entry is None:
            refused[name] = NO_RECORD
        elif isinstance(entry, Unreadable):
            refused[name] = "the host's record is unreadable"
        elif name in cluster.stale:
            refused[name] = cluster.stale_reason
        else:
            if (shortfall := shortfalls.get(judged := entry.judged)) is None:
                shortfall = shortfalls[judged] = _cached_shortfall(judged, need)
            if shortfall:
                refused[name] = _with_fault(entry, shortfall) if entry.faults else shortfall
            elif name in faulted and (fault := _rail_fault(entry, faulted[name], need)):
                refused[name] = f"{fault.code}: {fault.message}"
    return refused


def suspects(
    cluster: Cluster, fabric: "Fabric | None", expected: Host | None
) -> dict[str, list[Finding]]:
    """The hosts that the cluster's check does not find healthy, each with its own faults."""
    checked = last_check(cluster, fabric, expected)
    if (known := _suspects.get(cluster)) is None or known[0] is not checked:
        names = {host for finding in faults(checked.findings) for host in finding.hosts}
        found: dict[str, list[Finding]] = {
            name: list(own)
            for name, findings in blamed(checked, fabric, names).items()
            if (own := [finding for finding in faults(findings) if finding.hosts])
        }
        known = _suspects[cluster] = checked, found
    return known[1]


def _rail_fault(record: Record, findings: list[Finding], need: Requirement) -> Finding | None:
    """What only the fabric or the peers show."""
    if not need.uses_every_rail(record.hardware.counts.get("gpu", 0)):
        return None
    return next((f for f in findings if f.severity == "error" and f.code in _OF_RAILS), None)


def _with_fault(record: Record, shortfall: str) -> str:
    """The fault comes first, in this host's own names."""
    fault = f"{record.faults[0].code}: {record.faults[0].message}"
    return fault if shortfall == TOUCHED else f"{fault}; {shortfall}"


def _cached_shortfall(judged: Hardware | Record, need: Requirement) -> str:
    known = _shortfalls.setdefault(judged, {})
    if (shortfall := known.get(need)) is None:
        if len(known) >= REMEMBERED_NEEDS:
            known.clear()
        shortfall = known[need] = need.shortfall(judged.sample())
    return shortfall
