"""Lost devices, and uneven memory."""

from collections.abc import Iterable, Iterator

from carto.graph.details import MemoryDetails
from carto.graph.findings import Finding, Severity
from carto.graph.model import NVSWITCH_NODE, Node, pci_details
from carto.host.check.serving import GpuRails
from carto.host.wiring import Wiring, model_id
from carto.words import some

GIB = 1 << 30
_RESERVED = 3 * GIB
_WHOLE_BOARD = 8
_REVIVE = "Power-cycle the host; if it recurs, have the card and its power supply checked."
REBIND = "Look for the driver's errors in dmesg, and reset or reseat the card."


def memory_differs(one: int, other: int) -> bool:
    """By more than firmware, the kernel and a crash kernel reserve, which is less than a DIMM."""
    larger = max(one, other)
    return abs(one - other) > max(0.03 * larger, min(_RESERVED, 0.2 * larger), GIB / 4)


def check_lost(wiring: Wiring) -> Iterator[Finding]:
    for card in wiring.cards:
        if pci_details(card).lost:
            names = [device.name for device in wiring.devices([card])]
            message = f"{some(names)} at {card.pci} has fallen off the bus, and no longer answers"
            served = GpuRails(wiring).served_by(card)
            yield Finding("error", "device-lost", names[0], message, (*names, *served), _REVIVE)
    if is_short_board(wiring) and (system := wiring.host.system) and system.guest is False:
        count = len(wiring.host.nodes("gpu"))
        message = f"a board with NVSwitches has {_WHOLE_BOARD} GPUs, but the bus shows {count}"
        yield Finding("error", "device-lost", None, message, (), _REVIVE)
    yield from _gpus_without_a_driver(wiring)
    for warning in wiring.host.warning_records:
        if warning.code == "gpu-lost":  # NVML does not tell which
            gpus = tuple(gpu.name for gpu in wiring.host.nodes("gpu"))
            yield Finding("error", "device-lost", None, warning.message, gpus, _REVIVE)


def is_short_board(wiring: Wiring) -> bool:
    """Which only a guest may rightly have."""
    switch = wiring.nodes.get(NVSWITCH_NODE)
    return bool(switch and switch.aliases) and len(wiring.host.nodes("gpu")) < _WHOLE_BOARD


def lacks_driver(wiring: Wiring, card: Node, twins: Iterable[Node]) -> bool:
    """Many sources leave drivers out, so a twin or a bridge above it must show one."""
    witnesses = [*twins, *wiring.chain(card)[1:]]
    drivers = {pci_details(node).driver for node in witnesses} - {None, "vfio-pci"}
    return bool(drivers) and not pci_details(card).driver


def _gpus_without_a_driver(wiring: Wiring) -> Iterator[Finding]:
    gpus = [gpu for gpu in wiring.host.nodes("gpu,accelerator") if gpu.usable]
    for gpu in gpus:
        twins = [twin for twin in gpus if model_id(twin) == model_id(gpu)]
        # A lone card may be there for the console, and need no driver.
        if len(twins) > 1 and lacks_driver(wiring, gpu, twins):
            message = f"{gpu.name} at {gpu.pci} has no driver, so no job can use it"
            yield Finding("error", "no-driver", gpu.name, message, (gpu.name,), REBIND)


def check_memory(wiring: Wiring) -> Iterator[Finding]:
    sizes = {
        node.name: node.details.bytes or 0
        for node in wiring.host.nodes("memory")
        if node.cpus != "" and isinstance(node.details, MemoryDetails)
        if node.details.kind == "empty" or (node.details.kind == "dram" and node.details.bytes)
    }
    largest = max(sizes, key=sizes.__getitem__, default="")
    if short := [name for name, size in sizes.items() if memory_differs(size, sizes[largest])]:
        amounts = some([f"{name} has {sizes[name] / GIB:.1f} GiB" for name in short])
        designed = len(short) > 1 and _half_of_each_socket(wiring, set(short), set(sizes))
        cause = "every socket is built so" if designed else "a DIMM may be missing or disabled"
        message = f"{amounts}, but {largest} has {sizes[largest] / GIB:.1f} GiB"
        if sizes[largest] > _RESERVED:  # smaller nodes are a guest's, and have no DIMMs
            message += f": {cause}"
        severity: Severity = "note" if designed else "warning"
        yield Finding(severity, "uneven-memory", short[0], message, tuple(short))


def _half_of_each_socket(wiring: Wiring, short: set[str], compared: set[str]) -> bool:
    """As on processors that wire memory to only half of their dies."""
    held = [{f"numa{i}" for i in s.numa or ()} & compared for s in wiring.host.nodes("socket")]
    return bool(held) and all(2 * len(nodes & short) == len(nodes) for nodes in held)
