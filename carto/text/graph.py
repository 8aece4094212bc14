"""Tables of nodes, routes and distances."""

import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

from msgspec import to_builtins

from carto.cpuset import format_list
from carto.graph.details import PcieLink
from carto.graph.model import Matrix, Neighbor, Node, Route
from carto.text.table import facts, filled_table, gbps, size, table

N = TypeVar("N", Node, Neighbor)

_WHEN_TRUE = ("lost", "mig", "software")
_FOR_PROGRAMS = ("is_cpu", "transit", "schema")
_PCI_IDS = ("pci_class", "vendor_id", "device_id")  # a model's name says the same
_LEGEND = {
    "CORE": "the same core",
    "CACHE": "a shared cache",
    "NV#": "that many NVLinks or xGMI links",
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
    fields |= fields.pop("details")
    if fields.get("link"):
        fields["link"] = _link(PcieLink(**fields["link"]))
    if fields.get("bytes"):
        fields["bytes"] = f"{fields['bytes']} ({size(fields['bytes'])})"
    dropped = [*_FOR_PROGRAMS, *(key for key in _WHEN_TRUE if not fields.get(key))]
    dropped += _PCI_IDS if fields.get("model") else ()
    return facts((key, value) for key, value in fields.items() if key not in dropped)


def _link(link: PcieLink) -> str | None:
    from carto.host.wiring import link_words

    now = link_words(link.speed_gts, link.width) or gbps(link.bandwidth_gbps)
    most = link_words(link.max_speed_gts, link.max_width)
    return f"{now or 'unknown'}, at most {most}" if most and most != now else now


def nodes(found: Sequence[Node]) -> str:
    return filled_table(
        ("NAME", "TYPE", "USABLE", "NUMA", "CPUS", "PCI"),
        (
            (n.name, n.type, usable, _numa(n.numa), n.cpus, n.pci)
            for n, usable in _with_usable(found)
        ),
    )


def route(found: Route) -> str:
    missing = f"unknown: {found.reason}" if found.usable and found.reason else "unreachable"
    return facts(
        [
            ("distance", missing if found.distance is None else found.distance),
            ("class", found.path_class),
            ("bandwidth", gbps(found.bandwidth_gbps)),
            ("path", " > ".join(found.path)),
            ("usable", None if found.usable else f"no: {found.reason}"),
        ]
    )


def neighbors(found: Sequence[Neighbor]) -> str:
    return filled_table(
        ("NAME", "TYPE", "DISTANCE", "CLASS", "Gb/s", "USABLE"),
        (
            (n.name, n.type, n.distance, n.path_class, n.bandwidth_gbps, usable)
            for n, usable in _with_usable(found)
        ),
    )


def _with_usable(found: Sequence[N]) -> Iterator[tuple[N, bool | None]]:
    """The column says nothing if all are usable."""
    matters = not all(one.usable for one in found)
    return ((one, one.usable if matters else None) for one in found)


def matrix(found: Matrix) -> str:
    """Classes as `nvidia-smi topo -m` lays them out; distances where there are no classes."""

    def label(name: str) -> str:
        return f"{name}!" if name in found.unusable else name

    rows = [
        (label(name), *_cells(found, row), cpus, _numa(numa))
        for row, (name, cpus, numa) in enumerate(
            zip(found.rows, found.cpus, found.numa, strict=True)
        )
    ]
    used = {"NV#" if re.fullmatch(r"NV[0-9]+", str(c)) else c for row in rows for c in row[1:-2]}
    legend = [(name, meaning) for name, meaning in _LEGEND.items() if name in used]
    legend += [("!", f"{name} is {why}") for name, why in found.unusable.items()]
    body = table(("", *map(label, found.columns), "CPU affinity", "NUMA"), rows)
    return body + (f"\n{table((), legend)}" if legend else "")


def _cells(found: Matrix, row: int) -> Iterator[object]:
    links = found.gpu_links.get(found.rows[row], {})
    cells = zip(found.columns, found.path_class[row], found.distance[row], strict=True)
    for column, path_class, distance in cells:
        if path_class == "NVL" and column in links:
            yield f"NV{links[column]}"
        else:
            yield "X" if path_class == "SELF" else path_class or distance


def _numa(ids: tuple[int, ...] | None) -> str | None:
    return format_list(ids) if ids else None
