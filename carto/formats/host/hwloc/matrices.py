"""hwloc's distance matrices: between NUMA nodes, and between GPUs."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from carto.formats.host.xml_tree import Element
from carto.formats.values import amount, rate
from carto.graph.details import GpuDetails
from carto.host.inventory import GpuLink
from carto.host.nvlink import link_gbps

if TYPE_CHECKING:
    from carto.formats.host.hwloc.devices import DeviceReader

_FROM_FIRMWARE, _LATENCY = 1, 4  # bits of `kind`
_MAX_FIRMWARE_DISTANCE = 255
_LINK_KINDS = {"NVLinkBandwidth": "nvlink", "XGMIBandwidth": "xgmi"}

_NumaTable = tuple[list[int], list[list[int]]]  # the ids of the nodes, and a row for each


def numa_distances(topology: Element, nodes: Mapping[int, Element]) -> dict[int, dict[int, int]]:
    """The firmware's row for each node. `nodes` is in file order."""
    tables = [] if "version" in topology.attributes else list(_format_1_tables(topology, nodes))
    for matrix in topology.each("distances2"):
        kind = matrix.optional("kind", amount) or 0
        if matrix.attributes.get("type") == "NUMANode" and kind & _LATENCY:
            tables.insert(0 if kind & _FROM_FIRMWARE else len(tables), _numa_table(matrix, nodes))
    for ids, rows in tables:
        if len(ids) == len(nodes) and max(map(max, rows)) <= _MAX_FIRMWARE_DISTANCE:
            return {i: dict(zip(ids, row, strict=True)) for i, row in zip(ids, rows, strict=True)}
    return {}


def _format_1_tables(topology: Element, nodes: Mapping[int, Element]) -> Iterator[_NumaTable]:
    """Format 1 keeps the matrix in the object that holds the nodes, with rows in file order."""
    for matrix in topology.below("distances"):
        if matrix.required("nbobjs", amount) == len(nodes):
            base = matrix.required("latency_base", rate)
            values = [round(base * cell.required("value", rate)) for cell in matrix.each("latency")]
            yield list(nodes), _rows(matrix, values, len(nodes))


def _numa_table(matrix: Element, nodes: Mapping[int, Element]) -> _NumaTable:
    key = "gp_index" if matrix.attributes.get("indexing") == "gp" else "os_index"
    id_of = {node.attributes.get(key): node_id for node_id, node in nodes.items()}
    indexes, rows = _table(matrix)
    if not id_of.keys() >= set(indexes):
        raise matrix.error("names a NUMA node that the file does not have")
    return [id_of[index] for index in indexes], rows


def gpu_links(topology: Element, devices: "DeviceReader") -> list[GpuLink] | None:
    """None without a matrix: hwloc writes none if it cannot see links, or if there are none."""
    links: dict[tuple[str, str], GpuLink] = {}  # by ends, as each partition repeats the links
    for source, peers in devices.xgmi_peers.items():  # all that hwloc 2.3 and 2.4 write
        for target in filter(None, map(devices.address_of.get, peers)):
            links[source, target] = GpuLink(source, target, "xgmi", None, None)
    seen = bool(links)
    for matrix in topology.children:
        if kind := _LINK_KINDS.get(matrix.attributes.get("name", "")):
            seen = True
            indexes, rows = _table(matrix)
            ends = [devices.address_of.get(index.rpartition(":")[2], "") for index in indexes]
            for source, row in zip(ends, rows, strict=True):
                gpu = devices.functions[source].details if source else None
                for target, megabytes in zip(ends, row, strict=True):
                    if not (isinstance(gpu, GpuDetails) and target and megabytes):
                        continue
                    if kind == "xgmi":  # hwloc writes one figure, whatever the links of a pair
                        links[source, target] = GpuLink(source, target, kind, None, None)
                    else:
                        gbps, each = megabytes * 8 / 1000, link_gbps(gpu)
                        count = round(gbps / each) if each else None
                        links[source, target] = GpuLink(source, target, kind, gbps, count)
    return list(links.values()) if seen else None


def _table(matrix: Element) -> tuple[list[str], list[list[int]]]:
    indexes = " ".join([part.text for part in matrix.each("indexes")]).split()
    words = " ".join([part.text for part in matrix.each("u64values")]).split()
    try:
        numbers = {word: amount(word) for word in set(words)}
    except ValueError:
        raise matrix.error("holds a value that is not a whole number") from None
    return indexes, _rows(matrix, list(map(numbers.__getitem__, words)), len(indexes))


def _rows(matrix: Element, values: list[int], size: int) -> list[list[int]]:
    if not size or len(values) != size * size:
        raise matrix.error(f"has {len(values)} values for {size} objects")
    return [values[start : start + size] for start in range(0, len(values), size)]
