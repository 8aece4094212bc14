"""CPUs, cores, caches and sockets, from /sys/devices/system/cpu.

A file that a group of CPUs shares is read for the group's first CPU only.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from carto import cpuset
from carto.graph.details import CacheDetails, CoreDetails, CoreKind, SocketDetails
from carto.host.inventory import CpuGroup, efficiency_cores
from carto.probes.source.base import Source

CPUS = "sys/devices/system/cpu"

_CORE_FILES = ("thread_siblings_list", "core_cpus_list", "thread_siblings", "core_cpus")
_SOCKET_FILES = ("core_siblings_list", "package_cpus_list", "core_siblings", "package_cpus")
_SIZE_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def online_cpus(source: Source) -> frozenset[int]:
    if listed := source.parse(f"{CPUS}/online", cpuset.parse_list):
        return listed
    # A CPU that cannot go offline has no `online` file.
    present = source.numbered(CPUS, "cpu")
    return frozenset(cpu for cpu in present if source.read(f"{CPUS}/cpu{cpu}/online") != "0")


def cpu_groups(source: Source, online: frozenset[int]) -> list[CpuGroup]:
    cores = list(_sibling_sets(source, online, _CORE_FILES, ("physical_package_id", "core_id")))
    kinds = _core_kinds(source, cores)
    groups = [
        CpuGroup(core, CoreDetails(kind=kind)) for core, kind in zip(cores, kinds, strict=True)
    ]
    if unknown := online.difference(*cores):
        source.warn("unknown-cores", f"the cores of CPUs {cpuset.format_list(unknown)} are unknown")
    groups += _shared_caches(source, cores)
    for cpus in _sibling_sets(source, online, _SOCKET_FILES, ("physical_package_id",)):
        package_id = source.number(f"{CPUS}/cpu{min(cpus)}/topology/physical_package_id")
        groups.append(CpuGroup(cpus, SocketDetails(package_id=package_id)))
    return groups


def _sibling_sets(
    source: Source, online: frozenset[int], files: Sequence[str], ids: Sequence[str]
) -> Iterator[frozenset[int]]:
    """The CPUs of each core or socket, from the lists of siblings in `files`.

    Ids such as core_id can be sparse, repeat across sockets, or be -1. So the files in `ids` are
    used only for a copy of /sys that left the lists out.
    """
    left = set(online)
    for cpu in sorted(online):
        if cpu in left and (siblings := source.id_set(f"{CPUS}/cpu{cpu}/topology", *files)):
            yield (siblings := siblings & left | {cpu})
            left -= siblings
    alike: dict[tuple[int | None, ...], list[int]] = defaultdict(list)
    for cpu in sorted(left) if left == online else ():
        alike[tuple(source.number(f"{CPUS}/cpu{cpu}/topology/{name}") for name in ids)].append(cpu)
    yield from (frozenset(cpus) for key, cpus in alike.items() if None not in key)


def _shared_caches(source: Source, cores: Sequence[frozenset[int]]) -> Iterator[CpuGroup]:
    seen: dict[int, set[int]] = defaultdict(set)  # the CPUs whose cache of this index is known
    indexes_of: dict[int, list[int]] = {}
    for core in cores:
        cpu = min(core)
        folder = f"{CPUS}/cpu{cpu}/cache"
        indexes = indexes_of.get(cpu) or source.numbered(folder, "index")
        for index in reversed(indexes):  # outermost first
            if cpu in seen[index]:
                continue
            cache = f"{folder}/index{index}"
            cpus = source.id_set(cache, "shared_cpu_list", "shared_cpu_map")
            if not cpus:
                continue
            if cpus <= core:
                break  # the caches inside a private one are private too
            seen[index] |= cpus
            indexes_of.update(dict.fromkeys(cpus, indexes))
            level = source.number(f"{cache}/level")
            if level and source.read(f"{cache}/type") != "Instruction":
                size = source.parse(f"{cache}/size", _bytes)
                yield CpuGroup(cpus, CacheDetails(level=level, bytes=size or None))


def _bytes(text: str) -> int:
    unit = _SIZE_UNITS.get(text[-1:], 1)
    if not 0 <= (size := int(text[:-1] if unit > 1 else text) * unit) < 1 << 63:
        raise ValueError
    return size


def _core_kinds(source: Source, cores: Sequence[frozenset[int]]) -> list[CoreKind | None]:
    if atoms := source.parse("sys/devices/cpu_atom/cpus", cpuset.parse_list):
        return ["efficiency" if core & atoms else "performance" for core in cores]
    for file in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        strengths = []
        for core in cores:
            if not (strength := source.number(f"{CPUS}/cpu{min(core)}/{file}")):
                break
            strengths.append(strength)
        else:
            if any(weak := efficiency_cores(strengths)):
                return ["efficiency" if is_weak else "performance" for is_weak in weak]
    return [None] * len(cores)
