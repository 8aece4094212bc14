"""A graph while it is being built."""

from collections.abc import Sequence

from msgspec import Struct

from carto.graph.model import Link, Node, both_ways


class Draft(Struct):
    nodes: dict[str, Node] = {}
    links: list[Link] = []
    warnings: list[str] = []

    def add(self, node: Node) -> None:
        self.nodes[node.name] = node

    def join(
        self, one: str, other: str, weight: int, kind: str, bandwidth_gbps: float | None = None
    ) -> None:
        self.links += both_ways(one, other, weight, kind, bandwidth_gbps)


def some(names: Sequence[str], shown: int = 4) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
