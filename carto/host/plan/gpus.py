"""Choosing a job's GPUs, and each rank's: the best-connected sets, near free cores and NICs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, combinations

from carto.graph.model import PathClass, Route
from carto.host.host import Host
from carto.host.plan.affinity import LocalNodes, NumaAffinity
from carto.host.plan.paths import class_rank, link_grade, worst

_STEP = 1 << 48  # more than any sum of lesser costs

_Grade = tuple[int, float]  # as `link_grade` gives it
_NO_NVLINK: _Grade = class_rank("PIX"), 0


class GpuChooser:
    """`nic_class_rank` says how far a GPU is from its nearest NIC."""

    def __init__(
        self, host: Host, affinity: NumaAffinity, nic_class_rank: Callable[[str], int]
    ) -> None:
        self._host = host
        self._affinity = affinity
        self._nic_class_rank = nic_class_rank
        self._route = cache(host.distance)
        self._whole = cache(lambda unit: host.find_node(unit).name)  # a partition's GPU

    def choose(
        self, gpus: Sequence[str], ranks: int, size: int, cores_per_rank: int
    ) -> list[list[str]]:
        """`size` GPUs for each rank. If there are too few sets, neighbouring ranks share one."""
        if not size:
            return [[] for _ in range(ranks)]
        sets = self._split(gpus, ranks, size, cores_per_rank)
        if ranks > 1 and ranks * size < len(gpus) and (pool := self._pool(gpus, ranks * size)):
            together = self._split(pool, ranks, size, cores_per_rank)
            # Links within a rank count first, then those between ranks.
            if self._scores(together) < self._scores(sets):
                sets = together
        return [sets[rank * len(sets) // ranks] for rank in range(ranks)]

    def _pool(self, gpus: Sequence[str], count: int) -> list[str]:
        """The best-connected `count` GPUs of a job. Empty if NVLink makes no difference."""
        pairs = list(combinations(range(len(gpus)), 2))
        grades = [min(self._grade(gpus[a], gpus[b]), _NO_NVLINK) for a, b in pairs]
        if len({grade for grade in grades if grade[0]}) < 2:
            return []
        costs = [[0] * len(gpus) for _ in gpus]
        for (a, b), price in zip(pairs, _prices(grades), strict=True):
            costs[a][b] = costs[b][a] = price
        remote = [self._remoteness(gpu) for gpu in gpus]
        seeds = {self._whole(gpu): index for index, gpu in enumerate(gpus)}.values()
        grown = (sorted(_grow(seed, range(len(gpus)), count, costs, remote)) for seed in seeds)
        pools = [[gpus[index] for index in members] for members in grown]
        return min(
            pools, key=lambda pool: (self._scores([[gpu] for gpu in pool]), self._aloofness(pool))
        )

    def _scores(self, sets: Sequence[Sequence[str]]) -> tuple[object, ...]:
        """Lower is better. Between ranks only NVLink counts: nearness on PCIe would cost cores."""
        within = [self._grade(*pair) for own in sets for pair in combinations(own, 2)]
        job = [min(self._grade(*pair), _NO_NVLINK) for pair in combinations(chain(*sets), 2)]
        # Parts of one GPU share its memory and NIC, so they are worth no more than its best link.
        best_link = min((grade for grade in job if grade[0]), default=_NO_NVLINK)
        return sorted(within, reverse=True), sorted((max(g, best_link) for g in job), reverse=True)

    def _aloofness(self, gpus: Sequence[str]) -> tuple[int, int]:
        """From free cores, and from NICs."""
        return sum(map(self._remoteness, gpus)), sum(map(self._nic_class_rank, gpus))

    def _split(
        self, gpus: Sequence[str], ranks: int, size: int, cores_per_rank: int
    ) -> list[list[str]]:
        costs = self._pair_costs(gpus) if 1 < size < len(gpus) else [[0] * len(gpus)] * len(gpus)
        remote = [self._remoteness(gpu) * _STEP for gpu in gpus]
        ranks_on: Counter[LocalNodes] = Counter()
        parts_taken: Counter[str] = Counter()

        def badness(members: list[int]) -> tuple[float, ...]:
            names = [gpus[index] for index in members]
            local = self._affinity.of(names)
            share = self._affinity.size(local) / (ranks_on[local] + 1)
            cost = sum(costs[a][b] for a, b in combinations(members, 2))
            cost += sum(remote[index] for index in members)
            # A rank with too few local cores takes those nearby, so it should be far from others.
            spills = share < cores_per_rank
            apart = (
                sum(self._affinity.distance(names, p) for h in ranks_on for p in h) if spills else 0
            )
            crowding = sum(parts_taken[self._whole(name)] for name in names)
            return cost, spills, sum(map(self._nic_class_rank, names)), crowding, -share, -apart

        sets: list[list[int]] = []
        unused = list(range(len(gpus)))
        for _ in range(min(ranks, len(gpus) // size)):
            seeds = sorted({self._whole(gpus[index]): index for index in unused[::-1]}.values())
            best = min((_grow(seed, unused, size, costs, remote) for seed in seeds), key=badness)
            parts_taken.update(self._whole(gpus[index]) for index in best)
            ranks_on[self._affinity.of([gpus[index] for index in best])] += 1
            unused = [index for index in unused if index not in best]
            sets.append(best)
        while size > 1 and _swap(sets, unused, costs, remote):
            pass
        return [[gpus[index] for index in members] for members in sorted(map(sorted, sets))]

    def worst_class(self, gpus: Sequence[str]) -> PathClass | None:
        whole = dict.fromkeys(map(self._whole, gpus))
        if len(whole) == 1:
            return "SELF"
        return worst(self._route(*pair).path_class for pair in combinations(whole, 2))

    def _grade(self, one: str, other: str) -> _Grade:
        return link_grade(self._route(self._whole(one), self._whole(other)))

    def _pair_costs(self, gpus: Sequence[str]) -> list[list[int]]:
        """By grade. The distance over PCIe breaks ties."""
        pairs = list(combinations(range(len(gpus)), 2))
        prices = _prices([self._grade(gpus[a], gpus[b]) for a, b in pairs])
        bridges = [self._bridge(gpu) for gpu in gpus]
        costs = [[0] * len(gpus) for _ in gpus]
        for (a, b), price in zip(pairs, prices, strict=True):
            over_pcie = self._route(bridges[a], bridges[b]).distance or 0
            costs[a][b] = costs[b][a] = price + over_pcie
        return costs

    def _route_to_cores(self, gpu: str) -> Route:
        return self._affinity.route(gpu, min(self._affinity.of_gpu(gpu), key=str))

    def _bridge(self, gpu: str) -> str:
        """What the GPU hangs from. No path between two of those takes NVLink."""
        return [*self._route_to_cores(gpu).path[1:2], gpu][0]

    def _remoteness(self, gpu: str) -> int:
        """0 if the GPU's own cores are free, and else the distance to the nearest that are."""
        route = self._route_to_cores(gpu)
        if route.path_class != "NODE":
            return route.distance or 0
        return int(self._affinity.own_cores([gpu]) == frozenset())


def _prices(grades: Sequence[_Grade]) -> list[int]:
    """One pair of a worse grade costs more than all pairs of better ones."""
    prices = {g: _STEP**2 * (len(grades) + 1) ** n for n, g in enumerate(sorted(set(grades)))}
    return [prices[grade] for grade in grades]


def _grow(
    seed: int, pool: Sequence[int], size: int, costs: Sequence[Sequence[int]], own: Sequence[int]
) -> list[int]:
    """From one GPU to a set, each time adding the GPU that costs least."""
    members = [seed]
    added = {index: own[index] for index in pool if index != seed} if size > 1 else {}
    while len(members) < size:
        row = costs[members[-1]]
        added = {index: cost + row[index] for index, cost in added.items()}
        members.append(min(added, key=added.__getitem__))
        del added[members[-1]]
    return members


def _swap(
    sets: list[list[int]], unused: list[int], costs: Sequence[Sequence[int]], own: Sequence[int]
) -> bool:
    """Exchange two GPUs where that lowers the total, as the first sets may strand the last."""

    @cache
    def total(group: int, gpu: int) -> int:
        """What it costs beside all members of a set."""
        return own[gpu] + sum(costs[gpu][member] for member in sets[group])

    def rise(group: int, old: int, new: int) -> int:
        if group == len(sets):  # the unused ones
            return 0
        return total(group, new) - costs[new][old] - total(group, old)

    for (first, one), (second, other) in combinations(enumerate([*sets, unused]), 2):
        for i, a in enumerate(one):
            for j, b in enumerate(other):
                if rise(first, a, b) + rise(second, b, a) < 0:
                    one[i], other[j] = b, a
                    return True
    return False
