"""Breadth-first search, for links that all weigh 1 and run both ways, as cables do.

The backbone of a fat tree has hundreds of thousands of links, too many to visit one at a time.
This search advances a whole layer at once, with set operations.
"""

from collections import defaultdict
from collections.abc import Iterator, Set
from math import inf

from carto.graph.model import Link
from carto.graph.paths.cost import Extend, PathCost
from carto.graph.paths.search import Adjacency, Search

# The nodes that are equally far from the start, each with the bandwidth of its widest path.
Layer = dict[str, float]


class BreadthFirst(Search[PathCost]):
    def __init__(self, links: Adjacency, transit: Set[str], extend: Extend) -> None:
        super().__init__(links, transit, extend)
        self._neighbors_by_width: dict[str, dict[float, list[str]]] = {}
        for source, leaving in links.items():
            neighbors = self._neighbors_by_width[source] = defaultdict(list)
            for target, link in leaving.items():
                neighbors[link.bandwidth_gbps or inf].append(target)

    def cost(self, source: str, target: str) -> PathCost | None:
        return self._reached(source).get(target)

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
            side = 1 if len(ahead[-1]) > len(behind[-1]) else 0  # the smaller layer advances
            if (layer := next(searches[side], None)) is None:
                return None
            sides[side].append(layer)
        middle = min(meetings, key=lambda node: (-min(ahead[-1][node], behind[-1][node]), node))
        nodes = [*self._walk_back(middle, ahead)[:0:-1], *self._walk_back(middle, behind)]
        return [self._links[nodes[step]][node] for step, node in enumerate(nodes[1:])]

    def _search(self, source: str) -> dict[str, PathCost]:
        tree: dict[str, PathCost] = {}
        for distance, layer in enumerate(self._layers(source)):
            costs = {width: PathCost(distance, width) for width in set(layer.values())}
            tree.update(zip(layer, map(costs.__getitem__, layer.values()), strict=True))
        return tree

    def _layers(self, source: str) -> Iterator[Layer]:
        seen, layer, passable = {source}, {source: inf}, {source}
        while layer:
            yield layer
            reached: dict[float, set[str]] = defaultdict(set)
            for node in passable:
                width = layer[node]
                for bandwidth, targets in self._neighbors_by_width[node].items():
                    reached[bandwidth if bandwidth < width else width].update(targets)
            layer = {}
            for width in sorted(reached):  # the widest is written last, and so wins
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
