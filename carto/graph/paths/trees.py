"""Paths in the trees that hang off a graph's backbone.

Machines and fabrics are mostly trees. A tree has one path between any two nodes, so only the
backbone, the part that has cycles, is ever searched.
"""

from collections import Counter
from collections.abc import Iterable, Set
from itertools import chain, permutations
from typing import Any

from carto.graph.model import Link
from carto.graph.paths.cost import NO_COST, Extend, PathCost
from carto.graph.paths.search import Adjacency, Search


class TreeRouter:
    """A Router that walks the trees and leaves the backbone to `search`. It changes `adjacency`."""

    def __init__(
        self, adjacency: Adjacency, transit: Set[str], extend: Extend, search: type[Search[Any]]
    ) -> None:
        self._extend = extend
        self._up: dict[str, Link] = {}  # from each node in a tree to its parent
        self._down: dict[str, Link] = {}  # to each node in a tree from its parent
        self._peel_trees(adjacency, transit)
        self._backbone = search(adjacency, transit, extend)

    def path(self, source: str, target: str) -> list[Link] | None:
        rising, falling = self._ancestry(source), self._ancestry(target)
        if rising[-1] == falling[-1]:
            while len(rising) > 1 and len(falling) > 1 and rising[-2] == falling[-2]:
                del rising[-1], falling[-1]
            across: list[Link] | None = []
        else:
            across = self._backbone.path(rising[-1], falling[-1])
        if across is None:
            return None
        up, down = self._up, self._down
        return [up[node] for node in rising[:-1]] + across + [down[n] for n in falling[-2::-1]]

    def costs(self, source: str, targets: Iterable[str]) -> list[PathCost | None]:
        """The cost of the path to each target. What paths have in common is added up once."""
        extend, down = self._extend, self._down
        root, to_root = source, NO_COST
        known: dict[str, PathCost | None] = {source: NO_COST}
        while link := self._up.get(root):
            root, to_root = link.target, extend(to_root, link)
            known[root] = to_root
        costs = []
        for node in targets:
            descent = []
            while node not in known:
                if link := down.get(node):
                    descent.append(link)
                    node = link.source
                else:
                    across = self._backbone.cost(root, node)
                    known[node] = across and to_root.join(across)
            cost = known[node]
            while descent:
                link = descent.pop()
                cost = known[link.target] = cost and extend(cost, link)
            costs.append(cost)
        return costs

    def between(self, names: Iterable[str]) -> set[str]:
        """These nodes, and every node on the path between two of them."""
        kept: set[str] = set()
        first_under: dict[str, str] = {}
        for name in names:
            first = first_under.setdefault(self._ancestry(name)[-1], name)
            kept.add(name)
            kept.update(link.target for link in self.path(first, name) or ())
        crossed: set[str] = set()
        for ends in permutations(first_under, 2):
            if across := self._backbone.path(*ends):
                crossed.update(ends)
                kept.update(link.target for link in across)
        return kept.union(*(self._ancestry(first_under[root]) for root in crossed))

    def unlike(self, sources: Iterable[str], targets: Iterable[str]) -> list[str]:
        """Sources are alike if they join the way to the targets at the same node and cost."""
        branches = {node for target in targets for node in self._ancestry(target)}
        first: dict[tuple[str, PathCost], str] = {}
        for source in sources:
            node, cost = source, NO_COST
            while node not in branches and (link := self._up.get(node)):
                node, cost = link.target, self._extend(cost, link)
            first.setdefault((node, cost), source)
        return list(first.values())

    def _peel_trees(self, adjacency: Adjacency, transit: Set[str]) -> None:
        """Move leaves out of `adjacency` until only the backbone is left."""
        incoming = Counter(chain.from_iterable(adjacency.values()))
        leaves = [name for name, links in adjacency.items() if len(links) == 1]
        for leaf in leaves:  # the list grows as parents become leaves
            if len(adjacency[leaf]) != 1 or incoming[leaf] != 1:
                continue
            ((parent, link),) = adjacency[leaf].items()
            if parent in transit and leaf in adjacency[parent]:
                self._up[leaf], self._down[leaf] = link, adjacency[parent].pop(leaf)
                adjacency[leaf].clear()
                incoming[parent] -= 1
                if len(adjacency[parent]) == 1:
                    leaves.append(parent)
        for leaf in self._up:
            del adjacency[leaf]

    def _ancestry(self, node: str) -> list[str]:
        """The node, its parent, and so on up to the backbone."""
        line = [node]
        while link := self._up.get(line[-1]):
            line.append(link.target)
        return line
