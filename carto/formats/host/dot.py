"""Graphviz's DOT. A link that is the same both ways is one edge without arrows."""

from collections.abc import Iterator, Mapping

from carto.formats.host.node_ids import node_ids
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
    ids = node_ids(graph.nodes)
    lines = [
        f"digraph {_quote(graph.hostname or 'host')} {{",
        "  rankdir=LR;",
        '  node [shape=box, style=filled, fillcolor="#f2f2f2", fontname=Helvetica];',
        "  edge [fontname=Helvetica, fontsize=10];",
        *(_node(node, ids[node.name]) for node in graph.nodes),
        *_edges(graph, ids),
        "}\n",
    ]
    return "\n".join(lines)


def _node(node: Node, name: str) -> str:
    attributes = f"type={_quote(node.type)}"
    if name.startswith("%"):  # without a label, Graphviz would draw a number instead
        attributes += f", label={_quote(name)}"
    if colour := _COLOURS.get(node.type.lower()):
        attributes += f', fillcolor="{colour}"'
    if not node.usable:
        attributes += ', style="filled,dashed"'
    return f"  {_quote(name)} [{attributes}];"


def _edges(graph: HostGraph, ids: Mapping[str, str]) -> Iterator[str]:
    names = {node.name: _quote(ids[node.name]) for node in graph.nodes}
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
