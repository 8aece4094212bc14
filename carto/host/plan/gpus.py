"""Choosing each rank's GPUs: the best-connected sets, near free cores and NICs."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

from carto.errors import BadInput, TooLarge, quoted
from carto.graph.model import Node, PathClass, Route, pci_details
from carto.host.host import Host
from carto.host.pci_types import AMD, NVIDIA
from carto.host.plan.affinity import LocalNodes, NumaAffinity
from carto.host.plan.paths import class_rank, worst
from carto.integers import listed
from carto.words import split_commas

MAX_GPUS = 64

_STEP = 1 << 48  # more than any sum of lesser costs


def free_gpus(host: Host, given: Sequence[str] | str | None) -> list[Node]:
    """These GPUs, or all, in graph order."""
    names = None if given is None else _names(given)
    if numbers := [name for name in names or () if name.isdecimal()]:
        raise BadInput(
            f"gpus: {numbers[0]} could be a CUDA, /dev or PCI-order number; "
            f"give a name such as gpu{numbers[0]}, a PCI address or a UUID"
        )
    named = {name: host.find_node(name) for name in names or ()}
    if others := [name for name, node in named.items() if node.type != "gpu"]:
        raise BadInput(f"gpus: {quoted(others[0])} is not a GPU")
    wanted = {node.name for node in named.values()}
    gpus = [gpu for gpu in host.nodes("gpu") if names is None or gpu.name in wanted]
    if len(gpus) > MAX_GPUS:
        raise TooLarge(f"{len(gpus)} free GPUs are past the limit of {MAX_GPUS}; name fewer")
    return [gpu for gpu in gpus if gpu.usable]


def _names(given: Sequence[str] | str) -> list[str]:
    return split_commas(given) if isinstance(given, str) else list(map(str, listed(given, "gpus")))


def one_vendor(gpus: Sequence[Node], wanted: int) -> Sequence[Node]:
    """Leave out a processor's built-in graphics, if the main vendor's GPUs are enough."""
    counts = Counter(map(vendor, gpus))
    main = max(counts, key=lambda v: (counts[v], v == NVIDIA, v == AMD), default=None)
    return [gpu for gpu in gpus if vendor(gpu) == main] if counts[main] >= wanted else gpus


def vendor(node: Node) -> str | None:
    return pci_details(node).vendor_id


class GpuChooser:
    """`nic_class_rank` says how far a GPU is from its nearest NIC."""

    def __init__(
        self, host: Host, affinity: NumaAffinity, nic_class_rank: Callable[[str], int]
    ) -> None:
        self._host = host
        self._affinity = affinity
        self._nic_class_rank = nic_class_rank
        self._route = cache(host.distance)

    def choose(
        self, gpus: Sequence[str], ranks: int, size: int, cores_per_rank: int
    ) -> list[list[str]]:
        """`size` GPUs for each rank. If there are too few sets, neighbouring ranks share one."""
        if not size:
            return [[] for _ in range(ranks)]
        costs = self._pair_costs(gpus) if 1 < size < len(gpus) else [[0] * len(gpus)] * len(gpus)
        remote = [self._remoteness(gpu) * _STEP for gpu in gpus]
        ranks_on: Counter[LocalNodes] = Counter()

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
            return cost, spills, sum(map(self._nic_class_rank, names)), -share, -apart

        sets: list[list[int]] = []
        unused = list(range(len(gpus)))
        for _ in range(min(ranks, len(gpus) // size)):
            best = min((_grow(seed, unused, size, costs, remote) for seed in unused), key=badness)
            ranks_on[self._affinity.of([gpus[index] for index in best])] += 1
            unused = [index for index in unused if index not in best]
            sets.append(best)
        while size > 1 and _swap(sets, unused, costs, remote):
            pass
        chosen = [[gpus[index] for index in members] for members in sorted(map(sorted, sets))]
        return [chosen[rank * len(chosen) // ranks] for rank in range(ranks)]

    def worst_class(self, gpus: Sequence[str]) -> PathClass | None:
        if len(gpus) == 1:
            return "SELF"
        return worst(self._route(*pair).path_class for pair in combinations(gpus, 2))

    def _pair_costs(self, gpus: Sequence[str]) -> list[list[int]]:
        """One pair of a worse grade costs more than all pairs of better ones. PCIe breaks ties."""
        pairs = list(combinations(range(len(gpus)), 2))
        grades = [_grade(self._route(gpus[a], gpus[b])) for a, b in pairs]
        prices = {g: _STEP**2 * (len(pairs) + 1) ** n for n, g in enumerate(sorted(set(grades)))}
        bridges = [self._bridge(gpu) for gpu in gpus]
        costs = [[0] * len(gpus) for _ in gpus]
        for (a, b), grade in zip(pairs, grades, strict=True):
            over_pcie = self._route(bridges[a], bridges[b]).distance or 0
            costs[a][b] = costs[b][a] = prices[grade] + over_pcie
        return costs

    def _route_to_cores(self, gpu: str) -> Route:
        return self._affinity.route(gpu, min(self._affinity.of_gpu(gpu), key=str))

    def _bridge(self, gpu: str) -> str:
        """What the GPU hangs from. No path between two of those takes NVLink."""
        return [*self._route_to_cores(gpu).path[1:2], gpu][0]

    def _remoteness(self, gpu: str) -> int:
        """0 if the GPU's own NUMA node has free cores, and else the distance to the nearest."""
        route = self._route_to_cores(gpu)
        return 0 if route.path_class == "NODE" else route.distance or 0


def _grade(route: Route) -> tuple[int, float]:
    speed = route.bandwidth_gbps if route.path_class == "NVL" else None
    return class_rank(route.path_class), -(speed or 0)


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

    def rise(members: list[int], old: int, new: int) -> int:
        if members is unused:
            return 0
        kept = (index for index in members if index != old)
        return own[new] - own[old] + sum(costs[new][index] - costs[old][index] for index in kept)

    for one, other in combinations([*sets, unused], 2):
        for i, a in enumerate(one):
            for j, b in enumerate(other):
                if rise(one, a, b) + rise(other, b, a) < 0:
                    one[i], other[j] = b, a
                    return True
    return False
