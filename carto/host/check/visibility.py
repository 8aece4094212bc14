"""What the source could not tell: reads that failed, and what it never holds."""

from collections.abc import Iterator
from itertools import chain

from carto.graph.findings import Finding, Severity
from carto.graph.model import Node, is_management, pci_details, port_details
from carto.host.check.machine import is_short_board
from carto.host.check.pcie import is_degraded
from carto.host.check.peer_traffic import exemption, switches
from carto.host.check.serving import GpuRails
from carto.host.warning import HostWarning
from carto.host.wiring import Wiring
from carto.words import counted

# These can make carto's answers wrong or incomplete. Other warnings cost a detail, and are notes.
_SERIOUS = ("unknown-locality", "hidden-topology", "conflicting-groups", "more-warnings")
# No error rests on what is in these folders, or in these files.
_HARMLESS_FOLDERS = (
    "sys/devices/system/",
    "sys/bus/dax/",
    "sys/module/",
    "carto-live/addresses",
    "proc/irq",
)
_HARMLESS_FILES = {"mtu", "address", "uevent", "model", "hostname", "meminfo", "cpuinfo"}
_HARMLESS_FILES |= {"numa_node", "local_cpulist", "local_cpus", "node_guid", "sys_image_guid"}
_HARMLESS_FILES |= {"dev_port", "dev_id", "information", "mem_info_vram_total", "target_node"}
_RATES = ("speed", "rate")  # healthy drivers refuse these, so they count only where they matter


def check_visibility(wiring: Wiring) -> Iterator[Finding]:
    host = wiring.host
    affected = {
        "unknown-locality": [n for n in host.nodes("gpu,accelerator,nic,nvme") if n.numa is None],
        "hidden-topology": host.nodes("gpu,nic"),
    }
    # CPUs outside every node get a warning with the same code, ahead of that about devices.
    cpus_unplaced = any(cpu.numa is None for cpu in host.nodes("cpu"))
    for warning in host.warning_records:
        code, nodes = warning.code, affected.get(warning.code, [])
        if code == "unreadable":
            yield _failed_read(wiring, warning)
            continue
        if code == "unknown-locality" and cpus_unplaced:
            nodes, cpus_unplaced = [], False
        affects = tuple(node.name for node in nodes)
        node = affects[0] if len(affects) == 1 else None
        serious = code in _SERIOUS or code.endswith("-not-visible")
        only_drives = {node.type for node in nodes} == {"nvme"}  # a cloud guest's boot disk
        severity: Severity = "warning" if serious and not only_drives else "note"
        if code != "gpu-lost":
            yield Finding(severity, code, node, warning.message, affects)


def _failed_read(wiring: Wiring, warning: HostWarning) -> Finding:
    """A warning if the read could have shown an error, which makes the verdict unknown."""
    path = warning.path or ""
    file, devices = path.rpartition("/")[2], _read_from(wiring, path)
    harmless = (
        not path
        or "iommu_group" in path
        or path.startswith(_HARMLESS_FOLDERS)
        or file in _HARMLESS_FILES
    )
    if file == "ports":  # such as a Xeon Phi's scif0, which is on no card
        harmless = not devices
    elif file == "sys_vendor":  # it tells a guest from a board that has lost GPUs
        harmless = not is_short_board(wiring)
    elif file in _RATES:
        harmless = not any(d.usable and _rate_matters(wiring, d) for d in devices)
    if harmless or (devices and all(d.type == "nvme" or is_management(d) for d in devices)):
        return Finding("note", "unreadable", None, warning.message)
    rails = GpuRails(wiring).of_port
    served = [gpu for device in devices if device.name in rails for gpu in rails[device.name].gpus]
    affects = tuple(dict.fromkeys([*(device.name for device in devices), *served]))
    return Finding("warning", "unreadable", next(iter(affects), None), warning.message, affects)


def _rate_matters(wiring: Wiring, port: Node) -> bool:
    paths = (wiring.paths.get(card.name, ()) for card in wiring.carriers.get(port.name, ()))
    return port_details(port).role == "compute" or any(map(is_degraded, chain(*paths)))


def _read_from(wiring: Wiring, path: str) -> list[Node]:
    """The devices at or below the last PCI function on a path, or the port that it names."""
    steps = path.split("/")
    if "nvml" in steps[:2] and len(steps) == 2:
        return wiring.host.nodes("gpu")
    for step in reversed(steps):
        cards = [card for card in wiring.cards if any(n.pci == step for n in wiring.chain(card))]
        if cards:
            return wiring.devices(cards)
    ports = wiring.host.nodes("nic")
    return [port for port in ports if port.name.partition(":")[0] in steps[-5:]]


def not_checked(wiring: Wiring) -> list[str]:
    """Each is `what: why`. None of them bears on the verdict."""
    host = wiring.host
    if host.free_form:
        return ["everything: a carto file holds only distances"]
    found = [
        f"{what}: the source does not show them"
        for code, what in (("pci-not-visible", "PCI devices"), ("ports-not-visible", "ports"))
        if host.has_warning(code)
    ]
    if host.has_warning("unknown-gpu-links"):
        found.append("NVLink and xGMI: the source or the driver does not show them")
    if host.has_warning("unknown-data-direct"):
        found.append("Data Direct: needs root")
    return found + list(_links_not_checked(wiring)) + list(_settings_not_checked(wiring))


def _links_not_checked(wiring: Wiring) -> Iterator[str]:
    links = wiring.connections
    if untold := sum(not link.state.max_width for link in links if not link.ignored):
        yield f"the width of {counted(untold, 'PCIe link')}: the source does not hold it"
    if idle := sum(link.idles for link in links):
        yield f"the speed of {counted(idle, 'PCIe link')}: their GPUs are idle"
    yield from _ports_not_checked(wiring)
    if wiring.cards and all(pci_details(card).aer is None for card in wiring.cards):
        yield "PCIe error counters: the source has none"


def _ports_not_checked(wiring: Wiring) -> Iterator[str]:
    ports = [p for p in wiring.host.nodes("nic") if not is_management(p)]
    if untold := sum(port_details(port).state is None for port in ports):
        yield f"the state of {counted(untold, 'port')}: the source does not hold it"
    rails = [port for port in ports if port.usable and port_details(port).role == "compute"]
    if untold := sum(not port_details(port).speed_gbps for port in rails):
        yield f"the rate of {counted(untold, 'port')}: the source does not hold it"
    fabric = [port for port in ports if port.type == "infiniband"]
    if untold := sum(port_details(port).link_errors is None for port in fabric):
        yield f"error counters of {counted(untold, 'port')}: the source has none"


def _settings_not_checked(wiring: Wiring) -> Iterator[str]:
    gpus = wiring.host.nodes("gpu,accelerator")
    if not gpus:
        return
    if why := exemption(wiring):
        yield f"ACS and the IOMMU: {why}"
        return
    settings = [{pci_details(b).acs for b in bridges} for bridges, _ in switches(wiring).values()]
    for why, count in (
        ("needs root", sum("needs root" in found for found in settings)),
        ("the source does not hold it", sum(None in found for found in settings)),
    ):
        if count:
            yield f"ACS on {count} switch{'es' * (count > 1)}: {why}"
    if wiring.host.system is None or wiring.host.system.guest is None:
        yield "the IOMMU, interrupts and peer memory: the source does not hold them"
