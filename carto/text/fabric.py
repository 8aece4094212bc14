"""Tables of a fabric's nodes and distances."""

from collections.abc import Iterable

from carto.fabric.check import Plugged
from carto.graph.model import Neighbor, Node, fabric_details
from carto.text.table import filled_table


def nodes(found: Iterable[Node]) -> str:
    return filled_table(
        ("NAME", "TYPE", "LEVEL", "DESCRIPTION"),
        ((n.name, n.type, fabric_details(n).level, fabric_details(n).description) for n in found),
    )


def neighbors(found: Iterable[Neighbor]) -> str:
    return filled_table(
        ("NAME", "TYPE", "CABLES", "Gb/s"),
        ((n.name, n.type, n.distance, n.bandwidth_gbps) for n in found),
    )


def cables(found: Iterable[Plugged]) -> str:
    return filled_table(
        ("PORT", "PEER", "PEER PORT", "Gb/s", "RAIL", "BELONGS ON"),
        ((c.port, c.peer, c.peer_port, c.bandwidth_gbps, c.rail, c.belongs_on) for c in found),
    )
