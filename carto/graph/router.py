"""Lightest paths that pass only through transit nodes.

Machines and fabrics are mostly trees that hang off a small core. A tree has one path between
any two nodes, so only the core is ever searched.
"""

from collections import Counter
from collections.abc import Iterable, Set
from itertools import chain, permutations

from carto.graph.core import Core
from carto.graph.legs import START, Extend, Leg, Out, join
from carto.graph.model import Link
from carto.graph.sweep import Sweep


class Router:
    """It consumes `out`. `cables` promises that all links weigh 1 and run both ways alike."""

    def __init__(
        self, out: Out, transit: Set[str], extend: Extend, *, cables: bool = False
    ) -> None:
        self._extend = extend
        self._up: dict[str, Link] = {}  # from each node in a tree to its parent
        self._down: dict[str, Link] = {}  # and back
        self._peel_trees(out, transit)
        self._core = Sweep(out, transit) if cables else Core(out, transit, extend)

    def path(self, source: str, target: str) -> list[Link] | None:
        rising, falling = self._ancestry(source), self._ancestry(target)
        if rising[-1] == falling[-1]:
            while len(rising) > 1 and len(falling) > 1 and rising[-2] == falling[-2]:
                del rising[-1], falling[-1]
            across: list[Link] | None = []
        else:
            across = self._core.path(rising[-1], falling[-1])
        if across is None:
            return None
        up, down = self._up, self._down
        return [up[node] for node in rising[:-1]] + across + [down[n] for n in falling[-2::-1]]

    def legs(self, source: str, targets: Iterable[str]) -> list[Leg | None]:
        """The total of the path to each target. Paths share their common parts."""
        extend, down = self._extend, self._down
        anchor, to_anchor = source, START
        known: dict[str, Leg | None] = {source: START}
        while link := self._up.get(anchor):
            anchor, to_anchor = link.target, extend(to_anchor, link)
            known[anchor] = to_anchor
        legs = []
        for node in targets:
            descent = []
            while node not in known:
                if link := down.get(node):
                    descent.append(link)
                    node = link.source
                else:
                    across = self._core.leg(anchor, node)
                    known[node] = across and join(to_anchor, across)
            leg = known[node]
            while descent:
                link = descent.pop()
                leg = known[link.target] = leg and extend(leg, link)
            legs.append(leg)
        return legs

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
            if across := self._core.path(*ends):
                crossed.update(ends)
                kept.update(link.target for link in across)
        return kept.union(*(self._ancestry(first_under[anchor]) for anchor in crossed))

    def _peel_trees(self, out: Out, transit: Set[str]) -> None:
        """Move leaves out of `out` until only the core is left."""
        incoming = Counter(chain.from_iterable(out.values()))
        leaves = [name for name, links in out.items() if len(links) == 1]
        for leaf in leaves:  # grows as parents become leaves
            if len(out[leaf]) != 1 or incoming[leaf] != 1:
                continue
            ((parent, link),) = out[leaf].items()
            if parent in transit and leaf in out[parent]:
                self._up[leaf], self._down[leaf] = link, out[parent].pop(leaf)
                out[leaf].clear()
                incoming[parent] -= 1
                if len(out[parent]) == 1:
                    leaves.append(parent)
        for leaf in self._up:
            del out[leaf]

    def _ancestry(self, node: str) -> list[str]:
        """The node, its parent, and so on up to the core."""
        line = [node]
        while link := self._up.get(line[-1]):
            line.append(link.target)
        return line
