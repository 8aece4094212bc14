"""Splitting a graph into what alike hosts have in common and what is one host's own."""

import zlib
from collections.abc import Mapping, Sequence

from msgspec import Struct, msgpack
from msgspec.structs import replace

from carto.graph.details import DriveDetails, GpuDetails, MemoryDetails, PciDetails, PortDetails
from carto.graph.model import Link, Node
from carto.host.host import FORMAT, Host, HostGraph
from carto.host.pci_types import BRIDGE_CLASS
from carto.host.plan.ports import has_address
from carto.host.warning import HostWarning


class _Own(Struct):
    nodes: dict[int, Node]  # by position in the graph
    warnings: Sequence[str]


class Parts(Struct, frozen=True):
    common: bytes  # a graph without names of devices, addresses, ids, memory sizes or idle speeds
    own: bytes  # the nodes that had any of those, as they were
    memory_bytes: tuple[int, ...]


def split(graph: HostGraph) -> Parts:
    varying = () if graph.free_form else (PciDetails, MemoryDetails)
    own = {i: node for i, node in enumerate(graph.nodes) if isinstance(node.details, varying)}
    places = _places(own)
    nodes = list(graph.nodes)
    for index, node in own.items():
        nodes[index] = _anonymous(node, places)
    common = HostGraph(
        format=graph.format,
        free_form=graph.free_form,
        warnings=sorted({HostWarning.parse(text).code for text in graph.warnings}),
        nodes=nodes,
        links=_renamed(graph.links, places),
    )
    sizes = [n.details.bytes or 0 for n in own.values() if isinstance(n.details, MemoryDetails)]
    packed = zlib.compress(msgpack.encode(_Own(own, graph.warnings)), 1)
    return Parts(msgpack.encode(common), packed, tuple(sizes))


def join(common: bytes, own: bytes, hostname: str) -> Host:
    """The graph that was split, exactly."""
    graph = msgpack.decode(common, type=HostGraph)
    mine = msgpack.decode(zlib.decompress(own), type=_Own)
    names = {place: name for name, place in _places(mine.nodes).items()}
    return Host.from_graph(
        HostGraph(
            format=FORMAT,
            hostname=hostname,
            free_form=graph.free_form,
            warnings=mine.warnings,
            nodes=[mine.nodes.get(index, node) for index, node in enumerate(graph.nodes)],
            links=_renamed(graph.links, names),
        )
    )


def _places(own: Mapping[int, Node]) -> dict[str, str]:
    """Stand-ins for names that can hold a MAC, or that follow the order in which drivers start."""
    return {
        node.name: f"\0{index}"
        for index, node in own.items()
        if isinstance(node.details, PortDetails | DriveDetails) and node.name != node.pci
    }


def _renamed(links: Sequence[Link], names: Mapping[str, str]) -> list[Link]:
    new = names.get
    return [
        replace(k, source=new(k.source, k.source), target=new(k.target, k.target))
        if k.source in names or k.target in names
        else k
        for k in links
    ]


def _anonymous(node: Node, places: Mapping[str, str]) -> Node:
    """It keeps whatever decides a check's errors, a plan's classes or a difference."""
    details = node.details
    if isinstance(details, MemoryDetails):
        row = details.distances and dict(sorted(details.distances.items()))
        return replace(node, details=replace(details, bytes=details.bytes and 1, distances=row))
    if isinstance(details, PortDetails):
        details = replace(
            details,
            mac=None,
            guid=None,
            node_guid=None,
            addresses=None if has_address(node) else (),
            members=tuple(places.get(name, name) for name in details.members),
            vlans=("",) * len(details.vlans),
            netdev=details.netdev and places.get(details.netdev, ""),
        )
    elif isinstance(details, DriveDetails):
        details = replace(details, namespaces=())
    elif isinstance(details, GpuDetails):
        partitions = ("",) * len(details.partitions)
        details = replace(details, uuid=None, minor=None, render_node=None, partitions=partitions)
    if isinstance(details, PciDetails) and details.link and _may_idle(node, details):
        # The graph's links still tell the speed under load.
        details = replace(details, link=replace(details.link, speed_gts=None))
    return replace(node, name=places.get(node.name, node.name), aliases=(), details=details)


def _may_idle(node: Node, details: PciDetails) -> bool:
    known = details.link is not None and details.link.width is not None
    return known and (node.type == "gpu" or details.pci_class == BRIDGE_CLASS)
