"""Names for formats that know a node only by its name."""

from collections.abc import Sequence

from carto.formats.values import label
from carto.graph.model import Node


def node_ids(nodes: Sequence[Node]) -> dict[str, str]:
    """A printable name for each node. Names that differ only in control characters stay apart."""
    ids = {node.name: node.name for node in nodes if node.name.isprintable()}
    taken = set(ids)
    for index, node in enumerate(nodes):
        if node.name not in ids:
            printable = label(node.name)
            while printable in taken:
                printable += f"#{index}"
            ids[node.name] = printable
            taken.add(printable)
    return ids
