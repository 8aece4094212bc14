"""Shortest paths through the part of a graph that has cycles. networkx does the search."""

from collections.abc import Set
from functools import cached_property, lru_cache
from math import inf
from typing import TYPE_CHECKING

from carto.graph.legs import START, Extend, Leg, Out
from carto.graph.model import Link

if TYPE_CHECKING:
    import networkx

CACHED_ENTRIES = 100_000  # about 20 MB of search results


class Core:
    """Among equally light paths it takes the widest."""

    def __init__(self, links: Out, transit: Set[str], extend: Extend) -> None:
        self._links = links
        self._transit = transit
        self._extend = extend
        self._tree = lru_cache(max(2, CACHED_ENTRIES // (len(links) + 1)))(self._search)

    def leg(self, source: str, target: str) -> Leg | None:
        if link := self._unbeatable(source, target):
            return self._extend(START, link)
        reached = self._tree(source).get(target)
        return reached[0] if reached else None

    def path(self, source: str, target: str) -> list[Link] | None:
        if link := self._unbeatable(source, target):
            return [link]
        tree = self._tree(source)
        if target not in tree:
            return None
        path = []
        while link := tree[target][1]:
            path.append(link)
            target = link.source
        return path[::-1]

    def _unbeatable(self, source: str, target: str) -> Link | None:
        """A direct link lighter than any detour. This spares a NUMA mesh its n-squared search."""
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

    def _search(self, source: str) -> dict[str, tuple[Leg, Link | None]]:
        """Each reachable node's leg, and the last link of its path."""
        import networkx

        transit = self._transit
        before, settled = networkx.dijkstra_predecessor_and_distance(
            self._graph,
            source,
            weight=lambda node, _, edge: (
                edge["weight"] if node in transit or node == source else None
            ),
        )
        tree: dict[str, tuple[Leg, Link | None]] = {source: (START, None)}
        for node in settled:
            for previous in before[node] if node != source else ():
                if previous in tree:  # over a link of weight 0 it may come later
                    link = self._links[previous][node]
                    leg = self._extend(tree[previous][0], link)
                    if node not in tree or leg[1] > tree[node][0][1]:
                        tree[node] = leg, link
        return tree
