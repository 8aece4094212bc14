"""A whole host on one screen: sockets, their NUMA nodes, and the devices local to each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from carto.cpuset import format_list, parse_list
from carto.graph.details import (
    CacheDetails,
    CoreDetails,
    MemoryDetails,
    PciDetails,
    PortDetails,
)
from carto.graph.model import Node
from carto.host.host import HostGraph
from carto.text.table import lines, size, table

Branch = tuple[str, list["Branch"]]

_DEVICE_TYPES = ("gpu", "accelerator", "infiniband", "rdma", "ethernet", "nvme")
_LISTED = 4  # more alike devices than this fold to a count


def tree(graph: HostGraph) -> str:
    if graph.free_form:
        return _adjacency(graph)
    of_type: dict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        of_type[node.type].append(node)
    devices = _devices_by_place(graph, of_type)
    processors: dict[tuple[int, ...] | None, list[Node]] = defaultdict(list)
    for node in of_type["core"] + of_type["cache"]:
        processors[node.numa].append(node)

    memory: dict[tuple[int, ...] | None, Branch] = {}
    empty: list[int] = []
    for node in of_type["memory"]:
        if not (node.usable or node.cpus or node.numa in devices) and _kind(node) == "empty":
            empty += node.numa or ()
        else:
            label = _memory(node, processors.pop(node.numa, []))
            memory[node.numa] = (label, devices.pop(node.numa, []))
    top: list[Branch] = []
    for sockets in _group_sockets(of_type["socket"]):
        numa = sockets[0].numa or ()
        label = f"{_fold(s.name for s in sockets)}  {_summary(processors.pop(numa, []))}"
        inside = [memory.pop((node_id,)) for node_id in numa if (node_id,) in memory]
        top.append((label.rstrip(), inside + devices.pop(numa, [])))
    top += memory.values()
    if empty:
        top.append((f"numa{format_list(empty)}  empty", []))
    for place, branches in devices.items():
        top.append((f"numa{format_list(place)}" if place else "unknown locality", branches))
    top += _gpu_links(graph)

    total = sum(_bytes(node) for node in of_type["memory"] if node.usable)
    counts = [
        _count(len(of_type[t]), w) for t, w in (("socket",) * 2, ("core",) * 2, ("cpu", "CPU"))
    ]
    title = ", ".join([*counts, f"{size(total)} of memory" if total else "memory size unknown"])
    warnings = (f"warning: {warning}" for warning in graph.warnings)
    return lines([f"{graph.hostname or 'host'}: {title}", *_draw(top, ""), *warnings])


def _draw(branches: Sequence[Branch], indent: str) -> Iterator[str]:
    for index, (label, children) in enumerate(branches, 1):
        last = index == len(branches)
        yield f"{indent}{'└─' if last else '├─'} {label}"
        yield from _draw(children, indent + ("   " if last else "│  "))


def _group_sockets(sockets: Iterable[Node]) -> Iterable[list[Node]]:
    """Guests report a socket for each CPU, so sockets of the same nodes share a line."""
    groups: dict[tuple[int, ...] | None, list[Node]] = defaultdict(list)
    for socket in sockets:
        groups[socket.numa].append(socket)
    return groups.values()


def _memory(node: Node, processors: Sequence[Node]) -> str:
    amount = "no memory" if _kind(node) == "empty" else size(_bytes(node) or None)
    kind = {"dram": "", "empty": "", "unknown": "kind unknown"}.get(_kind(node), _kind(node))
    cpus = f"CPUs {_short_cpus(node.cpus)}" if node.cpus else ""
    return "  ".join(filter(None, [node.name, amount, kind, cpus, _summary(processors)]))


def _short_cpus(cpus: str) -> str:
    """0,2,...,110 for the machines that number their CPUs across sockets."""
    ids = sorted(parse_list(cpus))
    steps = {later - earlier for earlier, later in pairwise(ids)}
    if len(ids) > 6 and len(steps) == 1 and steps != {1}:
        return f"{ids[0]},{ids[1]},...,{ids[-1]}"
    return cpus


def _summary(processors: Iterable[Node]) -> str:
    cores: Counter[str] = Counter()
    caches: Counter[str] = Counter()
    for node in processors:
        if isinstance(node.details, CoreDetails):
            cores[f"{node.details.kind or ''} core".strip()] += 1
        elif isinstance(node.details, CacheDetails):
            amount = f" {size(node.details.bytes)}" if node.details.bytes else ""
            caches[f"L{node.details.level}{amount}"] += 1
    return ", ".join(
        [_count(count, word) for word, count in cores.items()]
        + [f"{count} x {cache}" if count > 1 else cache for cache, count in caches.items()]
    )


def _devices_by_place(
    graph: HostGraph, of_type: dict[str, list[Node]]
) -> dict[tuple[int, ...] | None, list[Branch]]:
    """One line for the devices below each root port."""
    parent = _parents(graph)
    groups: dict[tuple[tuple[int, ...] | None, str], list[Node]] = defaultdict(list)
    for node in (node for type in _DEVICE_TYPES for node in of_type[type]):
        chain = [node.name]
        while chain[-1] in parent and (node.pci or len(chain) > 1):
            chain.append(parent[chain[-1]])
        # The chain ends at a root; what comes before is the root port, or the card itself.
        below_port = len(chain) > (3 if len(chain) > 1 and chain[1] == node.pci else 2)
        groups[node.numa, chain[-2 if below_port else -1] if node.pci else ""].append(node)
    places: dict[tuple[int, ...] | None, list[Branch]] = defaultdict(list)
    for (place, top), nodes in sorted(
        groups.items(), key=lambda item: (not item[0][1], item[0][1])
    ):
        alike: dict[tuple[str, str], list[str]] = defaultdict(list)
        for node in nodes:
            alike[node.type, _facts(node)].append(node.name)
        listed = ", ".join(f"{_fold(names)} ({facts})" for (_, facts), names in alike.items())
        places[place].append((f"{top}  {listed}".strip(), []))
    return places


def _parents(graph: HostGraph) -> dict[str, str]:
    """The next node on the way from each device to its PCI root."""
    below: dict[str, list[str]] = defaultdict(list)
    for link in graph.links:
        if link.kind in ("root", "pcie", "port"):
            below[link.source].append(link.target)
    transit = {node.name for node in graph.nodes if node.transit}
    queue = [node.name for node in graph.nodes if node.type == "pci" and node.pci is None]
    roots, parent = set(queue), dict[str, str]()
    for name in queue:
        for child in below[name]:
            if child not in parent and child not in roots:
                parent[child] = name
                queue += [child] if child in transit else []
    return parent


def _facts(node: Node) -> str:
    details = node.details
    if isinstance(details, PortDetails):
        what = "bond" if details.members else details.protocol or node.type
        state = details.state if not node.usable else None
        speed = f"{details.speed_gbps:g} Gb/s" if details.speed_gbps and node.usable else None
        virtual = "virtual" if details.physical_function else None
        return " ".join(filter(None, [virtual, what, speed, state]))
    model = details.model if isinstance(details, PciDetails) and node.type != "nvme" else None
    # pci.ids gives the chip, then the name that people know in brackets.
    return (model or node.type).rpartition("[")[2].rstrip("]")


def _gpu_links(graph: HostGraph) -> Iterator[Branch]:
    names = {node.name: node.type for node in graph.nodes if node.type in ("gpu", "nvswitch")}
    speeds: dict[str, set[float | None]] = defaultdict(set)
    ends: dict[str, dict[str, None]] = defaultdict(dict)
    for link in graph.links:
        if link.kind in ("nvlink", "xgmi") and names.get(link.source) == "gpu":
            switched = names.get(link.target) == "nvswitch"
            way = "NVSwitch" if switched else "NVLink" if link.kind == "nvlink" else "xGMI"
            speeds[way].add(link.bandwidth_gbps)
            ends[way][link.source] = None
    for way, gpus in ends.items():
        known = "/".join(f"{speed:g}" for speed in sorted(filter(None, speeds[way])))
        yield f"{way}  {_fold(n for n in names if n in gpus)}{known and f'  {known} Gb/s'}", []


def _adjacency(graph: HostGraph) -> str:
    links: dict[str, list[str]] = defaultdict(list)
    for link in graph.links:
        links[link.source].append(f"{link.target}:{link.weight}")
    rows = ((node.name, node.type, " ".join(links[node.name])) for node in graph.nodes)
    return table(("NAME", "TYPE", "LINKS"), rows)


def _fold(names: Iterable[str]) -> str:
    listed = list(names)
    if len(listed) <= _LISTED:
        return " ".join(listed)
    return f"{listed[0]} ... {listed[-1]} [{len(listed)}]"


def _count(count: int, word: str) -> str:
    return f"{count} {word}{'s' if count != 1 else ''}"


def _kind(node: Node) -> str:
    return node.details.kind if isinstance(node.details, MemoryDetails) else "unknown"


def _bytes(node: Node) -> int:
    return node.details.bytes or 0 if isinstance(node.details, MemoryDetails) else 0
