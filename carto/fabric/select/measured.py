"""Improving a choice of hosts by true distances, where a fabric is too irregular for its domains.

A choice is a list of how many hosts each group gives.
"""

from collections.abc import Sequence
from operator import mul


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
        """All candidates, less the most remote."""
        hosts = self._free.copy()
        while spare := sum(hosts) - count:
            remote = max((g for g, n in enumerate(hosts) if n), key=self._reach(hosts).__getitem__)
            hosts[remote] -= min(hosts[remote], spare)
        return hosts

    def grown(self, seed: int, count: int) -> list[int]:
        """One group, and then the nearest to those already taken."""
        hosts, rows = [0] * len(self._free), self._rows
        sums = dict.fromkeys(range(len(hosts)), 0)
        while left := count - sum(hosts):
            hosts[seed] = min(self._free[seed], left)
            sums = {
                g: total + hosts[seed] * rows[seed][g] for g, total in sums.items() if g != seed
            }
            seed = min(sums, key=lambda g: (sums[g], -self._free[g]), default=seed)
        return hosts

    def settled(self, hosts: list[int]) -> list[int]:
        """Moves hosts from one group to another while that saves cables."""
        hosts, rows = hosts.copy(), self._rows
        while True:
            reach = self._reach(hosts)
            moves = [
                (
                    2 * n * (reach[b] - reach[a])
                    + n * n * (rows[a][a] + rows[b][b] - 2 * rows[a][b])
                    + n * (rows[b][b] - rows[a][a]),
                    a,
                    b,
                    n,
                )
                for a, given in enumerate(hosts)
                for b, room in enumerate(self._free)
                if a != b and (n := min(given, room - hosts[b]))
            ]
            change, a, b, n = min(moves, default=(0, 0, 0, 0))
            if change >= 0:
                return hosts
            hosts[a] -= n
            hosts[b] += n

    def _reach(self, hosts: list[int]) -> list[int]:
        """From one host of each group to all the other hosts."""
        return [sum(map(mul, row, hosts)) - row[g] for g, row in enumerate(self._rows)]
