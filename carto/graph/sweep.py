"""Shortest paths through a core whose links all weigh 1 and run both ways, as cables do.

A fat tree's core has hundreds of thousands of links, too many to visit one at a time. This
search moves a whole layer at once, with set operations.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from functools import lru_cache
from math import inf

from carto.graph.core import CACHED_ENTRIES
from carto.graph.legs import Leg, Out
from carto.graph.model import Link

# The nodes that are equally far from the start, each with the bandwidth of its widest path.
Layer = dict[str, float]


class Sweep:
    """Among equally short paths it takes the widest."""

    def __init__(self, links: Out, transit: Set[str]) -> None:
        self._links = links
        self._transit = transit
        self._fans: dict[str, dict[float, list[str]]] = {}  # neighbours by bandwidth
        for source, leaving in links.items():
            fan = self._fans[source] = defaultdict(list)
            for target, link in leaving.items():
                fan[link.bandwidth_gbps or inf].append(target)
        self._tree = lru_cache(max(2, CACHED_ENTRIES // (len(links) + 1)))(self._search)

    def leg(self, source: str, target: str) -> Leg | None:
        return self._tree(source).get(target)

    def path(self, source: str, target: str) -> list[Link] | None:
        """Searches from both ends until they meet, which visits far fewer nodes."""
        searches = self._layers(source), self._layers(target)
        ahead, behind = sides = [next(searches[0])], [next(searches[1])]
        while not (
            meetings := [
                node
                for node in ahead[-1].keys() & behind[-1].keys()
                if node in self._transit or node in (source, target)
            ]
        ):
            side = len(ahead[-1]) > len(behind[-1])
            if (layer := next(searches[side], None)) is None:
                return None
            sides[side].append(layer)
        middle = min(meetings, key=lambda node: (-min(ahead[-1][node], behind[-1][node]), node))
        nodes = [*self._walk_back(middle, ahead)[:0:-1], *self._walk_back(middle, behind)]
        return [self._links[nodes[step]][node] for step, node in enumerate(nodes[1:])]

    def _search(self, source: str) -> dict[str, Leg]:
        tree: dict[str, Leg] = {}
        for distance, layer in enumerate(self._layers(source)):
            legs = {width: (distance, width, 0) for width in set(layer.values())}
            tree.update(zip(layer, map(legs.__getitem__, layer.values()), strict=True))
        return tree

    def _layers(self, source: str) -> Iterator[Layer]:
        seen, layer, passable = {source}, {source: inf}, {source}
        while layer:
            yield layer
            reached: dict[float, set[str]] = defaultdict(set)
            for node in passable:
                width = layer[node]
                for bandwidth, targets in self._fans[node].items():
                    reached[bandwidth if bandwidth < width else width].update(targets)
            layer = {}
            for width in sorted(reached):  # so that the widest is written last
                layer.update(dict.fromkeys(reached[width] - seen, width))
            seen.update(layer)
            passable = layer.keys() & self._transit

    def _walk_back(self, node: str, layers: list[Layer]) -> list[str]:
        """From a node of the last layer to the start, along its widest path."""
        nodes, width = [node], layers[-1][node]
        for layer in layers[-2::-1]:
            nodes.append(
                next(
                    previous
                    for previous, link in self._links[nodes[-1]].items()
                    if min(layer.get(previous, 0), link.bandwidth_gbps or inf) >= width
                    and (previous in self._transit or layer is layers[0])
                )
            )
        return nodes
