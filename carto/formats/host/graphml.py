"""GraphML, for networkx, igraph, Gephi and yEd. Unknown values are left out.

networkx's writer builds a graph and then an XML tree. For the 261,632 links among 512 nodes it took
4.2 s and 450 MB, against 0.14 s and 60 MB here, so this module writes the lines itself.
"""

from collections.abc import Iterator
from functools import cache
from html import escape

import msgspec

from carto.cpuset import format_list
from carto.formats.host.node_ids import node_ids
from carto.formats.values import label
from carto.graph.model import Node
from carto.host.host import HostGraph

_KEYS = {
    "graph": {"hostname": "string"},
    "node": {
        **dict.fromkeys(["type", "aliases", "cpus", "numa", "pci", "details"], "string"),
        **dict.fromkeys(["is_cpu", "transit", "usable"], "boolean"),
    },
    "edge": {"weight": "long", "kind": "string", "bandwidth_gbps": "double"},
}


def render(graph: HostGraph) -> str:
    return "".join(f"{line}\n" for line in _lines(graph))


def _lines(graph: HostGraph) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    for owner, keys in _KEYS.items():
        for key, type in keys.items():
            yield f'<key id="{key}" for="{owner}" attr.name="{key}" attr.type="{type}"/>'
    yield f'<graph edgedefault="directed">{_data(hostname=graph.hostname)}'
    ids = {name: escape(printable) for name, printable in node_ids(graph.nodes).items()}
    for node in graph.nodes:
        yield f'<node id="{ids[node.name]}">{_node_data(node)}</node>'
    edge_data = cache(_data)  # a million links have a few dozen different values
    for link in graph.links:
        data = edge_data(weight=link.weight, kind=link.kind, bandwidth_gbps=link.bandwidth_gbps)
        yield f'<edge source="{ids[link.source]}" target="{ids[link.target]}">{data}</edge>'
    yield "</graph>\n</graphml>"


def _node_data(node: Node) -> str:
    return _data(
        type=node.type,
        aliases=" ".join(node.aliases) or None,
        cpus=node.cpus or None,
        numa=format_list(node.numa or ()) or None,
        pci=node.pci,
        is_cpu=str(node.is_cpu).lower(),
        transit=str(node.transit).lower(),
        usable=str(node.usable).lower(),
        details=msgspec.json.encode(node.details).decode(),
    )


def _data(**values: str | float | None) -> str:
    return "".join(
        f'<data key="{key}">{escape(label(str(value)), quote=False)}</data>'
        for key, value in values.items()
        if value is not None
    )
