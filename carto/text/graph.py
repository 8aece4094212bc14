"""Tables of nodes, routes and distances."""

from collections.abc import Iterable

from msgspec import to_builtins

from carto.cpuset import format_list
from carto.graph.model import Matrix, Neighbor, Node, Route
from carto.text.table import table

_LEGEND = {
    "CORE": "the same core",
    "CACHE": "a shared cache",
    "NVL": "NVLink or xGMI",
    "PIX": "within one PCIe switch",
    "PXB": "across PCIe switches below one root port",
    "PHB": "through one host bridge",
    "NODE": "within a NUMA node",
    "SYS": "across NUMA nodes",
    "UNKNOWN": "the locality of one end is unknown",
}


def node(found: Node) -> str:
    fields = to_builtins(found)
    details = fields.pop("details")
    del details["schema"]
    known = [(key, value) for key, value in details.items() if value not in (None, (), [])]
    return table((), [*fields.items(), *known])


def nodes(found: Iterable[Node]) -> str:
    return table(
        ("NAME", "TYPE", "USABLE", "NUMA", "CPUS", "PCI"),
        ((n.name, n.type, n.usable, _numa(n.numa), n.cpus, n.pci) for n in found),
    )


def route(found: Route) -> str:
    bandwidth = found.bandwidth_gbps
    return table(
        (),
        [
            ("distance", "unreachable" if found.distance is None else found.distance),
            ("class", found.path_class),
            ("bandwidth", bandwidth and f"{bandwidth:g} Gb/s"),
            ("path", " > ".join(found.path) or None),
        ],
    )


def neighbors(found: Iterable[Neighbor]) -> str:
    return table(
        ("NAME", "TYPE", "DISTANCE", "CLASS", "Gb/s", "USABLE"),
        ((n.name, n.type, n.distance, n.path_class, n.bandwidth_gbps, n.usable) for n in found),
    )


def matrix(found: Matrix) -> str:
    """Classes as `nvidia-smi topo -m` lays them out; distances where there are no classes."""
    rows = (
        (
            name,
            *["X" if c == "SELF" else c or d for c, d in zip(*cells, strict=True)],
            cpus,
            _numa(numa),
        )
        for name, cpus, numa, *cells in zip(
            found.rows, found.cpus, found.numa, found.path_class, found.distance, strict=True
        )
    )
    used = set().union(*found.path_class)
    legend = table((), [(name, meaning) for name, meaning in _LEGEND.items() if name in used])
    return table(("", *found.columns, "CPU affinity", "NUMA"), rows) + (legend and f"\n{legend}")


def _numa(ids: tuple[int, ...] | None) -> str | None:
    return format_list(ids) if ids else None
