"""What the links of a path add up to."""

from collections.abc import Callable, Mapping
from math import inf

from msgspec import Struct

from carto.graph.model import Link


class PathCost(Struct, frozen=True, gc=False):
    """The defaults are the cost of a path without links."""

    weight: int = 0
    width: float = inf  # the least bandwidth among the links whose bandwidth is known
    class_rank: int = 0  # the highest rank among the kinds of link, which decides the path's class

    @property
    def bandwidth_gbps(self) -> float | None:
        return None if self.width == inf else self.width

    def beats(self, other: "PathCost") -> bool:
        """Whether this path is lighter, or equally light and wider."""
        if self.weight == other.weight:
            return self.width > other.width
        return self.weight < other.weight

    def join(self, other: "PathCost") -> "PathCost":
        """The cost of this path followed by the other."""
        return PathCost(
            self.weight + other.weight,
            min(self.width, other.width),
            max(self.class_rank, other.class_rank),
        )


NO_COST = PathCost()

Extend = Callable[[PathCost, Link], PathCost]  # gives the cost of a path with one more link


def extender(link_ranks: Mapping[str, int]) -> Extend:
    """The `Extend` of a graph whose kinds of link have these ranks."""

    def extend(cost: PathCost, link: Link) -> PathCost:
        # This runs once for each node of an answer, and min() and max() would double its time.
        bandwidth, rank = link.bandwidth_gbps, link_ranks.get(link.kind, 0)
        return PathCost(
            cost.weight + link.weight,
            bandwidth if bandwidth and bandwidth < cost.width else cost.width,
            rank if rank > cost.class_rank else cost.class_rank,
        )

    return extend
