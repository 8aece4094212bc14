"""The NodeName lines of a cluster, and one gres.conf for all its hosts.

Both say what each host should have. Slurm drains a node that has less than its line, so a line
that copied a fault would hide it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from carto.cluster.cluster import Cluster
from carto.cluster.kinds import kinds_of
from carto.cluster.records import Record
from carto.fabric.select.request import HostList
from carto.formats.host import gres_conf, slurm_conf
from carto.formats.host.slurm_conf import Shape
from carto.formats.slurm import as_file, comments
from carto.graph.model import gpu_details
from carto.host.check.machine import memory_differs
from carto.hostlist import compress

# A host's memory differs a little from boot to boot, and Slurm drains it for 1 MiB too few.
_MEMORY_PERCENT = 99


class NodeGroup(Struct, frozen=True):
    """The hosts of one NodeName line."""

    hosts: HostList
    shape: Shape
    memory_mib: int | None


class GresGroup(Struct, frozen=True):
    """Hosts that have the same lines in gres.conf."""

    hosts: HostList
    lines: tuple[str, ...]
    files_known: bool


class SlurmNodes(Struct, frozen=True):
    """What slurm.conf and gres.conf say of the hosts. `notes` are their comments."""

    groups: list[NodeGroup]
    gres: list[GresGroup]
    notes: list[str]

    def node_doubts(self) -> Iterator[str]:
        for group in self.groups:
            for doubt in slurm_conf.doubts(group.hosts, group.shape, group.memory_mib):
                yield f"The line for {group.hosts} is commented out because {doubt}."

    def gres_doubts(self) -> Iterator[str]:
        for hosts in (group.hosts for group in self.gres if not group.files_known):
            yield f"The lines for {hosts} are commented out because a device file is unknown."


class _Build(Struct, frozen=True):
    """All that the two files say of one host, but for its memory."""

    shape: Shape
    lines: tuple[str, ...]
    files_known: bool
    gpus: int  # those that answer
    whole: bool  # no device is known to be gone


def describe(
    cluster: Cluster, names: Mapping[str, str], notes: Sequence[str], *, as_found: bool
) -> SlurmNodes:
    """`names` has Slurm's name for each host to write."""
    records = [record for record in cluster.records if record.name in names]
    builds, memory = _read(records)
    models = {} if as_found else _models(records, builds, memory)
    short: dict[str, list[str]] = defaultdict(list)
    sizes: dict[Shape, dict[str, int]] = defaultdict(dict)
    gres: dict[tuple[tuple[str, ...], bool], list[str]] = defaultdict(list)
    for host, name in names.items():
        build = builds[model := models.get(host, host)]
        if model != host:
            short[names[model]].append(name)
        sizes[build.shape][name] = memory[model]
        if build.lines:
            gres[build.lines, build.files_known].append(name)
    written_as = (
        f"Written as {model} is, so that Slurm drains them while they lack GPUs, CPUs or "
        f"memory: {compress(hosts)}"
        for model, hosts in short.items()
    )
    return SlurmNodes(
        [group for shape, hosts in sizes.items() for group in _by_memory(shape, hosts)],
        [GresGroup(compress(hosts), *key) for key, hosts in gres.items()],
        [*notes, *written_as],
    )


def write_nodes(nodes: SlurmNodes) -> str:
    text = ["# Written by carto, to Include in slurm.conf", *comments(nodes.notes)]
    if nodes.gres:
        text.append("# slurm.conf also needs GresTypes=gpu.")
    for group in nodes.groups:
        text += slurm_conf.lines(group.hosts, group.shape, group.memory_mib)
    return as_file(text)


def write_gres(nodes: SlurmNodes) -> str:
    text = comments(["Written by carto, for every node", gres_conf.NO_AUTODETECT, *nodes.notes])
    for group in nodes.gres:
        if not group.files_known:
            text.append(
                "# Commented out because these records do not tell every GPU's device file. "
                f"Fill in each ?, or write: NodeName={group.hosts} AutoDetect=nvml (or rsmi)"
            )
        start = "NodeName" if group.files_known else "#NodeName"
        text += (f"{start}={group.hosts} {line}" for line in group.lines)
    return as_file(text)


def _read(records: Sequence[Record]) -> tuple[dict[str, _Build], dict[str, int]]:
    """Alike hosts can differ in their device files, their memory and what their servers saw."""
    known: dict[object, _Build] = {}
    builds, memory = {}, {}
    for record in records:
        devices = record.devices()
        files = gres_conf.device_files(gres_conf.schedulable(devices))
        if (key := (record.hardware, files, record.stands_apart and record)) not in known:
            gpus = gres_conf.schedulable(host := record.host())
            known[key] = _Build(
                slurm_conf.shape(host),
                tuple(gres_conf.settings(gpus, gres_conf.socket_cores(host))),
                all(gres_conf.device_files(gpus)),
                sum(not gpu_details(gpu).lost for gpu in gpus),
                not slurm_conf.missing_devices(host),
            )
        builds[record.name], memory[record.name] = known[key], slurm_conf.memory_mib(devices) or 0
    return builds, memory


def _models(
    records: Sequence[Record], builds: Mapping[str, _Build], memory: Mapping[str, int]
) -> dict[str, str]:
    """For each host that lacks something, a peer that has it."""

    def lacks(host: str, peer: str) -> bool:
        own, usual = builds[host], builds[peer]
        if own.gpus != usual.gpus:
            return own.gpus < usual.gpus
        less_memory = memory[host] < memory[peer] and _differ(memory[host], memory[peer])
        return less_memory or own.shape.cpus < usual.shape.cpus or own.whole < usual.whole

    models: dict[str, str] = {}
    for kind in kinds_of(records):
        peer = kind.records[0].name
        odd = (record.name for group in kind.odd for record in group.records)
        models |= {host: peer for host in odd if lacks(host, peer)}
    return models


def _by_memory(shape: Shape, sizes: Mapping[str, int]) -> Iterator[NodeGroup]:
    least_of: dict[int, int] = {}
    least = -1
    for size in sorted(set(sizes.values())):
        least = least_of[size] = size if least <= 0 or _differ(least, size) else least
    groups: dict[int, list[str]] = defaultdict(list)
    for host, size in sizes.items():
        groups[least_of[size]].append(host)
    for least, hosts in groups.items():
        yield NodeGroup(compress(hosts), shape, least * _MEMORY_PERCENT // 100 or None)


def _differ(one_mib: int, other_mib: int) -> bool:
    return memory_differs(one_mib << 20, other_mib << 20)
