"""Cutting a job's hosts into pieces of given sizes, with little traffic between the pieces."""

from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import islice

from carto.fabric.select.sweeps import sweeps
from carto.process.parallel import Parallelism

_PRECISION = 1 << 24  # weights become whole numbers, so that equal sums compare as equal
_WALKED_HOSTS = 1 << 17  # in all walks together
_TRIED_WALKS = 6

Kept = Sequence[int]  # the traffic among the first 0, 1, 2... hosts of a walk
Memberships = list[list[tuple[int, int, int]]]  # for each host: team, its ranks there, their weight


class JobCutter:
    """A piece is a stretch of one of the `walks`."""

    def __init__(self, job: Parallelism) -> None:
        heaviest = max(team.weight for team in job.teams)
        self.teams: Memberships = [[] for _ in range(job.count)]
        for number, (hosts, members, weight) in enumerate(job.teams):
            scaled = round(weight / heaviest * _PRECISION) or 1
            for host, ranks in zip(hosts, members, strict=True):
                self.teams[host].append((number, ranks, ranks * scaled))
        self.walks = list(islice(sweeps(job.shape), max(_WALKED_HOSTS // job.count, 24)))
        self.kept = list(map(self._kept, self.walks))

    def best_walks(self, sizes: Sequence[int], most: int) -> list[int]:
        """Those that promise to keep most traffic within pieces of these sizes."""
        kept = self.kept
        return nlargest(most, range(len(kept)), key=lambda n: sum(map(kept[n].__getitem__, sizes)))

    def cut(self, hosts: list[int], sizes: Sequence[int]) -> list[list[int]]:
        """One piece for each size."""
        if len(sizes) == 1:
            return [hosts]
        own = set(hosts).__contains__
        _, pieces = max(
            (
                self._along(list(filter(own, self.walks[n])), self.kept[n], sizes)
                for n in self.best_walks(sizes, _TRIED_WALKS)
            ),
            key=lambda found: found[0],
        )
        return [pieces[size].pop() for size in sizes]

    def _along(
        self, walk: list[int], ideal: Kept, sizes: Sequence[int]
    ) -> tuple[int, dict[int, list[list[int]]]]:
        """Each piece is the one that loses least by starting where the last one ended.

        So a piece that ends within a group is followed by one that completes the group.
        """
        left, start, total = Counter(sizes), 0, 0
        pieces: dict[int, list[list[int]]] = {size: [] for size in left}
        while left:
            kept = self._kept(walk[start : start + max(left)])
            _, size = max((kept[size] - ideal[size], size) for size in left)
            pieces[size].insert(0, walk[start : start + size])
            start, total = start + size, total + kept[size]
            left[size] -= 1
            if not left[size]:
                del left[size]
        return total, pieces

    def _kept(self, walk: Iterable[int]) -> Kept:
        kept, total = [0], 0
        present: dict[int, int] = {}
        for host in walk:
            for team, ranks, weight in self.teams[host]:
                before = present.get(team, 0)
                total += before * weight
                present[team] = before + ranks
            kept.append(total)
        return kept
