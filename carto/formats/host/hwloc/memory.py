"""NUMA nodes. hwloc gives each the CPUs near it, where the kernel gives the CPUs in it."""

from collections import defaultdict
from functools import cache

from carto.formats.host.hwloc.matrices import numa_distances
from carto.formats.host.hwloc.objects import infos
from carto.formats.host.hwloc.processors import Processors
from carto.formats.host.xml_tree import Element
from carto.formats.values import amount, kernel_id
from carto.graph.details import Access, MemoryDetails, MemoryKind
from carto.host.inventory import MemoryNode, check_memory_nodes
from carto.host.warning import FILE_LACKS_DISTANCES, HostWarning

_KINDS: dict[str, MemoryKind] = {
    "DRAM": "dram",
    "HBM": "hbm",
    "MCDRAM": "hbm",
    "NVM": "pmem",
    "CXL-DRAM": "cxl",
    "CXL-NVM": "cxl",
    "GPUMemory": "gpu",
    "SPM": "unknown",
}
_POWER9_GPU_NODES = range(250, 256)  # format 1 has no label for them
_ACCESS_FIELDS = {
    "ReadLatency": "read_latency_ns",
    "WriteLatency": "write_latency_ns",
    "ReadBandwidth": "read_bandwidth_mib_s",
    "WriteBandwidth": "write_bandwidth_mib_s",
}


class Memory:
    def __init__(
        self,
        topology: Element,
        machine: Element,
        processors: Processors,
        warnings: list[HostWarning],
    ) -> None:
        self._machine = machine
        self._online, self._ids = processors.cpus, processors.ids
        self._online_of = cache(self._online.intersection)
        if not processors.numa:  # format 1 on a machine without NUMA
            size = machine.optional("local_memory", amount) or None
            self.nodes = [MemoryNode(0, self._online, MemoryDetails(kind="dram", bytes=size))]
            self._owner = dict.fromkeys(self._online, 0)
            self._cpus = {0: self._online}
            return
        elements = _numa_elements(processors)
        self._near = {
            node_id: self._online_of(self._ids(node, "cpuset"))
            for node_id, node in elements.items()
        }
        self._kinds = _named_kinds(machine, elements, self._near)
        self._assign_cpus()
        self._distances = numa_distances(topology, elements)
        if len(elements) > 1 and len(self._distances) < len(elements):
            warnings.append(FILE_LACKS_DISTANCES)
        # hwloc leaves out a size of 0. A node without one is empty only if another node has one.
        has_sizes = any("local_memory" in node.attributes for node in elements.values())
        self._default_size = 0 if has_sizes else None
        self._figures = _access_figures(topology)
        self.nodes = [
            self._node(node_id, node, parent)
            for node_id, (parent, node) in zip(elements, processors.numa, strict=True)
        ]

    def locality(self, parent: Element) -> tuple[tuple[int, ...] | None, frozenset[int] | None]:
        """The nodes of the devices that hang off this object, and their CPUs if those are fewer.

        hwloc hangs a device of unknown locality off the whole machine.
        """
        if parent.attributes.get("type") == "Machine":
            return None, None
        cpus = self._online_of(self._ids(parent, "cpuset"))
        numa = self._owners(cpus) or tuple(sorted(self._ids(parent, "nodeset")))
        narrower = len(numa) == 1 and cpus and cpus < self._cpus.get(numa[0], frozenset())
        return numa or None, cpus if narrower else None

    def _assign_cpus(self) -> None:
        """Give each CPU to one of the nodes near it, as the kernel does.

        Ordinary memory goes first, then the node with the fewest CPUs, then the lowest id.
        """
        near, kinds = self._near, self._kinds
        self._owner, self._cpus = {}, {}
        for i in sorted(near, key=lambda i: (kinds[i] not in (None, "dram"), len(near[i]), i)):
            self._cpus[i] = near[i] if self._owner.keys().isdisjoint(near[i]) else frozenset()
            self._owner.update(dict.fromkeys(self._cpus[i], i))

    def _node(self, node_id: int, node: Element, parent: Element) -> MemoryNode:
        cpus = self._cpus[node_id]
        size = node.optional("local_memory", amount) or self._default_size
        kind: MemoryKind = self._kinds[node_id] or ("dram" if cpus else "unknown")
        cached = parent.attributes.get("type") == "MemCache"
        details = MemoryDetails(
            kind="empty" if size == 0 else kind,
            bytes=size,
            distances=self._distances.get(node_id),
            access=self._access(node_id, node, parent),
            side_cache_bytes=parent.optional("cache_size", amount) if cached else None,
        )
        return MemoryNode(node_id, cpus, details)

    def _access(self, node_id: int, node: Element, parent: Element) -> Access | None:
        figures = self._figures.get(node.attributes.get("gp_index", ""), {})
        near = self._near[node_id]
        # In format 1, memory without CPUs is in one group with the CPUs near it.
        if not near and parent is not self._machine:
            near = self._ids(parent, "cpuset")
        initiators = self._owners(near) if figures or not self._cpus[node_id] else ()
        return Access(initiators=initiators, **figures) if initiators else None

    def _owners(self, cpus: frozenset[int]) -> tuple[int, ...]:
        return tuple(sorted({self._owner[cpu] for cpu in cpus if cpu in self._owner}))


def _numa_elements(processors: Processors) -> dict[int, Element]:
    """By id, in file order."""
    check_memory_nodes(len(processors.numa))
    elements: dict[int, Element] = {}
    for _, node in processors.numa:
        if elements.setdefault(node.required("os_index", kernel_id), node) is not node:
            raise node.error("repeats the os_index of another NUMA node")
    return elements


def _named_kinds(
    machine: Element, elements: dict[int, Element], near: dict[int, frozenset[int]]
) -> dict[int, MemoryKind | None]:
    kinds = {node_id: _named_kind(node) for node_id, node in elements.items()}
    if infos(machine).get("Architecture") == "ppc64le":
        kinds |= {i: "gpu" for i in kinds if i in _POWER9_GPU_NODES and not near[i]}
    return kinds


def _named_kind(node: Element) -> MemoryKind | None:
    return _KINDS.get(node.attributes.get("subtype") or infos(node).get("Type", ""))


def _access_figures(topology: Element) -> dict[str, dict[str, int]]:
    """The best latencies and bandwidths of each node, by its gp_index."""
    figures: dict[str, dict[str, int]] = defaultdict(dict)
    for attribute in topology.each("memattr"):
        if field := _ACCESS_FIELDS.get(attribute.attributes.get("name", "")):
            best = min if "latency" in field else max
            for entry in attribute.each("memattr_value"):
                if value := entry.optional("value", amount):
                    known = figures[entry.required("target_obj_gp_index", str)]
                    known[field] = best(value, known.get(field, value))
    return figures
