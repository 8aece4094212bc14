"""Whether a host is healthy."""

from carto.graph.findings import Finding, Findings, worst_first
from carto.queries.query import Parameters, query
from carto.queries.snapshot import Snapshot
from carto.queries.status import scan_trouble
from carto.text.findings import findings


@query("GET /v1/check", slow=True, urgent=True, text=findings)
def check(snapshot: Snapshot, params: Parameters) -> Findings:
    """Look for slow links, dead ports, uneven memory and hidden topology."""
    from carto.host.check import check

    found = check(snapshot.host)
    if trouble := scan_trouble(snapshot):
        doubt = Finding("warning", "out-of-date", None, f"the graph may be out of date: {trouble}")
        found = worst_first([doubt, *found])
    return Findings(found)
