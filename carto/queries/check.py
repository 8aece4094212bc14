"""Whether a host is healthy."""

from carto.graph.findings import Findings
from carto.queries.query import Parameters, query
from carto.queries.snapshot import Snapshot
from carto.text.findings import findings


@query("GET /v1/check", slow=True, text=findings)
def check(snapshot: Snapshot, params: Parameters) -> Findings:
    """Look for slow links, dead ports, uneven memory and hidden topology."""
    from carto.host.check import check

    return Findings(check(snapshot.host))
