"""Graphviz's DOT. A link that is the same both ways is one edge without arrows."""

from collections.abc import Iterator

from carto.formats.values import label
from carto.graph.model import Link, Node
from carto.host.host import HostGraph

_COLOURS = {
    **dict.fromkeys(["cpu", "core", "cache", "socket"], "#dbe9f6"),
    **dict.fromkeys(["gpu", "accelerator", "nvswitch"], "#d9f0d3"),
    **dict.fromkeys(["ethernet", "infiniband", "rdma"], "#fde0c5"),
    "memory": "#e7dcef",
}


def render(graph: HostGraph) -> str:
    lines = [
        f"digraph {_quote(graph.hostname or 'host')} {{",
        "  rankdir=LR;",
        '  node [shape=box, style=filled, fillcolor="#f2f2f2", fontname=Helvetica];',
        "  edge [fontname=Helvetica, fontsize=10];",
        *map(_node, graph.nodes),
        *_edges(graph),
        "}\n",
    ]
    return "\n".join(lines)


def _node(node: Node) -> str:
    attributes = f"type={_quote(node.type)}"
    if colour := _COLOURS.get(node.type.lower()):
        attributes += f', fillcolor="{colour}"'
    if not node.usable:
        attributes += ', style="filled,dashed"'
    return f"  {_quote(node.name)} [{attributes}];"


def _edges(graph: HostGraph) -> Iterator[str]:
    names = {node.name: _quote(node.name) for node in graph.nodes}
    order = {name: index for index, name in enumerate(names)}
    links = set(graph.links)
    for link in graph.links:
        back = Link(link.target, link.source, link.weight, link.kind, link.bandwidth_gbps) in links
        if back and order[link.source] > order[link.target]:
            continue
        speed = f", {link.bandwidth_gbps:g} Gb/s" if link.bandwidth_gbps else ""
        # To Graphviz a `weight` pulls nodes together, which is the opposite of a distance.
        facts = f'label="{link.weight}{speed}", distance={link.weight}, kind={_quote(link.kind)}'
        arrows = ", dir=none" if back else ""
        yield f"  {names[link.source]} -> {names[link.target]} [{facts}{arrows}];"


def _quote(text: str) -> str:
    return '"' + label(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
