"""Tables of a fabric's nodes and distances."""

from collections.abc import Iterable

from carto.graph.model import Neighbor, Node, fabric_details
from carto.text.table import table


def nodes(found: Iterable[Node]) -> str:
    return table(
        ("NAME", "TYPE", "LEVEL", "DESCRIPTION"),
        ((n.name, n.type, fabric_details(n).level, fabric_details(n).description) for n in found),
    )


def neighbors(found: Iterable[Neighbor]) -> str:
    return table(
        ("NAME", "TYPE", "CABLES", "Gb/s"),
        ((n.name, n.type, n.distance, n.bandwidth_gbps) for n in found),
    )
