"""Giving each rank its cores: near its GPUs if it has any, and else spread over the host."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from carto.host.plan.affinity import Home, NumaAffinity
from carto.host.plan.cores import Core
from carto.host.plan.packing import Domain


def place(homes: NumaAffinity, gpus: Sequence[Sequence[str]], size: int | None) -> list[list[Core]]:
    """The cores of each rank, given its GPUs. Ranks that outnumber the cores start over on them."""
    wanted = [homes.of(names) for names in gpus]
    groups = _by_home(wanted, range(len(gpus)))
    per_round = homes.size(homes.everywhere) // (size or 1)
    size = size or (_largest_size(homes, groups) if len(gpus) < per_round else 1)
    turn = {rank: n / len(ranks) for ranks in groups.values() for n, rank in enumerate(ranks)}
    queue = sorted(turn, key=turn.__getitem__)  # every round draws evenly from every home
    cores: dict[int, list[Core]] = {}
    for start in range(0, len(queue), per_round):
        ranks = sorted(queue[start : start + per_round])
        cores |= _Round(homes, size).place(_by_home(wanted, ranks), gpus)
    # Neighbouring ranks tend to talk most, so those with the same GPUs get cores in order.
    for _, alike in groupby(range(len(gpus)), gpus.__getitem__):
        ranks = list(alike)
        cores |= zip(ranks, sorted((cores[rank] for rank in ranks), key=_start), strict=True)
    return [cores[rank] for rank in range(len(gpus))]


def share_threads(ranks: Sequence[Sequence[Core]]) -> list[list[int]]:
    """The CPUs of each rank. Ranks on one core get threads of their own while those last."""
    tenants = Counter(core for cores in ranks for core in cores)
    seen: Counter[Core] = Counter()
    shares = []
    for cores in ranks:
        cpus = []
        for core in cores:
            if tenants[core] == 1:
                cpus += core.cpus
            else:
                cpus += core.cpus[seen[core] % len(core.cpus) :: tenants[core]]
                seen[core] += 1
        shares.append(cpus)
    return shares


class _Round:
    """Hands out each core at most once."""

    def __init__(self, homes: NumaAffinity, size: int) -> None:
        self._homes = homes
        self._size = size
        self._taken: set[Core] = set()

    def place(
        self, groups: Mapping[Home, Sequence[int]], gpus: Sequence[Sequence[str]]
    ) -> dict[int, list[Core]]:
        """Every rank takes what its home has for it before any rank looks farther."""
        cores: dict[int, list[Core]] = {}
        for home in sorted(groups, key=self._homes.size):
            ranks, free = groups[home], self._free(home)
            if len(free) >= self._size:
                sets = self._take(free, min(len(ranks), len(free) // self._size), self._size)
            else:
                sets = self._take(free, len(ranks), len(free) // len(ranks))
            cores |= {rank: sets[n] if n < len(sets) else [] for n, rank in enumerate(ranks)}
        short: dict[tuple[tuple[str, ...], int], list[list[Core]]] = defaultdict(list)
        for rank, own in cores.items():
            if missing := self._size - len(own):
                short[tuple(gpus[rank]), missing].append(own)
        for (names, missing), ranks_cores in short.items():
            for own, more in zip(
                ranks_cores, self._spill(names, len(ranks_cores), missing), strict=True
            ):
                own += more
        return cores

    def _take(self, free: Sequence[Core], count: int, size: int) -> list[list[Core]]:
        sets = sorted(Domain(free).cut(count, size), key=_start) if size and count else []
        self._taken.update(*sets)
        return sets

    def _free(self, home: Home) -> list[Core]:
        return [core for core in _cores(self._homes, home) if core not in self._taken]

    def _spill(self, gpus: Sequence[str], count: int, size: int) -> list[list[Core]]:
        """Sets of cores from ever farther around these GPUs."""
        distances = {place: self._homes.distance(gpus, place) for place in self._homes.cores}
        sets: list[list[Core]] = []
        for reach in sorted(set(distances.values())):
            if len(sets) < count:
                free = self._free(frozenset(p for p in distances if distances[p] <= reach))
                sets += self._take(free, min(count - len(sets), len(free) // size), size)
        return sets


def _largest_size(homes: NumaAffinity, groups: Mapping[Home, Sequence[int]]) -> int:
    """The most cores that every rank can have without leaving its home or splitting a cache."""
    limit = homes.size(homes.everywhere)
    needs = []
    for home in groups:
        # NumaAffinity can overlap, when ranks have several GPUs or GPUs of unknown locality.
        region = home.union(*(other for other in groups if other & home))
        for area in {home, region}:
            count = sum(len(ranks) for other, ranks in groups.items() if other <= area)
            needs.append((Domain(_cores(homes, area)), count))
            limit = min(limit, homes.size(area) // count)
    sizes = range(min(limit, homes.size(homes.everywhere) // sum(map(len, groups.values()))), 1, -1)
    return next((size for size in sizes if all(d.capacity(size) >= n for d, n in needs)), 1)


def _by_home(wanted: Sequence[Home], ranks: Iterable[int]) -> dict[Home, list[int]]:
    groups: dict[Home, list[int]] = defaultdict(list)
    for rank in ranks:
        groups[wanted[rank]].append(rank)
    return groups


def _cores(homes: NumaAffinity, home: Home) -> list[Core]:
    return sorted((core for place in home for core in homes.cores[place]), key=_position)


def _position(core: Core) -> int:
    return core.position


def _start(cores: Sequence[Core]) -> int:
    return min(map(_position, cores))
