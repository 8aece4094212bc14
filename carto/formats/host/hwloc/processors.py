"""The tree of packages, caches, cores and CPUs, and what hangs off it."""

from msgspec.structs import replace

from carto.cpuset import format_list, parse_mask
from carto.formats.host.hwloc.objects import infos
from carto.formats.host.xml_tree import Element
from carto.formats.values import amount, kernel_id
from carto.graph.details import CacheDetails, CoreDetails, CoreKind, SocketDetails
from carto.host.inventory import CpuGroup, cpu_budget, efficiency_cores
from carto.host.warning import FILE_LACKS_CORES, HostWarning

_DEVICES = ("Bridge", "PCIDev", "OSDev")
_CACHES = ("Cache", "L1Cache", "L2Cache", "L3Cache", "L4Cache", "L5Cache")
_INSTRUCTION_CACHE = "2"
_CORE = CoreDetails()


class Processors:
    def __init__(self, topology: Element, machine: Element, warnings: list[HostWarning]) -> None:
        self.groups: list[CpuGroup] = []
        self.numa: list[tuple[Element, Element]] = []  # (parent, NUMANode)
        self.attached: list[tuple[Element, Element]] = []  # (parent, topmost device)
        self._listed: set[int] = set()
        self._masks: dict[str, frozenset[int]] = {}
        self._budget = cpu_budget()
        self.cpus = self._walk(machine)
        if "online_cpuset" in machine.attributes:  # format 1 may list offline CPUs
            self.cpus &= self.ids(machine, "online_cpuset") or self.cpus
        self._mark_core_kinds(topology.each("cpukind"))

        if self.cpus and not any(isinstance(g.details, CoreDetails) for g in self.groups):
            warnings.append(FILE_LACKS_CORES)
        online = "online_cpuset" if "online_cpuset" in machine.attributes else "complete_cpuset"
        if absent := self.ids(machine, online) - self.cpus:
            warnings.append(
                HostWarning(
                    "cpus-left-out",
                    f"the file does not describe CPUs {format_list(absent)}, which "
                    "were offline or closed to hwloc; `lstopo --disallowed` includes the latter",
                )
            )

    def ids(self, element: Element, name: str) -> frozenset[int]:
        """A set of CPUs or nodes. hwloc's infinite set, `0xf...f`, counts as empty."""
        text = element.attributes.get(name, "")
        if text not in self._masks:  # many objects may repeat one long mask
            found = None if "..." in text else element.optional(name, parse_mask)
            self._masks[text] = found or frozenset()
            self._budget.spend(len(self._masks[text]))
        return self._masks[text]

    def _walk(self, element: Element) -> frozenset[int]:
        """Record this object and those below it, and return its CPUs."""
        type = element.attributes.get("type")
        parts = []
        for child in element.children:
            if child.tag != "object":
                continue
            child_type = child.attributes.get("type")
            if child_type in _DEVICES:
                self.attached.append((element, child))
            elif child_type == "Machine":
                raise child.error("is one of several machines, and carto reads one host")
            elif child_type != "Misc":
                if child_type == "NUMANode":
                    self.numa.append((element, child))
                parts.append(self._walk(child))
        if type == "PU":
            if (cpu := element.required("os_index", kernel_id)) in self._listed:
                raise element.error(f"repeats CPU {cpu}")
            self._listed.add(cpu)
            return frozenset([cpu])
        # Masks are slow to read, so they serve only where the PUs were filtered out.
        cpus = parts[0] if len(parts) == 1 else frozenset[int]().union(*parts)
        if not self._listed and type not in ("NUMANode", "MemCache"):
            cpus = self.ids(element, "cpuset")
        self._budget.spend(len(cpus))
        self._add_group(element, type, cpus)
        return cpus

    def _add_group(self, element: Element, type: str | None, cpus: frozenset[int]) -> None:
        if type == "Core":
            self.groups.append(CpuGroup(cpus, _CORE))
        elif type in _CACHES:
            if not self.groups or self.groups[-1] != CpuGroup(cpus, _CORE):  # not private to a core
                self._add_cache(element, cpus)
        elif type in ("Package", "Socket"):
            package_id, model = element.optional("os_index", amount), infos(element).get("CPUModel")
            self.groups.append(CpuGroup(cpus, SocketDetails(package_id=package_id, model=model)))

    def _add_cache(self, cache: Element, cpus: frozenset[int]) -> None:
        level = cache.optional("depth", kernel_id)
        if level and cache.attributes.get("cache_type") != _INSTRUCTION_CACHE:
            size = cache.optional("cache_size", amount) or None
            self.groups.append(CpuGroup(cpus, CacheDetails(level=level, bytes=size)))

    def _mark_core_kinds(self, kinds: list[Element]) -> None:
        weak = frozenset[int]().union(*(self.ids(kind, "cpuset") for kind in _efficient(kinds)))
        for group in self.groups if weak and not weak >= self.cpus else ():
            if isinstance(group.details, CoreDetails):
                kind: CoreKind = "efficiency" if group.cpus & weak else "performance"
                group.details = replace(group.details, kind=kind)


def _efficient(kinds: list[Element]) -> list[Element]:
    """The kinds that are efficiency cores: Atoms, or else those far weaker than the rest."""
    facts = [infos(kind) for kind in kinds]
    weak = [fact.get("CoreType") == "IntelAtom" for fact in facts]
    for measure in ("LinuxCapacity", "FrequencyMaxMHz"):
        texts = [fact.get(measure, "")[:9] for fact in facts]
        if texts and not any(weak) and all(text.isdecimal() for text in texts):
            weak = efficiency_cores(list(map(int, texts)))
    return [kind for kind, is_weak in zip(kinds, weak, strict=True) if is_weak]
