"""What the two searches of a backbone have in common."""

from abc import ABC, abstractmethod
from collections.abc import Set
from functools import lru_cache
from typing import Generic, TypeVar

from carto.graph.model import Link
from carto.graph.paths.cost import Extend, PathCost

_CACHED_ENTRIES = 100_000  # about 20 MB of search results

Adjacency = dict[str, dict[str, Link]]  # the links that leave each node, by their target

T = TypeVar("T")


class Search(ABC, Generic[T]):
    """Finds paths in a graph with cycles, and remembers the results for recent sources."""

    def __init__(self, links: Adjacency, transit: Set[str], extend: Extend) -> None:
        self._links = links
        self._transit = transit
        self._extend = extend
        self._reached = lru_cache(max(2, _CACHED_ENTRIES // (len(links) + 1)))(self._search)

    @abstractmethod
    def cost(self, source: str, target: str) -> PathCost | None: ...

    @abstractmethod
    def path(self, source: str, target: str) -> list[Link] | None: ...

    @abstractmethod
    def _search(self, source: str) -> dict[str, T]:
        """A result for each node that `source` reaches."""
