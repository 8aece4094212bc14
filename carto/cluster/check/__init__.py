"""The hosts' findings, their differences from peers and the cabling, with each cause once."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Annotated
from weakref import WeakKeyDictionary

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from carto.cluster.check.cabling import CablingCheck
from carto.cluster.check.peers import against_expected, against_peers
from carto.cluster.cluster import Cluster
from carto.cluster.records import Record
from carto.graph.findings import Finding, Verdict, verdict_of, worst_first
from carto.graph.names import natural
from carto.host.host import Host
from carto.words import some

if TYPE_CHECKING:
    from carto.fabric.fabric import Fabric

_MANY = 3  # one fault on more parts of a host than this takes one finding

_checks: "WeakKeyDictionary[Cluster, tuple[object, ClusterFindings]]" = WeakKeyDictionary()
_checking = threading.Lock()


class ClusterFinding(Finding, frozen=True):
    """One cause. `node` and `message` are those of the first of its hosts."""

    hosts: Annotated[tuple[str, ...], Meta(examples=[["n03", "n09"]])] = ()


class ClusterFindings(Struct, frozen=True):
    """Errors, then warnings, then notes. The hosts' notes are left to their own checks."""

    verdict: Verdict
    findings: list[ClusterFinding]


def check_cluster(
    cluster: Cluster, fabric: "Fabric | None" = None, expected: Host | None = None
) -> ClusterFindings:
    """With `expected`, every host is compared with that one, in place of its peers."""
    records = cluster.records
    unlike = against_peers(records) if expected is None else against_expected(records, expected)
    causes: dict[Finding, list[str]] = defaultdict(list)
    cabling = CablingCheck(cluster, fabric) if fabric is not None else None
    for record in records:
        found = _once(record, unlike[record.hardware])
        for finding in _folded(cabling.unexplained(record, found) if cabling else found):
            causes[finding].append(record.name)
    for finding, hosts in [*(cabling.findings() if cabling else ()), *_silences(cluster)]:
        causes[finding] += hosts
    order = cache(natural)
    findings = [
        ClusterFinding(**asdict(finding), hosts=tuple(sorted(set(causes[finding]), key=order)))
        for finding in worst_first(causes)
    ]
    return ClusterFindings(verdict_of(findings) if cluster.entries else "unknown", findings)


def last_check(
    cluster: Cluster, fabric: "Fabric | None", expected: Host | None = None
) -> ClusterFindings:
    """The same, but kept, as the list, the page, the metrics and every placement ask for it."""
    key = fabric, expected
    if (known := _checks.get(cluster)) is None or known[0] != key:
        with _checking:  # to wait for a check that has begun is quicker than to repeat it
            if (known := _checks.get(cluster)) is None or known[0] != key:
                known = _checks[cluster] = key, check_cluster(cluster, fabric, expected)
    return known[1]


def blamed(
    checked: ClusterFindings, fabric: "Fabric | None", names: Iterable[str]
) -> dict[str, list[ClusterFinding]]:
    """The findings that make each host's verdict. What is amiss above its leaf does not."""
    switches = {node.name for node in fabric.cabling.nodes if node.transit} if fabric else ()
    shared = list(filter(doubts_all, checked.findings))
    found = {name: shared.copy() for name in names}
    for finding in checked.findings:
        if finding.node not in switches or finding.code == "slow-cable":
            for host in found.keys() & finding.hosts:
                found[host].append(finding)
    return found


def doubts_all(finding: ClusterFinding) -> bool:
    """As when the folder of the hosts cannot be listed, or the fabric cannot be read again."""
    return finding.code == "out-of-date" and not finding.hosts


def _once(record: Record, differences: Iterable[Finding]) -> list[Finding]:
    """A cause that both the host's own check and a comparison find stands once."""
    more = [found for found in differences if not any(_covers(f, found) for f in record.findings)]
    return [*(own for own in record.findings if not any(_outdoes(f, own) for f in more)), *more]


def _covers(own: Finding, difference: Finding) -> bool:
    if own.code == difference.code == "gpu-link-degraded":
        return True
    as_bad = own.severity == "error" or difference.severity != "error"
    return own.node is not None and own.node == difference.node and as_bad


def _outdoes(difference: Finding, own: Finding) -> bool:
    if difference.severity != "error":
        return False
    if (own.code, own.node) == ("device-lost", None):  # only its peers tell what is gone
        return difference.code.endswith("-missing")
    return own.node is not None and own.node == difference.node and own.severity != "error"


def _folded(findings: list[Finding]) -> list[Finding]:
    """The same fault on many ports of a host is one cause, and so is a host of another build."""
    alike: dict[object, list[Finding]] = defaultdict(list)
    for finding in findings:
        change = finding.message.partition("): ")[2]  # what follows a part's address
        alike[(finding.severity, finding.code, change) if finding.node else finding].append(finding)
    found = []
    for first, *rest in alike.values():
        if len(rest) < _MANY:
            found += [first, *rest]
        else:
            others = some([finding.node or "?" for finding in rest], 7)
            affects = tuple(name for finding in (first, *rest) for name in finding.affects)
            found.append(
                replace(first, message=f"{first.message}; likewise {others}", affects=affects)
            )
    return found


def _silences(cluster: Cluster) -> Iterator[tuple[Finding, list[str]]]:
    for entry in cluster.unreadable:
        yield Finding("warning", "unreadable-host", None, entry.message), [entry.host]
    if cluster.stale:
        yield Finding("warning", "out-of-date", None, cluster.stale_reason), list(cluster.stale)
    if cluster.error:
        yield Finding("warning", "out-of-date", None, cluster.error), []
