"""Comparing a host's ports as networks for a parallel job. Roles and plans both rest on this."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from carto.graph.details import PcieLink, PortDetails
from carto.graph.model import Node, port_details
from carto.host import pcie

# What a gigabit is worth to a parallel job on each type of network.
WORTH = {"infiniband": 8, "rdma": 4, "ethernet": 1}


def flow_rate(port: Node) -> float | None:
    """What one flow gets. A port that is down reports a rate that means nothing."""
    details = port_details(port)
    return (details.flow_gbps or details.speed_gbps) if port.usable else None


def speed(port: Node) -> float | None:
    return port_details(port).speed_gbps if port.usable else None


def max_speed(port: Node) -> float | None:
    """The port's speed or, where that is unknown, its slot's."""
    link = port_details(port).link or PcieLink()
    return speed(port) or link.bandwidth_gbps or pcie.bandwidth_gbps(link.speed_gts, link.width)


def best(speeds: Iterable[float | None]) -> float | None:
    return max(filter(None, speeds), default=None)


def reaches_half(gbps: float | None, best: float) -> bool:
    """Whether a port is fast enough to serve beside the best. One of unknown speed may be."""
    return 2 * (gbps or best) >= best


def worth(ports: Sequence[Node], among: Sequence[Node]) -> float:
    """A port of unknown speed counts as no faster than the best `among` all."""
    guess = best(map(flow_rate, among)) or best(map(max_speed, among)) or 1
    return sum(
        WORTH.get(p.type, 1) * (speed(p) or min(max_speed(p) or guess, guess)) for p in ports
    )


def main_network(ports: Sequence[Node]) -> list[Node]:
    """Those of the type that is worth most, since ranks must all use one to reach each other."""
    by_type: dict[str, list[Node]] = defaultdict(list, {type: [] for type in WORTH})
    for port in ports:
        by_type[port.type].append(port)
    return max(by_type.values(), key=lambda alike: worth(alike, ports))


def distinct(ports: Sequence[Node]) -> list[Node]:
    """Each physical port once: RDMA rather than its netdev, a bond rather than its members."""
    functions: dict[str, str | None] = {}  # a physical function, and the one that stands for it
    wires: set[str] = set()
    kept = set()
    for port in sorted(ports, key=_preference):
        known = port_details(port)
        physical = known.physical_function or port.pci
        if physical and functions.setdefault(physical, port.pci) != port.pci:
            continue
        own = views(port)
        if wires.isdisjoint(own) and not (port.type == "ethernet" and port.pci in wires):
            kept.add(port.name)
            wires |= own
            if port.type == "rdma" and port.pci and not known.netdev:
                wires.add(port.pci)  # its netdev is one of this function's
    return [port for port in ports if port.name in kept]


def is_routable(details: PortDetails) -> bool | None:
    """Whether other hosts can address an Ethernet or RoCE port. None if that is unknown."""
    if details.addresses is None or details.link_layer == "infiniband":
        return details.routable
    return bool(details.vlans) or any_routable(details.addresses)


def any_routable(addresses: Iterable[str]) -> bool:
    return any(not address.startswith("fe80:") for address in addresses)


def views(port: Node) -> set[str]:
    """The names under which one wire shows: a port, its netdev and a bond's members."""
    details = port_details(port)
    return {port.name, details.netdev or port.name, *details.members}


def _preference(port: Node) -> tuple[bool, ...]:
    known = port_details(port)
    return (
        port.name == port.pci,
        port.type == "ethernet",
        not known.members,
        known.physical_function is not None,
    )
