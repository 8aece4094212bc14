"""Bonds, and other ports that several PCI functions carry."""

from collections.abc import Iterator, Sequence

from carto.cpuset import format_list
from carto.graph.findings import Finding
from carto.graph.model import Node, port_details
from carto.host.wiring import Wiring
from carto.words import some


def check_bonds(wiring: Wiring) -> Iterator[Finding]:
    nics = wiring.host.nodes("nic")
    for port in nics:
        details = port_details(port)
        if len(wiring.carriers.get(port.name, ())) < 2 and not details.members:
            continue
        if details.netdev != port.name and details.netdev in wiring.carriers:
            continue  # an RDMA device is reported with the bond below it
        above = [node.name for node in nics if port_details(node).netdev == port.name]
        affects = tuple(dict.fromkeys([port.name, *above]))
        members = [wiring.nodes[name] for name in details.members if name in wiring.nodes]
        yield from _spread(wiring, port, members, affects)
        yield from _working_members(port, [m for m in members if m.usable], affects)


def has_standby(bond: Node) -> bool:
    return port_details(bond).bond_mode == "active-backup"


def speed_gbps(port: Node) -> float:
    """0 if it is unknown."""
    return port_details(port).speed_gbps or 0


def _spread(
    wiring: Wiring, bond: Node, members: Sequence[Node], affects: tuple[str, ...]
) -> Iterator[Finding]:
    cards = wiring.carriers.get(bond.name, [])
    places = {card.numa for card in cards if card.numa}
    if len(places) < 2:
        return
    socket_of = {
        i: socket.name for socket in wiring.host.nodes("socket") for i in socket.numa or ()
    }
    sockets = {socket_of.get(node_id, node_id) for place in places for node_id in place}
    where = some([f"{n.name} on numa{format_list(n.numa)}" for n in members or cards if n.numa])
    harm = f"({where}), so no CPU is near all of its traffic"
    if len(sockets) > 1:
        message = f"{bond.name} spans sockets {harm}"
        yield Finding("warning", "bond-crosses-sockets", bond.name, message, affects)
    else:
        message = f"{bond.name} spans NUMA nodes {harm}"
        yield Finding("note", "bond-crosses-nodes", bond.name, message, affects)


def _working_members(
    bond: Node, working: Sequence[Node], affects: tuple[str, ...]
) -> Iterator[Finding]:
    details, fastest = port_details(bond), max(map(speed_gbps, working), default=0)
    slow = [member for member in working if 0 < speed_gbps(member) < fastest]
    if slow and not has_standby(bond):
        rates = some([f"{member.name} at {speed_gbps(member):g} Gb/s" for member in slow])
        message = f"{bond.name} mixes members of {fastest:g} Gb/s with {rates}"
        names = (*(member.name for member in slow), *affects)
        yield Finding("warning", "bond-uneven", bond.name, message, names)
    if working and not bond.usable and details.enabled is not False:
        message = f"{bond.name} is {details.state}, though {working[0].name} in it is up"
        yield Finding("error", "port-down", bond.name, message, affects)
