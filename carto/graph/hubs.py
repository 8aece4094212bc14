"""Paths to and from hubs: nodes with several links that no path passes through.

A GPU with NVLinks, a bond, and a socket over several NUMA nodes are hubs. Without them a host is
trees on a mesh of NUMA nodes, which needs no search. So they are taken out, and a path from or
to one tries each of its links.
"""

from collections.abc import Iterable, Sequence, Set

from carto.graph.legs import START, Extend, Leg, Out
from carto.graph.model import Link
from carto.graph.router import Router

# A path: its leg, the link by which it leaves a hub, and the link by which it enters one.
_Way = tuple[Leg, Link | None, Link | None]


class HubRouter:
    """Answers as a Router does. Among equally light paths it takes the widest."""

    def __init__(self, out: Out, transit: Set[str], extend: Extend) -> None:
        self._extend = extend
        self._transit = transit
        hubs = [name for name, links in out.items() if len(links) > 1 and name not in transit]
        self._exits = {hub: out.pop(hub) for hub in hubs}
        self._entries: Out = {hub: {} for hub in hubs}
        for source, links in out.items():
            for hub in links.keys() & self._entries.keys():
                self._entries[hub][source] = links.pop(hub)
        self._router = Router(out, transit, extend)

    def path(self, source: str, target: str) -> list[Link] | None:
        if source not in self._exits and target not in self._exits:
            return self._router.path(source, target)
        (way,) = self._ways(source, [target])
        if way is None:
            return None
        _, first, last = way
        start, end = first.target if first else source, last.source if last else target
        middle = self._router.path(start, end) if start != end else []
        return list(filter(None, [first, *(middle or ()), last]))

    def legs(self, source: str, targets: Sequence[str]) -> list[Leg | None]:
        if source not in self._exits and self._exits.keys().isdisjoint(targets):
            return self._router.legs(source, targets)
        return [way and way[0] for way in self._ways(source, targets)]

    def between(self, names: Iterable[str]) -> set[str]:
        """These nodes, the neighbours of hubs among them, and the paths between all of those."""
        kept = dict.fromkeys(names)
        for hub in [name for name in kept if name in self._exits]:
            beside = (*self._exits[hub], *self._entries[hub])
            kept.update((name, None) for name in beside if name in self._transit)
        return self._router.between(name for name in kept if name not in self._exits).union(kept)

    def _ways(self, source: str, targets: Sequence[str]) -> list[_Way | None]:
        extend, exits = self._extend, self._exits.get(source)
        best: list[_Way | None] = [None] * len(targets)

        def offer(index: int, leg: Leg, first: Link | None, last: Link | None) -> None:
            rival = best[index]
            if rival is None or (leg[0], -leg[1]) < (rival[0][0], -rival[0][1]):
                best[index] = leg, first, last

        ends: list[tuple[int, Link | None]] = []  # for a target's index, each way to enter it
        for index, target in enumerate(targets):
            if target == source:
                offer(index, START, None, None)
            elif target in self._entries:
                entries = self._entries[target].items()
                ends += [
                    (index, link) for at, link in entries if at in self._transit or at == source
                ]
            else:
                ends.append((index, None))
            if exits and (link := exits.get(target)):
                offer(index, extend(START, link), link, None)
        stops = [last.source if last else targets[index] for index, last in ends]
        onward = [link for at, link in (exits or {}).items() if at in self._transit]
        for first in onward if exits else (None,):
            legs = self._router.legs(first.target if first else source, stops)
            for (index, last), leg in zip(ends, legs, strict=True):
                if leg:
                    leg = extend(leg, last) if last else leg
                    offer(index, extend(leg, first) if first else leg, first, last)
        return best
