"""Dijkstra's search, for links of any weight.

It is written out because importing networkx takes longer than all the rest of a command.
"""

from functools import cached_property
from heapq import heappop, heappush
from itertools import count
from math import inf

from carto.graph.model import Link
from carto.graph.paths.cost import NO_COST, PathCost
from carto.graph.paths.search import Search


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

    def _search(self, source: str) -> dict[str, tuple[PathCost, Link | None]]:
        best: dict[str, tuple[PathCost, Link | None]] = {source: (NO_COST, None)}
        settled: set[str] = set()
        turn = count()  # of equally far nodes, the one that was reached first goes first
        queue = [(0, next(turn), source)]
        while queue:
            weight, _, node = heappop(queue)
            if node in settled:
                continue
            settled.add(node)
            passable = node == source or node in self._transit
            for target, link in self._links[node].items() if passable else ():
                known = best[target][0] if target in best else None
                if known and (known.weight < weight + link.weight or target in settled):
                    continue
                cost = self._extend(best[node][0], link)
                if not known or cost.beats(known):
                    best[target] = cost, link
                    if not known or cost.weight < known.weight:
                        heappush(queue, (cost.weight, next(turn), target))
        return best
