"""Dijkstra's search, for links of any weight. networkx does the work."""

from functools import cached_property
from math import inf
from typing import TYPE_CHECKING

from carto.graph.model import Link
from carto.graph.paths.cost import NO_COST, PathCost
from carto.graph.paths.search import Search

if TYPE_CHECKING:
    import networkx


class Dijkstra(Search[tuple[PathCost, Link | None]]):
    """The result for a node is the cost of its path and the last link of that path."""

    def cost(self, source: str, target: str) -> PathCost | None:
        if link := self._direct_link(source, target):
            return self._extend(NO_COST, link)
        cost, _ = self._reached(source).get(target, (None, None))
        return cost

    def path(self, source: str, target: str) -> list[Link] | None:
        if link := self._direct_link(source, target):
            return [link]
        tree = self._reached(source)
        if target not in tree:
            return None
        path = []
        while link := tree[target][1]:
            path.append(link)
            target = link.source
        return path[::-1]

    def _direct_link(self, source: str, target: str) -> Link | None:
        """The link from `source` to `target`, if no detour can be as light.

        All NUMA nodes are linked to each other, so this saves nearly every search in a host.
        """
        link = self._links[source].get(target)
        if link is None:
            return None
        leaving, entering = self._lightest_hops
        return link if link.weight < leaving[source] + entering[target] else None

    @cached_property
    def _lightest_hops(self) -> tuple[dict[str, float], dict[str, float]]:
        """For each node, the lightest link to a transit node and the lightest from one."""
        leaving, entering = dict.fromkeys(self._links, inf), dict.fromkeys(self._links, inf)
        for source, links in self._links.items():
            passable = source in self._transit
            for target, link in links.items():
                if link.weight < leaving[source] and target in self._transit:
                    leaving[source] = link.weight
                if passable and link.weight < entering[target]:
                    entering[target] = link.weight
        return leaving, entering

    @cached_property
    def _graph(self) -> "networkx.DiGraph[str]":
        import networkx

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from(self._links)
        graph.add_weighted_edges_from(
            (link.source, link.target, link.weight)
            for links in self._links.values()
            for link in links.values()
        )
        return graph

    def _search(self, source: str) -> dict[str, tuple[PathCost, Link | None]]:
        import networkx

        transit = self._transit
        before, settled = networkx.dijkstra_predecessor_and_distance(
            self._graph,
            source,
            weight=lambda node, _, edge: (
                edge["weight"] if node in transit or node == source else None
            ),
        )
        tree: dict[str, tuple[PathCost, Link | None]] = {source: (NO_COST, None)}
        for node in settled:
            for previous in before[node] if node != source else ():
                # Across a link of weight 0, a predecessor may be settled after the node.
                if previous in tree:
                    link = self._links[previous][node]
                    cost = self._extend(tree[previous][0], link)
                    if node not in tree or cost.beats(tree[node][0]):
                        tree[node] = cost, link
        return tree
