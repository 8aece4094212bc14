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
from carto.host.warning import HostWarning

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
        self._online, self._ids = processors.cpus, processors.ids
        self._online_of = cache(self._online.intersection)
        if not processors.numa:  # format 1 on a machine without NUMA
            size = machine.optional("local_memory", amount) or None
            self.nodes = [MemoryNode(0, self._online, MemoryDetails(kind="dram", bytes=size))]
            self._owner = dict.fromkeys(self._online, 0)
            self._cpus = {0: self._online}
            return
        check_memory_nodes(len(processors.numa))
        elements: dict[int, Element] = {}
        for _, node in processors.numa:
            if elements.setdefault(node.required("os_index", kernel_id), node) is not node:
                raise node.error("repeats the os_index of another NUMA node")
        near = {
            node_id: self._online_of(self._ids(node, "cpuset"))
            for node_id, node in elements.items()
        }
        named = {node_id: _named_kind(node) for node_id, node in elements.items()}
        if infos(machine).get("Architecture") == "ppc64le":
            named |= {i: "gpu" for i in named if i in _POWER9_GPU_NODES and not near[i]}
        self._share_cpus(near, named)
        rows = numa_distances(topology, elements)
        if len(rows) < len(elements) > 1:
            warnings.append(
                HostWarning("unknown-distances", "without distances, remote nodes count as equal")
            )
        # hwloc leaves out a size of 0, so only the other nodes tell empty from unknown.
        sized = any("local_memory" in node.attributes for node in elements.values())
        figures = _access_figures(topology)
        self.nodes = []
        for node_id, (holder, node) in zip(elements, processors.numa, strict=True):
            cpus = self._cpus[node_id]
            size = node.optional("local_memory", amount) or (0 if sized else None)
            kind: MemoryKind = named[node_id] or ("dram" if cpus else "unknown")
            known = figures.get(node.attributes.get("gp_index", ""), {})
            # In format 1, memory without CPUs shares a group with those near it.
            grouped = holder is not machine and not near[node_id]
            nearest = self._ids(holder, "cpuset") if grouped else near[node_id]
            initiators = self._owners(nearest) if known or not cpus else ()
            cached = holder.attributes.get("type") == "MemCache"
            details = MemoryDetails(
                kind="empty" if size == 0 else kind,
                bytes=size,
                distances=rows.get(node_id),
                access=Access(initiators=initiators, **known) if initiators else None,
                side_cache_bytes=holder.optional("cache_size", amount) if cached else None,
            )
            self.nodes.append(MemoryNode(node_id, cpus, details))

    def locality(self, holder: Element) -> tuple[tuple[int, ...] | None, frozenset[int] | None]:
        """The nodes of the devices that hang off this object, and their CPUs if those are fewer.

        hwloc hangs a device of unknown locality off the whole machine.
        """
        if holder.attributes.get("type") == "Machine":
            return None, None
        cpus = self._online_of(self._ids(holder, "cpuset"))
        place = self._owners(cpus) or tuple(sorted(self._ids(holder, "nodeset")))
        narrower = len(place) == 1 and cpus and cpus < self._cpus.get(place[0], frozenset())
        return place or None, cpus if narrower else None

    def _share_cpus(
        self, near: dict[int, frozenset[int]], named: dict[int, MemoryKind | None]
    ) -> None:
        """Of the nodes near some CPUs, the kernel numbers the one that holds them first."""
        self._owner, self._cpus = {}, {}
        for i in sorted(near, key=lambda i: (named[i] not in (None, "dram"), len(near[i]), i)):
            self._cpus[i] = near[i] if self._owner.keys().isdisjoint(near[i]) else frozenset()
            self._owner.update(dict.fromkeys(self._cpus[i], i))

    def _owners(self, cpus: frozenset[int]) -> tuple[int, ...]:
        return tuple(sorted({self._owner[cpu] for cpu in cpus if cpu in self._owner}))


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
