"""A graph while it is being built."""

from msgspec import Struct

from carto.errors import TooLarge
from carto.graph.model import Link, Node, both_ways
from carto.host.warning import HostWarning

MAX_LINKS = 1 << 21  # 1,024 NUMA nodes have half as many between them


class Draft(Struct):
    nodes: dict[str, Node] = {}
    links: list[Link] = []
    warnings: list[HostWarning] = []

    def add(self, node: Node) -> None:
        self.nodes[node.name] = node

    def join(
        self, one: str, other: str, weight: int, kind: str, bandwidth_gbps: float | None = None
    ) -> None:
        if len(self.links) >= MAX_LINKS:
            raise TooLarge(f"the graph has more than the limit of {MAX_LINKS:,} links")
        self.links += both_ways(one, other, weight, kind, bandwidth_gbps)
