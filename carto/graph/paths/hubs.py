"""Paths to and from hubs: nodes with several links that no path passes through.

A GPU with NVLinks, a bond, and a socket over several NUMA nodes are hubs. Without them a host is
trees on a mesh of NUMA nodes, which needs no search. So they are taken out of the graph, and a
path from or to one tries each of its links.
"""

from collections.abc import Iterable, Iterator, Sequence, Set

from msgspec import Struct

from carto.graph.model import Link
from carto.graph.paths.cost import NO_COST, Extend, PathCost
from carto.graph.paths.dijkstra import Dijkstra
from carto.graph.paths.search import Adjacency
from carto.graph.paths.trees import TreeRouter


class _HubPath(Struct, gc=False):
    cost: PathCost
    first: Link | None = None  # the link by which it leaves a hub
    last: Link | None = None  # the link by which it enters a hub


class HubRouter:
    """A Router that moves the hubs out of `adjacency`, and leaves the rest to a TreeRouter."""

    def __init__(self, adjacency: Adjacency, transit: Set[str], extend: Extend) -> None:
        self._extend = extend
        self._transit = transit
        hubs = [name for name, links in adjacency.items() if len(links) > 1 and name not in transit]
        self._exits = {hub: adjacency.pop(hub) for hub in hubs}
        self._entries: Adjacency = {hub: {} for hub in hubs}
        for source, links in adjacency.items():
            for hub in links.keys() & self._entries.keys():
                self._entries[hub][source] = links.pop(hub)
        self._router = TreeRouter(adjacency, transit, extend, Dijkstra)

    def path(self, source: str, target: str) -> list[Link] | None:
        if source not in self._exits and target not in self._exits:
            return self._router.path(source, target)
        (best,) = self._best_paths(source, [target])
        if best is None:
            return None
        start = best.first.target if best.first else source
        end = best.last.source if best.last else target
        middle = self._router.path(start, end) if start != end else []
        return list(filter(None, [best.first, *(middle or ()), best.last]))

    def costs(self, source: str, targets: Sequence[str]) -> list[PathCost | None]:
        if source not in self._exits and self._exits.keys().isdisjoint(targets):
            return self._router.costs(source, targets)
        return [best.cost if best else None for best in self._best_paths(source, targets)]

    def between(self, names: Iterable[str]) -> set[str]:
        """These nodes, the neighbours of hubs among them, and the paths between all of those."""
        kept = dict.fromkeys(names)
        for hub in [name for name in kept if name in self._exits]:
            beside = (*self._exits[hub], *self._entries[hub])
            kept.update((name, None) for name in beside if name in self._transit)
        return self._router.between(name for name in kept if name not in self._exits).union(kept)

    def unlike(self, sources: Iterable[str], targets: Iterable[str]) -> list[str]:
        stops = (stop for target in targets for stop in (target, *self._entries.get(target, ())))
        return self._router.unlike(sources, stops)

    def _best_paths(self, source: str, targets: Sequence[str]) -> list[_HubPath | None]:
        """Tries each way to leave the source with each way to enter each target."""
        extend = self._extend
        best = self._direct_paths(source, targets)
        entrances = list(self._entrances(source, targets))
        stops = [last.source if last else targets[index] for index, last in entrances]
        for first in self._departures(source):
            costs = self._router.costs(first.target if first else source, stops)
            for (index, last), cost in zip(entrances, costs, strict=True):
                if cost is None:
                    continue
                if last:
                    cost = extend(cost, last)
                if first:
                    cost = extend(cost, first)
                if (known := best[index]) is None or cost.beats(known.cost):
                    best[index] = _HubPath(cost, first, last)
        return best

    def _direct_paths(self, source: str, targets: Sequence[str]) -> list[_HubPath | None]:
        """The paths that pass through no other node: the empty one, and a hub's own links."""
        direct = {source: _HubPath(NO_COST)}
        for target, link in self._exits.get(source, {}).items():
            direct[target] = _HubPath(self._extend(NO_COST, link), link)
        return list(map(direct.get, targets))

    def _departures(self, source: str) -> list[Link | None]:
        """The links by which a longer path can leave a hub. Any other node has just None."""
        if source not in self._exits:
            return [None]
        return [link for target, link in self._exits[source].items() if target in self._transit]

    def _entrances(self, source: str, targets: Sequence[str]) -> Iterator[tuple[int, Link | None]]:
        """Each target's index, with each link that can enter it if it is a hub, or else None."""
        for index, target in enumerate(targets):
            if target == source:
                continue
            if target not in self._entries:
                yield index, None
                continue
            for neighbor, link in self._entries[target].items():
                if neighbor in self._transit or neighbor == source:
                    yield index, link
