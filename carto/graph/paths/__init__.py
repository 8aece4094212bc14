"""Lightest paths that pass only through transit nodes. Of equally light ones, the widest wins.

A router first takes out what needs no search: the hubs of a host (hubs.py), and then the trees
(trees.py). What is left is the backbone, which `Dijkstra` searches in a host and `BreadthFirst`
in a fabric.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from carto.graph.model import Link, Node
from carto.graph.paths.breadth_first import BreadthFirst
from carto.graph.paths.cost import Extend, PathCost
from carto.graph.paths.hubs import HubRouter
from carto.graph.paths.search import Adjacency
from carto.graph.paths.trees import TreeRouter


class Router(Protocol):
    """What a graph asks about its paths. None stands for an unreachable target."""

    def path(self, source: str, target: str) -> list[Link] | None: ...

    def costs(self, source: str, targets: Sequence[str]) -> list[PathCost | None]: ...

    def between(self, names: Iterable[str]) -> set[str]:
        """These nodes, and every node on the path between two of them."""

    def unlike(self, sources: Iterable[str], targets: Iterable[str]) -> list[str]:
        """The sources, less some whose costs to all targets are those of an earlier one."""


def weighted_router(nodes: Mapping[str, Node], links: Iterable[Link], extend: Extend) -> Router:
    """A router for any graph."""
    return HubRouter(_adjacency(nodes, links), _transit(nodes), extend)


def cable_router(nodes: Mapping[str, Node], links: Iterable[Link], extend: Extend) -> Router:
    """A faster router for a graph whose links all weigh 1 and are alike in both directions."""
    return TreeRouter(_adjacency(nodes, links), _transit(nodes), extend, BreadthFirst)


def _transit(nodes: Mapping[str, Node]) -> set[str]:
    return {name for name, node in nodes.items() if node.transit}


def _adjacency(names: Iterable[str], links: Iterable[Link]) -> Adjacency:
    """Drops links from a node to itself, and keeps only the lightest of parallel links."""
    adjacency: Adjacency = {name: {} for name in names}
    for link in links:
        leaving = adjacency[link.source]
        parallel = leaving.get(link.target)
        if link.source != link.target and (parallel is None or link.weight < parallel.weight):
            leaving[link.target] = link
    return adjacency
