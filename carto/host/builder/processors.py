"""CPUs, cores, caches and sockets: a tree below each NUMA node."""

from msgspec import Struct

from carto.cpuset import format_list
from carto.graph.details import CacheDetails, CoreDetails, SocketDetails
from carto.graph.model import Node, NumaNodes
from carto.host import weights
from carto.host.builder.draft import Draft
from carto.host.builder.memory import Locality
from carto.host.inventory import CpuGroup, Inventory
from carto.host.warning import HostWarning
from carto.words import some


class _Part(Struct, eq=False):
    """A CPU or a group of them, on its way into the tree."""

    name: str
    type: str
    cpus: frozenset[int]
    height: int
    details: CoreDetails | CacheDetails | SocketDetails
    aliases: tuple[str, ...] = ()
    link_kind: str = "local"  # of the links to its children


def add_processors(draft: Draft, inventory: Inventory, locality: Locality) -> None:
    groups = _name_groups(inventory)
    core_of = {cpu: part.details for part in groups if part.type == "core" for cpu in part.cpus}
    top: dict[int, _Part] = {}  # the highest part so far above each CPU
    for cpu in sorted(inventory.cpus):
        name, details = f"cpu{cpu}", core_of.get(cpu) or CoreDetails()
        top[cpu] = _Part(name, "cpu", frozenset([cpu]), 0, details)
        numa = locality.of_cpu[cpu]
        draft.add(Node(name, "cpu", is_cpu=True, cpus=str(cpu), numa=numa, details=details))

    nodes, conflicts = {}, []
    for part in sorted(groups, key=lambda part: (len(part.cpus), part.height)):
        places = {locality.of_cpu[cpu] for cpu in part.cpus}
        children = dict.fromkeys([top[cpu] for cpu in sorted(part.cpus)])
        nested = all(child.cpus <= part.cpus for child in children)
        in_tree = nested and len(places) == 1
        numa = next(iter(places)) if len(places) == 1 else _union(places)
        if in_tree:
            part.height = max(part.height, *[child.height for child in children])
            for child in children:
                draft.join(child.name, part.name, part.height - child.height, part.link_kind)
            top.update(dict.fromkeys(part.cpus, part))
        else:
            locality.attach(draft, part.name, numa, weights.MEMORY_HEIGHT - part.height)
            if not nested or any(not (locality.cpus[i] or set()) <= part.cpus for i in numa or ()):
                conflicts.append(part)
        nodes[part] = Node(
            part.name,
            part.type,
            part.aliases,
            is_cpu=part.type == "socket",
            transit=in_tree,
            cpus=format_list(part.cpus),
            numa=numa,
            details=part.details,
        )
    for part in groups:
        draft.add(nodes[part])
    for part in dict.fromkeys(top.values()):
        place = locality.of_cpu[next(iter(part.cpus))]
        locality.attach(draft, part.name, place, weights.MEMORY_HEIGHT - part.height)

    if conflicts:
        names = [part.name for part in sorted(conflicts, key=lambda part: -len(part.cpus))]
        draft.warnings.append(
            HostWarning(
                "conflicting-groups",
                f"the CPUs of {some(names)} conflict with the NUMA nodes or "
                "caches, each holding only a part of the other; both are kept as reported",
            )
        )
    if homeless := [cpu for cpu, place in locality.of_cpu.items() if place is None]:
        draft.warnings.append(
            HostWarning(
                "unknown-locality", f"CPUs {format_list(homeless)} are in no online NUMA node"
            )
        )


def _name_groups(inventory: Inventory) -> list[_Part]:
    """The groups with online CPUs, in graph order. Caches of a single core are left out."""
    online = [CpuGroup(group.cpus & inventory.cpus, group.details) for group in inventory.groups]
    cores: dict[str, _Part] = {}
    caches: dict[str, _Part] = {}
    packages: dict[frozenset[int], SocketDetails] = {}
    for group in sorted((group for group in online if group.cpus), key=lambda g: min(g.cpus)):
        cpus, details = group.cpus, group.details
        if isinstance(details, CoreDetails):
            name = f"core{min(cpus)}"
            cores[name] = _Part(name, "core", cpus, weights.CORE_HEIGHT, details, (), "core")
        elif isinstance(details, CacheDetails):
            name = f"l{details.level}-{min(cpus)}"
            height = min(details.level * weights.CACHE_HEIGHT_PER_LEVEL, weights.SOCKET_HEIGHT - 1)
            caches[name] = _Part(name, "cache", cpus, max(height, 1), details, (), "cache")
        else:
            packages[cpus] = details
    core_cpus = {core.cpus for core in cores.values()}
    shared = [c for c in caches.values() if len(c.cpus) > 1 and c.cpus not in core_cpus]
    shared.sort(key=lambda cache: cache.height)

    sockets = []
    for index, cpus in enumerate(sorted(packages, key=lambda c: packages[c].package_id or 0)):
        aliases = (f"slot{index}", f"package{index}")
        socket = _Part(
            f"socket{index}", "socket", cpus, weights.SOCKET_HEIGHT, packages[cpus], aliases
        )
        # Phones and guests report several packages under one cache.
        if around := next((cache for cache in shared if cpus < cache.cpus), None):
            socket.height, socket.link_kind = around.height - 1, "cache"
        sockets.append(socket)
    return [*cores.values(), *shared, *sockets]


def _union(places: set[NumaNodes]) -> NumaNodes:
    return tuple(sorted({node_id for place in places for node_id in place or ()})) or None
