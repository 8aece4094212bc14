"""The cores that a plan may use, and the sockets, NUMA nodes and caches that hold them."""

from collections import defaultdict
from collections.abc import Sequence, Set
from weakref import WeakKeyDictionary

from msgspec import Struct

from carto.cpuset import format_list, parse_list
from carto.graph.details import CacheDetails, CoreDetails
from carto.host.host import Host


class Core(Struct, eq=False, gc=False):
    threads: frozenset[int]  # all of its online CPUs
    cpus: list[int]  # the free ones
    numa: tuple[int, ...] | None
    efficient: bool
    holders: tuple[int, ...] = ()  # one for each level, coarse to fine; -1 where it has none
    position: int = 0  # in the order of hwloc's logical indexes
    near_nic: bool = False


_idle: "WeakKeyDictionary[Host, list[Core]]" = WeakKeyDictionary()


def all_cores(host: Host, free: Set[int] | None) -> list[Core]:
    """Every core, with a tree's leaves in order: each holder's cores are side by side."""
    if (cores := _idle.get(host)) is None:
        cores = _idle[host] = _read_cores(host)
    return [
        Core(c.threads, own, c.numa, c.efficient, c.holders, c.position)
        for c in cores
        for own in [c.cpus if free is None else [cpu for cpu in c.cpus if cpu in free]]
    ]


def _read_cores(host: Host) -> list[Core]:
    numa_of = {int(n.cpus): n.numa for n in host.nodes("cpu") if n.cpus and n.cpus.isdecimal()}
    cores = []
    for node in host.nodes("core"):
        threads = parse_list(node.cpus or "")
        if threads and threads <= numa_of.keys():
            efficient = isinstance(node.details, CoreDetails) and node.details.kind == "efficiency"
            cores.append(Core(threads, sorted(threads), numa_of.pop(min(threads)), efficient))
    if cores:
        _arrange(cores, _levels(host, cores))
    return cores


def stand_in_cores(host: Host, free: Set[int] | None, each: int) -> list[Core]:
    """For a source that tells no cores: `each` without CPUs on every NUMA node that has CPUs."""
    nodes = [
        node.numa
        for node in host.nodes("memory")
        if node.cpus is None or (node.cpus and (free is None or free & parse_list(node.cpus)))
    ]
    places = [(index, numa) for index, numa in enumerate(nodes) for _ in range(each)]
    return [
        Core(frozenset(), [], numa, False, (index,), position)
        for position, (index, numa) in enumerate(places)
    ]


def best_cores(cores: Sequence[Core], wanted: int) -> list[Core]:
    """The free performance cores, and efficiency cores only to make up the number."""
    free = [core for core in cores if core.cpus]
    efficient = [core for core in free if core.efficient]
    spare = set(efficient[max(0, wanted - len(free) + len(efficient)) :])
    return free if len(efficient) == len(free) else [core for core in free if core not in spare]


def cpu_list(cores: Sequence[Core]) -> str:
    return format_list(cpu for core in cores for cpu in core.cpus)


def _levels(host: Host, cores: Sequence[Core]) -> list[list[Set[int]]]:
    """The CPU sets of each level, from the level with the largest sets down."""
    nodes: dict[object, set[int]] = defaultdict(set)
    for core in cores:
        nodes[core.numa] |= core.threads
    levels: dict[object, list[Set[int]]] = {"numa": list(nodes.values())}
    for node in host.nodes("socket,cache"):
        level = node.details.level if isinstance(node.details, CacheDetails) else node.type
        if cpus := parse_list(node.cpus or ""):
            levels.setdefault(level, []).append(cpus)
    return sorted(levels.values(), key=lambda sets: (-max(map(len, sets)), len(sets)))


def _arrange(cores: list[Core], levels: Sequence[Sequence[Set[int]]]) -> None:
    """Sort as hwloc does: the children of each holder by their lowest CPU."""
    lowest = [
        {cpu: first for cpus in sets for first in [min(cpus)] for cpu in cpus} for sets in levels
    ]
    for core in cores:
        first = min(core.threads)
        core.holders = tuple([level.get(first, -1) for level in lowest])
    cores.sort(key=lambda core: [*[h for h in core.holders if h >= 0], min(core.threads)])
    for position, core in enumerate(cores):
        core.position = position
