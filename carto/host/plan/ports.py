"""The network ports worth giving to ranks: usable, fast, and each physical port once."""

from collections import defaultdict
from collections.abc import Sequence

from carto.errors import BadInput, Infeasible, quoted
from carto.graph.details import PcieLink
from carto.graph.model import Node, port_details
from carto.host import pcie
from carto.host.host import Host
from carto.words import Words, split_commas

NIC_TYPES = ("nic", "infiniband", "rdma", "ethernet")

# What a gigabit is worth to a parallel job on each type of network.
_WORTH = {"infiniband": 8, "rdma": 4, "ethernet": 1}


def choose_ports(host: Host, nic_type: Words) -> list[Node]:
    """Without `nic_type` they are all of one type, so that every rank can reach every other."""
    words = [word.lower() for word in split_commas(nic_type)]
    for word in words:
        if word not in NIC_TYPES:
            raise BadInput(f"nic_type: {quoted(word)} is not one of {', '.join(NIC_TYPES)}")
    usable = [node for node in host.nodes(",".join(words) or "nic") if node.usable]
    if words and not usable:
        raise Infeasible(f"this host has no usable port of type {','.join(words)}")
    # RDMA in software is slower than the sockets under it, so it is the last resort.
    ports = _distinct([port for port in usable if not port_details(port).software] or usable)
    ports = [port for port in ports if has_address(port) or port_details(port).vlans] or ports
    if best := max(filter(None, map(_rate, ports)), default=None):
        ports = _visible(_fast(ports, best))
    if not words:
        ports = _main_network(ports, best)
    # A slot only bounds its port's speed, so slots are compared last and within one network.
    return _visible(_fast(ports, best or max(filter(None, map(_max_speed, ports)), default=0)))


def kernel_name(port: Node) -> str | None:
    """None for a card whose port is not visible."""
    return None if port.name == port.pci else port.name.removeprefix(f"{port.type}:")


def has_address(port: Node) -> bool:
    """False for an Ethernet port that is known to have no routable address for sockets."""
    addresses = port_details(port).addresses
    if port.type != "ethernet" or addresses is None:
        return True
    return any(not address.startswith("fe80:") for address in addresses)


def _distinct(ports: Sequence[Node]) -> list[Node]:
    """Each physical port once: RDMA rather than its netdev, a bond rather than its members."""
    functions: dict[str, str | None] = {}  # a physical function, and the one that stands for it
    wires: set[str] = set()
    kept = set()
    for port in sorted(ports, key=_preference):
        known = port_details(port)
        physical = known.physical_function or port.pci
        if physical and functions.setdefault(physical, port.pci) != port.pci:
            continue
        own = {port.name, *known.members, known.netdev or port.name}
        if wires.isdisjoint(own) and not (port.type == "ethernet" and port.pci in wires):
            kept.add(port.name)
            wires |= own
            if port.type == "rdma" and port.pci and not known.netdev:
                wires.add(port.pci)  # its netdev is one of this function's
    return [port for port in ports if port.name in kept]


def _preference(port: Node) -> tuple[bool, ...]:
    known = port_details(port)
    return (
        not kernel_name(port),
        port.type == "ethernet",
        not known.members,
        known.physical_function is not None,
    )


def _fast(ports: Sequence[Node], best: float) -> list[Node]:
    """Leave out ports that cannot reach half of the best speed."""
    return [port for port in ports if 2 * (_max_speed(port) or best) >= best]


def _visible(ports: list[Node]) -> list[Node]:
    """A card that shows no port may have no driver, so it is the last resort."""
    return [port for port in ports if kernel_name(port)] or ports


def _main_network(ports: Sequence[Node], best: float | None) -> list[Node]:
    guess = best or max(filter(None, map(_max_speed, ports)), default=1)
    worth: dict[str, float] = defaultdict(float)
    for port in ports:
        speed = port_details(port).speed_gbps or min(_max_speed(port) or guess, guess)
        worth[port.type] += speed * _WORTH[port.type]
    main = max(_WORTH, key=lambda type: worth.get(type, -1))
    return [port for port in ports if port.type == main]


def _rate(port: Node) -> float | None:
    return port_details(port).flow_gbps or port_details(port).speed_gbps


def _max_speed(port: Node) -> float | None:
    """The port's speed or, where that is unknown, its slot's."""
    speed, link = port_details(port).speed_gbps, port_details(port).link or PcieLink()
    return speed or link.bandwidth_gbps or pcie.bandwidth_gbps(link.speed_gts, link.width)
