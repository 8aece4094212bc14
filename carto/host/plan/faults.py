"""Keeping a job off the devices that the check faults, where it has a choice."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from carto.graph.findings import Finding, faults
from carto.graph.model import Node
from carto.host.host import Host
from carto.host.plan.units import Unit

_known: "WeakKeyDictionary[Host, list[Finding]]" = WeakKeyDictionary()


def sound_gpus(host: Host, free: Sequence[Unit], wanted: int) -> Sequence[Unit]:
    """Those that no fault touches, if they are enough."""
    if not 0 < wanted < len(free):
        return free
    suffering = _suffering(host)
    sound = [unit for unit in free if unit.gpu.name not in suffering]
    return sound if len(sound) >= wanted else free


def sound_ports(host: Host, ports: list[Node]) -> list[Node]:
    suffering = _suffering(host) if len(ports) > 1 else ()
    return [port for port in ports if port.name not in suffering] or ports


def touches(host: Host, devices: Iterable[str]) -> bool:
    """Whether a job on these would suffer from an error, or from one that is not ruled out."""
    used = {host.find_node(name).name for name in devices}
    for fault in _faults(host):
        # What is gone cannot be used. Any other fault without a device concerns the whole host.
        whole = not fault.affects and fault.code not in ("device-lost", "expect-missing")
        if whole or not used.isdisjoint(fault.affects):
            return True
    return False


def _suffering(host: Host) -> set[str]:
    return {name for fault in _faults(host) for name in fault.affects}


def _faults(host: Host) -> list[Finding]:
    from carto.host.check import check  # most plans take all GPUs, and need not load it

    if (found := _known.get(host)) is None:
        found = _known[host] = faults(check(host))
    return found
