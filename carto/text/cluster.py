"""A cluster's hosts, outliers and findings, for people."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from carto.cluster.check import ClusterFindings
from carto.cluster.cluster import Unreadable
from carto.cluster.crossing import Crossing
from carto.cluster.outliers import Outliers
from carto.hostlist import abridged, compress
from carto.text.differences import differences
from carto.text.findings import fixes, verdict_line
from carto.text.table import facts, filled_table, gbps, lines, table

COUNTED = {"cpu": "CPUS", "memory": "NUMA", "gpu": "GPUS", "infiniband": "IB", "rdma": "RDMA"}


def count_cells(counts: Sequence[Mapping[str, int]]) -> list[list[int | None]]:
    """For each row, its cells under COUNTED. They are None for a type that no row has."""
    present = {type for type in COUNTED if any(row.get(type) for row in counts)}
    return [[row.get(type, 0) if type in present else None for type in COUNTED] for row in counts]


def unreadable(hosts: Iterable[Unreadable]) -> str:
    return lines(f"unreadable: {found.host}: {found.message}" for found in hosts)


def out_of_date(error: str | None) -> str:
    return lines([f"out of date: {error}"] if error else [])


def outliers(answer: Outliers) -> str:
    """Hosts that differ in the same way share one paragraph."""
    alike = defaultdict(list)
    for found in answer.outliers:
        alike[found.peer, found.peers, differences(found.differences)].append(found.host)
    paragraphs = [
        lines([f"{compress(hosts)}, against {peers} like {peer}:"]) + text
        for (peer, peers, text), hosts in alike.items()
    ]
    counts = count_cells([kind.counts for kind in answer.kinds])
    rows = [(k.count, *cells, k.hosts) for k, cells in zip(answer.kinds, counts, strict=True)]
    kinds = filled_table(("COUNT", *COUNTED.values(), "KIND"), rows)
    return "\n".join([*(paragraphs or ["no outliers\n"]), kinds])


def findings(answer: ClusterFindings) -> str:
    rows = [(f.severity, f.code, abridged(f.hosts) or None, f.message) for f in answer.findings]
    body = table(("SEVERITY", "CODE", "HOSTS", "MESSAGE"), rows) if rows else ""
    return body + fixes(answer.findings) + verdict_line(answer.verdict, answer.findings)


def crossing(way: Crossing) -> str:
    return facts(
        [
            ("cables", "no way is known" if way.distance is None else way.distance),
            ("class", way.path_class),
            ("bandwidth", gbps(way.bandwidth_gbps)),
            ("path", " > ".join(way.path)),
            *[("stale", name) for name in way.stale],
        ]
    )
