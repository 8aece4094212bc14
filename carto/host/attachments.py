"""The Ethernet cables over which a host's jobs reach other hosts."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from carto.graph.details import LldpNeighbor, PortDetails
from carto.graph.model import Node, is_management, port_details
from carto.host import networks


class Attachment(Struct, frozen=True, gc=False):
    """One working cable. `end` is its port's name: the RDMA port's, or a bond's member's."""

    end: str
    netdev: str
    gbps: float | None
    neighbor: LldpNeighbor | None

    def carries(self, port: Node) -> bool:
        """Whether that port's traffic takes this cable. A virtual function's may, too."""
        alike = self.neighbor is not None and self.neighbor == port_details(port).neighbor
        return alike or self.netdev in networks.views(port)


def attachments(nodes: Iterable[Node]) -> tuple[Attachment, ...]:
    ports = {node.name: node for node in nodes if isinstance(node.details, PortDetails)}
    found: dict[str, Attachment] = {}
    for port in job_ports(list(ports.values())):
        members = [ports[name] for name in port_details(port).members if name in ports]
        for end in members or [port]:
            details = port_details(end)
            twins = (found[name].neighbor for name in details.same_cable if name in found)
            if _is_ethernet(end) and end.usable and details.neighbor not in twins:
                netdev = details.netdev or end.name
                found[end.name] = Attachment(end.name, netdev, details.speed_gbps, details.neighbor)
    return tuple(found.values())


def job_ports(ports: Sequence[Node]) -> list[Node]:
    """The working compute ports or, on a host that has none at all, the fast ones of the rest."""
    offered = networks.distinct([port for port in ports if not is_management(port)])
    if compute := [port for port in offered if port_details(port).role == "compute"]:
        return [port for port in compute if port.usable]
    # One switch for administration would otherwise put all hosts next to each other.
    best = networks.best(map(networks.flow_rate, offered)) or 0
    return [p for p in offered if p.usable and networks.reaches_half(networks.flow_rate(p), best)]


def _is_ethernet(port: Node) -> bool:
    """A card that shows no port has nothing to listen on."""
    details = port_details(port)
    framed = port.type == "ethernet" or details.protocol in ("roce", "iwarp")
    return details.neighbor is not None or (framed and port.name != port.pci)
