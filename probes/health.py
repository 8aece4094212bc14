"""What only the health check needs: error counters, ACS, the IOMMU, and where interrupts run."""

from collections.abc import Iterator, Sequence, Set
from functools import lru_cache

from msgspec.structs import replace

from carto.cpuset import format_list, parse_list
from carto.graph.details import Acs, SocketDetails
from carto.host.inventory import CpuGroup, PciFunction, Port
from carto.host.pci_types import BRIDGE_CLASS, device_type
from carto.probes.ethernet import NET
from carto.probes.infiniband import RDMA
from carto.probes.pci import PciBus
from carto.probes.source import config_space
from carto.probes.source.base import Source

# Discards and waits are left out: they tell of congestion, and not of a link.
_PORT_COUNTERS = (
    "symbol_error",
    "link_error_recovery",
    "link_downed",
    "port_rcv_errors",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
)
# Advisory errors and unsupported requests come from software that probes a device.
_BENIGN = ("TOTAL", "NonFatalErr", "Advisory", "HeaderOF", "Header Log", "UnsupReq", "Unsupported")
_REDIRECTS = 0x04 | 0x08 | 0x20  # requests, completions, and egress control


def add_health(
    source: Source, bus: PciBus, ports: Sequence[Port], groups: Sequence[CpuGroup]
) -> None:
    # The functions that manage NVSwitches log an error at each read of a counter.
    ports = [port for port in ports if port.details.role != "management"]
    for port in ports:
        port.details = replace(port.details, link_errors=_link_errors(source, bus, port))
    _add_to_functions(source, bus, ports, groups)


def _add_to_functions(
    source: Source, bus: PciBus, ports: Sequence[Port], groups: Sequence[CpuGroup]
) -> None:
    rdma = {address for port in ports if port.type != "ethernet" for address in port.functions}
    gpus = {a for a, f in bus.functions.items() if device_type(f.details) in ("gpu", "accelerator")}
    sockets = [group.cpus for group in groups if isinstance(group.details, SocketDetails)]
    for address, function in _with_bridges(bus, rdma | gpus).items():
        folder, details = bus.folders[address], function.details
        if details.physical_function:
            continue
        details = replace(details, aer=_aer(source, folder))
        if details.pci_class == BRIDGE_CLASS and gpus and _is_downstream(bus, function):
            details = replace(details, acs=_acs(source, folder))
        if address in gpus or (gpus and address in rdma):
            details = replace(details, iommu=source.read(f"{folder}/iommu_group/type"))
        if address in rdma and len(sockets) > 1 and function.numa:
            details = replace(details, far_interrupts=_far_interrupts(source, folder, sockets))
        function.details = details


def _with_bridges(bus: PciBus, addresses: Set[str]) -> dict[str, PciFunction]:
    found: dict[str, PciFunction] = {}
    for address in sorted(addresses):
        while (function := bus.functions.get(address)) and address not in found:
            found[address], address = function, function.parent or ""
    return found


def _is_downstream(bus: PciBus, bridge: PciFunction) -> bool:
    """Below a root port, a switch's upstream and downstream ports alternate."""
    depth = len(_with_bridges(bus, {bridge.address})) - 1
    return depth > 0 and depth % 2 == 0


def _link_errors(source: Source, bus: PciBus, port: Port) -> dict[str, int] | None:
    if any(bus.functions[address].details.physical_function for address in port.functions):
        return None
    if port.type == "infiniband":
        device, _, number = port.name.rpartition(":")
        folder, names = f"{RDMA}/{device}/ports/{number}/counters", _PORT_COUNTERS
        present = source.names(folder) if device else []
        return _counts(source, folder, [name for name in names if name in present])
    if port.type == "ethernet" and len(port.functions) == 1:
        return _counts(
            source, f"{NET}/{port.name}", ["carrier_down_count", "statistics/rx_crc_errors"]
        )
    return None


def _counts(source: Source, folder: str, names: Sequence[str]) -> dict[str, int] | None:
    """Those that are not 0. Some cards answer N/A, or refuse."""
    texts = {
        name.rpartition("/")[2]: source.read(f"{folder}/{name}", may_stall=True, optional=True)
        or ""
        for name in names
    }
    counts = {name: count for name, text in texts.items() if (count := _count(text)) is not None}
    return {name: count for name, count in counts.items() if count} if counts else None


def _count(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 19 else None


def _aer(source: Source, folder: str) -> dict[str, int] | None:
    counts = {}
    for kind in ("correctable", "nonfatal", "fatal"):
        if (text := source.read(f"{folder}/aer_dev_{kind}", optional=True)) is not None:
            counts[kind] = _aer_total(text)
        elif not counts:
            return None
    return {kind: count for kind, count in counts.items() if count}


@lru_cache(maxsize=16)  # nearly all tables hold only zeros
def _aer_total(text: str) -> int:
    """Each line is a name and a count. The total counts reports, each of which may name several."""
    lines = {
        name: _count(n) or 0 for line in text.splitlines() for name, _, n in [line.rpartition(" ")]
    }
    total = max((count for name, count in lines.items() if name.startswith("TOTAL")), default=0)
    benign = sum(count for name, count in lines.items() if name.startswith(_BENIGN)) - total
    return max(total - benign, *(n for name, n in lines.items() if not name.startswith(_BENIGN)), 0)


def _acs(source: Source, folder: str) -> Acs | None:
    size = config_space.ALL_BYTES
    config = source.binary(f"{folder}/config", may_stall=True, optional=True, size=size)
    if not config or len(config) <= config_space.USER_BYTES:
        return "needs root" if config else None
    return "redirects" if (config_space.acs_control(config) or 0) & _REDIRECTS else "direct"


def _far_interrupts(source: Source, folder: str, sockets: Sequence[Set[int]]) -> str | None:
    """Their CPUs, if far fewer run on the card's socket than an even spread would put there.

    mlx5 spreads its vectors over all sockets by design.
    """
    numbers = [name for name in source.names(f"{folder}/msi_irqs") if name.isdecimal()]
    near = numbers and source.id_set(folder, "local_cpulist", "local_cpus")
    own = next((cpus for cpus in sockets if near and cpus & near), None)
    if own is None:
        return None
    local, enough, far = 0, len(numbers) / (2 * len(sockets)), list[frozenset[int]]()
    for cpus in _affinities(source, sorted(numbers, key=int)):
        if cpus.isdisjoint(own):
            far.append(cpus)
        elif (local := local + 1) > enough:
            return None
    if not (far or local):
        source.warn("unreadable", "/proc/irq: it shows no card's interrupts", path="proc/irq")
    return format_list(set().union(*far)) if len(far) > local else None


def _affinities(source: Source, numbers: Sequence[str]) -> Iterator[frozenset[int]]:
    for number in numbers:
        files = (f"proc/irq/{number}/{kind}_affinity_list" for kind in ("effective", "smp"))
        if cpus := next(filter(None, (source.parse(file, parse_list) for file in files)), None):
            yield cpus
