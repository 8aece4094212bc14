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


class _Group(Struct, eq=False, gc=False):
    """A CPU or a group of them, before it is in the tree."""

    name: str
    type: str
    cpus: frozenset[int]
    height: int
    details: CoreDetails | CacheDetails | SocketDetails
    aliases: tuple[str, ...] = ()
    link_kind: str = "local"  # of the links to its children


def add_processors(draft: Draft, inventory: Inventory, locality: Locality) -> None:
    groups = _name_groups(inventory)
    core_of = {cpu: group.details for group in groups if group.type == "core" for cpu in group.cpus}
    top: dict[int, _Group] = {}  # the highest group so far above each CPU
    unknown = CoreDetails()
    for cpu in sorted(inventory.cpus):
        name, details = f"cpu{cpu}", core_of.get(cpu, unknown)
        top[cpu] = _Group(name, "cpu", frozenset([cpu]), 0, details)
        numa = locality.of_cpu[cpu]
        draft.add(Node(name, "cpu", is_cpu=True, cpus=str(cpu), numa=numa, details=details))

    nodes, conflicts = {}, []
    for group in sorted(groups, key=lambda group: (len(group.cpus), group.height)):
        nodes[group], conflicting = _add_links(draft, group, top, locality)
        if conflicting:
            conflicts.append(group)
    for group in groups:
        draft.add(nodes[group])
    for group in dict.fromkeys(top.values()):
        place = locality.of_cpu[next(iter(group.cpus))]
        locality.attach(draft, group.name, place, weights.MEMORY_HEIGHT - group.height)
    _warn(draft, conflicts, locality)


def _add_links(
    draft: Draft, group: _Group, top: dict[int, _Group], locality: Locality
) -> tuple[Node, bool]:
    """Put a group above what it holds. Returns its node, and whether it cuts through another."""
    places = {locality.of_cpu[cpu] for cpu in group.cpus}
    children = dict.fromkeys([top[cpu] for cpu in sorted(group.cpus)])
    # The children hold all its CPUs, so they hold no others if the numbers agree.
    nested = sum([len(child.cpus) for child in children]) == len(group.cpus)
    in_tree = nested and len(places) == 1
    numa = next(iter(places)) if len(places) == 1 else _union(places)
    node = Node(
        group.name,
        group.type,
        group.aliases,
        is_cpu=group.type == "socket",
        transit=in_tree,
        cpus=format_list(group.cpus),
        numa=numa,
        details=group.details,
    )
    if not in_tree:  # it spans NUMA nodes, and must not be a shortcut between them
        locality.attach(draft, group.name, numa, weights.MEMORY_HEIGHT - group.height)
        whole_nodes = all((locality.cpus[i] or set()) <= group.cpus for i in numa or ())
        return node, not (nested and whole_nodes)
    group.height = max(group.height, *[child.height for child in children])
    for child in children:
        draft.join(child.name, group.name, group.height - child.height, group.link_kind)
    top.update(dict.fromkeys(group.cpus, group))
    return node, False


def _warn(draft: Draft, conflicts: list[_Group], locality: Locality) -> None:
    if conflicts:
        names = [group.name for group in sorted(conflicts, key=lambda group: -len(group.cpus))]
        draft.warnings.append(
            HostWarning(
                "conflicting-groups",
                f"the CPUs of {some(names)} conflict with the NUMA nodes or "
                "caches, each holding only a part of the other; both are kept as reported",
            )
        )
    if unplaced := [cpu for cpu, place in locality.of_cpu.items() if place is None]:
        draft.warnings.append(
            HostWarning(
                "unknown-locality", f"CPUs {format_list(unplaced)} are in no online NUMA node"
            )
        )


def _name_groups(inventory: Inventory) -> list[_Group]:
    """The groups with online CPUs, in graph order. Caches of a single core are left out."""
    online = [CpuGroup(group.cpus & inventory.cpus, group.details) for group in inventory.groups]
    cores: dict[str, _Group] = {}
    caches: dict[str, _Group] = {}
    packages: dict[frozenset[int], SocketDetails] = {}
    for group in sorted((group for group in online if group.cpus), key=lambda g: min(g.cpus)):
        cpus, details = group.cpus, group.details
        if isinstance(details, CoreDetails):
            name = f"core{min(cpus)}"
            cores[name] = _Group(name, "core", cpus, weights.CORE_HEIGHT, details, (), "core")
        elif isinstance(details, CacheDetails):
            name = f"l{details.level}-{min(cpus)}"
            height = min(details.level * weights.CACHE_HEIGHT_PER_LEVEL, weights.SOCKET_HEIGHT - 1)
            caches[name] = _Group(name, "cache", cpus, max(height, 1), details, (), "cache")
        else:
            packages[cpus] = details
    core_cpus = {core.cpus for core in cores.values()}
    shared = [c for c in caches.values() if len(c.cpus) > 1 and c.cpus not in core_cpus]
    shared.sort(key=lambda cache: cache.height)

    sockets = []
    for index, cpus in enumerate(sorted(packages, key=lambda c: packages[c].package_id or 0)):
        aliases = (f"slot{index}", f"package{index}")
        socket = _Group(
            f"socket{index}", "socket", cpus, weights.SOCKET_HEIGHT, packages[cpus], aliases
        )
        # Phones and guests report several packages under one cache.
        if around := next((cache for cache in shared if cpus < cache.cpus), None):
            socket.height, socket.link_kind = around.height - 1, "cache"
        sockets.append(socket)
    return [*cores.values(), *shared, *sockets]


def _union(places: set[NumaNodes]) -> NumaNodes:
    return tuple(sorted({node_id for place in places for node_id in place or ()})) or None
