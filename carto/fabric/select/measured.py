"""Improving a choice of hosts by true distances, where a fabric is too irregular for its zones.

A choice is a list of how many hosts each group gives.
"""

from collections.abc import Iterator, Sequence
from operator import mul
from typing import NamedTuple


class _Move(NamedTuple):
    change: int  # twice the change in the sum of cables
    source: int
    target: int
    hosts: int


class Distances:
    """`rows` holds the cables between groups, and `free` each one's candidates."""

    def __init__(self, rows: Sequence[Sequence[int]], free: list[int]) -> None:
        self._rows = rows
        self._free = free

    def cost(self, hosts: list[int]) -> int:
        return sum(map(mul, hosts, self._reach(hosts))) // 2

    def looseness(self, hosts: list[int]) -> tuple[int, int]:
        return self.cost(hosts), len(hosts) - hosts.count(0)

    def trimmed(self, count: int) -> list[int]:
        """Starts from all candidates, and drops the most remote until `count` are left."""
        hosts = self._free.copy()
        while spare := sum(hosts) - count:
            remote = max((g for g, n in enumerate(hosts) if n), key=self._reach(hosts).__getitem__)
            hosts[remote] -= min(hosts[remote], spare)
        return hosts

    def grown(self, seed: int, count: int) -> list[int]:
        """Starts from the group `seed`, and adds the nearest groups until there are `count`."""
        hosts, rows = [0] * len(self._free), self._rows
        sums = dict.fromkeys(range(len(hosts)), 0)
        while left := count - sum(hosts):
            hosts[seed] = min(self._free[seed], left)
            sums = {
                g: total + hosts[seed] * rows[seed][g] for g, total in sums.items() if g != seed
            }
            seed = min(sums, key=lambda g: (sums[g], -self._free[g]), default=seed)
        return hosts

    def improved(self, hosts: list[int]) -> list[int]:
        """Moves hosts from one group to another while that saves cables."""
        hosts = hosts.copy()
        while move := min(self._moves(hosts), default=None):
            hosts[move.source] -= move.hosts
            hosts[move.target] += move.hosts
        return hosts

    def _moves(self, hosts: list[int]) -> Iterator[_Move]:
        """The moves that save cables. Each takes as many hosts as it can between two groups."""
        rows, reach = self._rows, self._reach(hosts)
        for a, given in enumerate(hosts):
            for b, capacity in enumerate(self._free):
                if a != b and (n := min(given, capacity - hosts[b])):
                    change = (
                        2 * n * (reach[b] - reach[a])
                        + n * n * (rows[a][a] + rows[b][b] - 2 * rows[a][b])
                        + n * (rows[b][b] - rows[a][a])
                    )
                    if change < 0:
                        yield _Move(change, a, b, n)

    def _reach(self, hosts: list[int]) -> list[int]:
        """For each group, the sum of the cables from one of its hosts to all the chosen others."""
        return [sum(map(mul, row, hosts)) - row[g] for g, row in enumerate(self._rows)]
