"""Choosing GPUs for ranks that are bound to their CPUs already."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence, Set

from carto.errors import Infeasible
from carto.host.host import Host
from carto.host.plan.affinity import NumaAffinity
from carto.host.plan.cores import Core
from carto.host.plan.gpus import GpuChooser
from carto.host.plan.matching import match

_UNREACHABLE = 1 << 48


def cores_of(cores: Sequence[Core], bindings: Sequence[Set[int]]) -> list[list[Core]]:
    """The cores of which each rank has a thread."""
    core_of = {cpu: core for core in cores for cpu in core.cpus}
    if unknown := [cpu for cpus in bindings for cpu in cpus if cpu not in core_of]:
        raise Infeasible(f"this source does not tell which core CPU {unknown[0]} belongs to")
    return [list(dict.fromkeys(core_of[cpu] for cpu in sorted(cpus))) for cpus in bindings]


def nearest_gpus(
    host: Host,
    ranks: Sequence[Sequence[Core]],
    gpus: Sequence[str],
    size: int,
    nic_class_rank: Callable[[str], int],
) -> list[list[str]]:
    """`size` GPUs for each rank, at the least total distance from the ranks' cores.

    Ranks on the same NUMA nodes then split their GPUs by the links between those.
    """
    chosen: list[list[str]] = [[] for _ in ranks]
    if not size:
        return chosen
    groups: dict[object, list[int]] = defaultdict(list)
    for rank, cores in enumerate(ranks):
        groups[frozenset(core.numa for core in cores)].append(rank)
    members = list(groups.values())
    homes = [
        NumaAffinity(host, {c: None for rank in own for c in ranks[rank]}, None) for own in members
    ]
    nodes = [_memory_node(host, gpu) for gpu in gpus]
    costs = [{index: _distance(home, node) for index, node in enumerate(nodes)} for home in homes]

    takers = [group for group, own in enumerate(members) for _ in range(len(own) * size)]
    matched = match([costs[group] for group in takers])
    spare = set(range(len(gpus))).difference(matched)
    for group, (own, home, cost) in enumerate(zip(members, homes, costs, strict=True)):
        pool = {gpu for taker, gpu in zip(takers, matched, strict=True) if taker == group}
        farthest = max(cost[gpu] for gpu in pool)
        pool |= {gpu for gpu in spare if cost[gpu] <= farthest}
        # Ranks that share GPUs may have been matched with the same one twice.
        others = sorted(cost.keys() - pool, key=cost.__getitem__)
        pool.update(others[: max(0, size - len(pool))])
        names = [gpus[gpu] for gpu in sorted(pool)]
        sets = GpuChooser(host, home, nic_class_rank).choose(names, len(own), size, 1)
        for rank, given in zip(own, sets, strict=True):
            chosen[rank] = given
        spare = {gpu for gpu in spare | pool if not any(gpus[gpu] in given for given in sets)}
    return chosen


def _memory_node(host: Host, gpu: str) -> str:
    """What stands for the GPU, as a bridge more or less below one node matters little."""
    numa = host.find_node(gpu).numa
    return f"numa{numa[0]}" if numa and len(numa) == 1 else gpu


def _distance(homes: NumaAffinity, node: str) -> int:
    """The mean over the cores."""
    weights = Counter({place: len(cores) for place, cores in homes.cores.items()})
    total = sum(n * (homes.route(node, at).distance or _UNREACHABLE) for at, n in weights.items())
    return total // weights.total()
