"""Nodes in nested groups: a tree, or hosts under switches."""

from collections.abc import Sequence

import numpy as np

from carto.mapping.arrays import Array, run_starts


class TreeNetwork:
    """`groups` has a row for each level from the top: the ascending group number of each node.

    Two nodes are as far apart as the sum of `costs` over the levels at which they differ.
    """

    def __init__(self, groups: Sequence[Array], costs: Sequence[float]) -> None:
        self.groups, self.costs = groups, costs
        self.count = len(groups[0])
        self.width = len(groups)

    def locate(self, nodes: Array) -> list[Array]:
        return [level[nodes] for level in self.groups]

    def between(self, here: Sequence[Array], there: Sequence[Array]) -> Array:
        levels = zip(self.costs, here, there, strict=True)
        first, *rest = ((a != b) * cost for cost, a, b in levels)
        return np.asarray(sum(rest, first))

    def tiers(self, nodes: Array) -> list[tuple[Array, float]]:
        return [(level[nodes], cost) for level, cost in zip(self.groups, self.costs, strict=True)]

    def compact(self, count: int) -> Array:
        """The first `count` nodes of the lowest group that has so many."""
        for level in reversed(self.groups):
            starts = run_starts(level)
            large_enough = starts[np.diff(starts, append=self.count) >= count]
            if len(large_enough):
                return np.arange(large_enough[0], large_enough[0] + count)
        return np.arange(count)


class SwitchedNetwork(TreeNetwork):
    """Hosts whose distances are in a table. The groups only approximate them, to guide the search.

    Hosts with the same cables share a row of `table`, whose diagonal is their distance.
    """

    def __init__(
        self, groups: Sequence[Array], costs: Sequence[float], rows: Array, table: Array
    ) -> None:
        super().__init__(groups, costs)
        self._rows, self._table = rows, table
        self.width = 2

    def locate(self, nodes: Array) -> list[Array]:
        return [self._rows[nodes], nodes]

    def between(self, here: Sequence[Array], there: Sequence[Array]) -> Array:
        cables: Array = self._table.take(here[0] * len(self._table) + there[0])
        return cables * np.not_equal(here[1], there[1])
