"""Cutting a set of cores into equal ranks that cross as few boundaries as they can."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from carto.host.plan.cores import Core


class CoreTree:
    """Some cores, split by the coarsest level that tells them apart, and so on down."""

    def __init__(self, cores: Sequence[Core], level: int = 0) -> None:
        self.cores = cores
        self.parts: list[CoreTree] = []
        for depth in range(level, len(cores[0].holders) if len(cores) > 1 else 0):
            groups = _by_holder(cores, depth)
            if len(groups) > 1:
                self.parts = [CoreTree(group, depth + 1) for group in groups]
                break
        self._largest_part = max((len(part.cores) for part in self.parts), default=0)

    def capacity(self, size: int) -> int:
        """How many ranks fit, if none crosses the boundary of a part that could hold it."""
        if 1 < size <= self._largest_part:
            return sum(part.capacity(size) for part in self.parts)
        return len(self.cores) // size

    def cut(self, count: int, size: int) -> list[list[Core]]:
        """`count` disjoint sets of `size` cores, spread evenly. There must be enough cores."""
        if not self.parts:
            fullest = sorted(self.cores, key=lambda core: -len(core.cpus))
            return [fullest[index * size : (index + 1) * size] for index in range(count)]
        shares = [0] * len(self.parts)
        self._fill(count, shares, [part.capacity(size) for part in self.parts])
        self._fill(count, shares, [len(part.cores) // size for part in self.parts])
        ranks = [
            rank
            for part, share in zip(self.parts, shares, strict=True)
            if share
            for rank in part.cut(share, size)
        ]
        if len(ranks) < count:
            taken = {core for rank in ranks for core in rank}
            rests = [[core for core in part.cores if core not in taken] for part in self.parts]
            ranks += [_across_parts(rests, size) for _ in range(count - len(ranks))]
        return ranks

    def _fill(self, count: int, shares: list[int], limits: Sequence[int]) -> None:
        """Raise `shares` until they add up to `count`, each time in the least crowded part."""

        def entry(index: int) -> tuple[float, bool, int]:
            return (shares[index] + 1) / len(self.parts[index].cores), far[index], index

        missing = count - sum(shares)
        if missing >= sum(limits) - sum(shares):
            shares[:] = limits
        elif missing:
            far = [not any(core.near_nic for core in part.cores) for part in self.parts]
            heap = sorted(entry(i) for i, limit in enumerate(limits) if shares[i] < limit)
            for _ in range(missing):
                index = heapq.heappop(heap)[-1]
                shares[index] += 1
                if shares[index] < limits[index]:
                    heapq.heappush(heap, entry(index))


def _by_holder(cores: Iterable[Core], level: int) -> list[list[Core]]:
    groups: dict[int, list[Core]] = defaultdict(list)
    for core in cores:
        groups[core.holders[level]].append(core)
    return list(groups.values())


def _across_parts(rests: list[list[Core]], size: int) -> list[Core]:
    """One rank's cores from several parts: all of the largest, then the rest from the
    smallest part that has enough."""
    rank: list[Core] = []
    while missing := size - len(rank):
        fits = [rest for rest in rests if len(rest) >= missing]
        rest = min(fits, key=len) if fits else max(rests, key=len)
        taken = set(CoreTree(rest).cut(1, missing)[0] if fits else rest)
        rank += [core for core in rest if core in taken]
        rest[:] = [core for core in rest if core not in taken]
    return rank
