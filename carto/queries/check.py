"""Whether a host is healthy."""

from typing import Annotated

from msgspec import Meta

from carto.cpuset import parse_list
from carto.errors import Infeasible
from carto.graph.findings import Finding, HostHealth
from carto.queries.query import Format, Parameters, query
from carto.queries.snapshot import Snapshot
from carto.queries.status import scan_trouble
from carto.text import findings as text

METRICS = "text/plain; version=0.0.4; charset=utf-8"


class CheckParams(Parameters, frozen=True):
    pid: (
        Annotated[int, Meta(ge=1, lt=1 << 31, description="Judge this running rank too")] | None
    ) = None

    def cacheable(self) -> bool:
        return self.pid is None


def _prometheus(answer: HostHealth) -> bytes:
    from carto.formats.prometheus import render

    return render(answer)


@query(
    "GET /v1/check",
    slow=True,
    urgent=True,
    text=text.health,
    prometheus=Format(_prometheus, METRICS),
)
def check(snapshot: Snapshot, params: CheckParams) -> HostHealth:
    """Give the verdict: look for lost devices, slow links, dead ports and harmful settings."""
    found = host_health(snapshot)
    return _with_rank(snapshot, found, params.pid) if params.pid else found


def host_health(snapshot: Snapshot) -> HostHealth:
    from carto.host.check import health, with_findings

    found = health(snapshot.host)
    if trouble := scan_trouble(snapshot):
        doubt = Finding("warning", "out-of-date", None, f"the graph may be out of date: {trouble}")
        found = with_findings(found, [doubt])
    return found


def _with_rank(snapshot: Snapshot, found: HostHealth, pid: int) -> HostHealth:
    from carto.host.check import with_findings
    from carto.host.check.rank import check_rank
    from carto.probes.live import process

    if snapshot.scan and not snapshot.live:
        raise Infeasible("pid needs the live machine, but this graph comes from a file")
    host, cpus = snapshot.host, parse_list(process.affinity(pid))
    gpus = process.gpus_of(pid, host)
    if not (gpus and all(gpu.numa for gpu in gpus)):
        why = "the locality of its GPU is unknown" if gpus else "it shows no GPU that it uses"
        return HostHealth(
            found.verdict, found.findings, [f"process {pid}: {why}", *found.not_checked]
        )
    return with_findings(found, check_rank(host, pid, gpus, cpus, process.memory_by_node(pid)))
