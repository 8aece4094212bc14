"""carto's own JSON, which is what /v1/graph returns.

People edit it and other programs write it, so whatever the queries rely on is checked here.
"""

import re
from collections.abc import Iterator

import msgspec

from carto import cpuset
from carto.errors import BadInput, CartoError, quoted
from carto.graph import details
from carto.graph.model import Node
from carto.graph.names import pci_address
from carto.host.host import FORMAT, TYPES, Host, HostGraph
from carto.host.inventory import check_memory_nodes, cpu_budget

MAX_WEIGHT = 1 << 40  # sums stay exact in JavaScript
_MAX_NUMBER = 1 << 63

# Queries expand the CPU list of every node of these types, so each list counts towards the limit.
_EXPANDED_TYPES = ("core", "cache", "socket", "memory", "gpu")

_DETAILS: dict[str, type[details.NoDetails]] = {
    "cpu": details.CoreDetails,
    "core": details.CoreDetails,
    "cache": details.CacheDetails,
    "socket": details.SocketDetails,
    "memory": details.MemoryDetails,
    **dict.fromkeys(["pci", "accelerator"], details.PciDetails),
    **dict.fromkeys(["ethernet", "infiniband", "rdma"], details.PortDetails),
    "gpu": details.GpuDetails,
    "nvme": details.DriveDetails,
    "nvswitch": details.NvSwitchDetails,
}


class _Versioned(msgspec.Struct):
    format: int


def read(text: str) -> Host:
    graph = _decode(text.encode())
    _check_nodes(graph)
    _check_links(graph)
    return Host.from_graph(graph)


def _check_nodes(graph: HostGraph) -> None:
    check_memory_nodes(0 if graph.free_form else sum(n.type == "memory" for n in graph.nodes))
    listed, sizes = cpu_budget(), dict[str | None, int]()
    names: set[str] = set()
    for index, node in enumerate(graph.nodes):
        try:
            if node.name in names:
                raise BadInput("an earlier node has the same name")
            # Thousands of devices may repeat the list of their NUMA node, and count once.
            if node.cpus not in sizes or node.type in _EXPANDED_TYPES:
                sizes[node.cpus] = len(cpuset.parse_list(node.cpus or ""))
                listed.spend(sizes[node.cpus])
            _check_values(node)
            if not graph.free_form:
                _check_type(node, sizes[node.cpus])
        except CartoError as error:
            raise error.at(f"nodes[{index}], {quoted(node.name)}") from None
        names.add(node.name)


def _check_links(graph: HostGraph) -> None:
    names = {node.name for node in graph.nodes}
    for index, link in enumerate(graph.links):
        if link.source not in names or link.target not in names:
            end = link.target if link.source in names else link.source
            raise BadInput(f"links[{index}] names the unknown node {quoted(end)}")
        if link.weight > MAX_WEIGHT or not 0 <= (link.bandwidth_gbps or 0) < _MAX_NUMBER:
            raise BadInput(f"links[{index}] has a weight or a bandwidth that is out of range")
        if link.kind not in Host.LINK_RANKS and not graph.free_form:
            raise BadInput(
                f"links[{index}] has the unknown kind {quoted(link.kind)}; valid kinds are "
                + ", ".join(Host.LINK_RANKS)
            )


def _decode(data: bytes) -> HostGraph:
    try:
        try:
            graph = msgspec.json.decode(data, type=HostGraph, strict=False)
        except msgspec.ValidationError:  # another version may well have another shape
            _check_version(msgspec.json.decode(data, type=_Versioned, strict=False).format)
            raise
    except msgspec.ValidationError as error:
        raise BadInput(
            f"this JSON is not a graph as `carto export` writes it: {str(error)[:200]}"
        ) from None
    except msgspec.DecodeError as error:
        # msgspec gives the offset only in its message, and gives none if the input ends early.
        found = re.fullmatch(r"(?:JSON is malformed: )?(.*) \(byte ([0-9]+)\)", str(error))
        cause = found[1] if found else "it ends too early, so the file seems truncated"
        line = data.count(b"\n", 0, int(found[2]) if found else len(data.rstrip())) + 1
        raise BadInput(f"line {line}: bad JSON: {cause}") from None
    except RecursionError:
        raise BadInput("the JSON is nested too deeply to be a graph") from None
    _check_version(graph.format)
    return graph


def _check_version(version: int) -> None:
    if version != FORMAT:
        advice = "; a newer carto wrote it, so upgrade this one" if version > FORMAT else ""
        raise BadInput(f"the graph has format {version}, and this carto reads {FORMAT}{advice}")


def _check_values(node: Node) -> None:
    if not (node.name and node.type):
        raise BadInput("a name or a type must not be empty")
    if node.numa is not None and not (
        node.numa and 0 <= min(node.numa) <= max(node.numa) <= cpuset.MAX_ID
    ):
        raise BadInput("numa must be null or list the ids of NUMA nodes")
    if node.pci is not None and pci_address(node.pci) != node.pci:
        raise BadInput(f"pci must be spelt like 0000:3b:00.0, not {quoted(node.pci)}")
    for number in _numbers(node.details):
        if not 0 <= number < _MAX_NUMBER:
            raise BadInput("a number in its details is out of range")


def _check_type(node: Node, cpu_count: int) -> None:
    """What queries assume about a node of each type."""
    if node.type not in TYPES:
        raise BadInput(
            f'the type {quoted(node.type)} needs "free_form": true; valid types are '
            + ", ".join(TYPES)
        )
    if node.details != details.NoDetails() and not isinstance(node.details, _DETAILS[node.type]):
        raise BadInput(f"its details have a schema that does not fit the type {node.type}")
    if node.type == "cpu" and (cpu_count != 1 or node.name != f"cpu{node.cpus}"):
        raise BadInput('a CPU must be named after its number, as cpu3 with "cpus": "3"')
    if node.type == "memory" and [node.name] != [f"numa{i}" for i in node.numa or ()]:
        raise BadInput('a memory node must be named after its id, as numa1 with "numa": [1]')
    if node.type in ("core", "cache", "socket") and not cpu_count:
        raise BadInput(f"a {node.type} must list its cpus")


def _numbers(record: msgspec.Struct) -> Iterator[float]:
    for value in msgspec.structs.astuple(record):
        if value is None:
            continue
        if isinstance(value, (int, float)):
            yield value
        elif isinstance(value, dict) and value:
            yield from (min(value.values()), max(value.values()))
        elif isinstance(value, msgspec.Struct):
            yield from _numbers(value)
