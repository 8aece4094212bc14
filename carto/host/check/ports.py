"""Ports that are down or slow, and bonds. Its peers tell a broken port from a spare one."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from carto.cpuset import format_list
from carto.graph.findings import Finding, Severity
from carto.graph.model import Node, pci_details, port_details
from carto.host.wiring import Wiring, model_id, slot_of
from carto.words import some

_CABLE_IN = ("init", "armed")  # InfiniBand states in which only the subnet manager is missing


class _Ports:
    """The physical ports, each with its peers: the same port of each card of the same kind."""

    def __init__(self, wiring: Wiring) -> None:
        self._top: dict[str, str | None] = {}  # the root port above each port
        self._beside: dict[str | None, list[Node]] = defaultdict(list)
        on_card: dict[str, list[Node]] = defaultdict(list)
        for card in wiring.cards:
            if pci_details(card).physical_function:
                continue
            root_port, ports = wiring.chain(card)[-1], wiring.cabled(card)
            top = root_port.pci or root_port.name
            self._beside[top] += ports or [card]
            self._top |= {port.name: top for port in ports}
            on_card[slot_of(card)] += ports
        groups: dict[Hashable, list[Node]] = defaultdict(list)
        for ports in on_card.values():
            for position, port in enumerate(ports):
                groups[port.type, model_id(port), position, len(ports)].append(port)
        nics = wiring.host.nodes("nic")
        for port in nics:
            if not (port.name in wiring.carriers or port.pci or port_details(port).members):
                groups[port.name if port.type == "ethernet" else port.type].append(port)
        self.groups = list(groups.values())
        # Many InfiniBand hosts use no Ethernet, but hardly any host has InfiniBand to spare.
        self.working = working = {port.type for port in nics if port.usable}
        self.cut_off = {"infiniband"} - working if working else {port.type for port in nics}
        self.bonds = {
            member: bond
            for bond in nics
            if bond.type == "ethernet" and port_details(bond).enabled is not False
            for member in port_details(bond).members
        }
        self._views: dict[str | None, list[str]] = defaultdict(list)
        for node in wiring.host.nodes("rdma"):
            self._views[port_details(node).netdev].append(node.name)

    def affected(self, port: Node) -> tuple[str, ...]:
        """The port, its bond, and the RDMA devices over either."""
        names = [port.name, *([self.bonds[port.name].name] if port.name in self.bonds else [])]
        return tuple(dict.fromkeys(n for name in names for n in (name, *self._views[name])))

    def stranded(self, port: Node, gbps: float) -> tuple[str, ...]:
        """The GPUs below its root port, if too few other ports that fast are left for them."""
        beside = self._beside[self._top.get(port.name)]
        gpus = tuple(node.name for node in beside if node.type in ("gpu", "accelerator"))
        left = [n for n in beside if n.type == port.type and n.usable and _gbps(n) >= gbps]
        return gpus if len(left) < len(gpus) else ()


def check_ports(wiring: Wiring) -> Iterator[Finding]:
    ports = _Ports(wiring)
    for peers in ports.groups:
        speeds = Counter(_gbps(port) for port in peers if port.usable)
        usual = max(speeds, key=lambda gbps: (speeds[gbps], gbps), default=0)
        for port in peers:
            if not port.usable:
                yield _down(ports, port, speeds.total(), len(peers), usual)
            elif 0 < _gbps(port) < usual:
                yield _slow(ports, port, usual, speeds)


def _down(ports: _Ports, port: Node, up: int, peers: int, usual: float) -> Finding:
    details, affects = port_details(port), ports.affected(port)
    state = "switched off" if details.enabled is False else details.state
    said = f"{port.name} is {state}"
    if details.state in _CABLE_IN:
        said = f"{port.name} has a link but is in state {state}, so no subnet manager has set it up"
    others = f"{said}, but {up} of the {peers} ports like it {'is' if up == 1 else 'are'} up"
    most_work = 2 * up > peers
    severity: Severity = "warning"
    if bond := ports.bonds.get(port.name):
        message = f"{said}, and is a member of {bond.name}"
        severity = "warning" if bond.usable and _has_standby(bond) else "error"
    elif up and (gpus := ports.stranded(port, usual)):
        message, affects = f"{others}; it is the port next to {some(gpus)}", affects + gpus
        severity = "error" if most_work else "warning"
    elif details.state in _CABLE_IN:
        message = said
    elif details.enabled is not False and most_work:
        message = others
    elif details.enabled is not False and (uses := _configured(port)):
        message = f"{said}, but is set up with {some(uses)}"
    elif details.enabled is not False and port.type in ports.cut_off:
        message = f"{said}, and this host has no working {port.type} port"
        severity = "warning" if ports.working else "error"
    else:
        message = f"{said}, and nothing shows that it is meant to be in use"
        return Finding("note", "port-spare", port.name, message, affects)
    return Finding(severity, "port-down", port.name, message, affects)


def _slow(ports: _Ports, port: Node, usual: float, speeds: Counter[float]) -> Finding:
    gpus, most = ports.stranded(port, usual), 2 * speeds[usual] > speeds.total()
    message = (
        f"{port.name} runs at {_gbps(port):g} Gb/s, but {speeds[usual]} of the "
        f"{speeds.total()} working ports like it at {usual:g} Gb/s"
    )
    if gpus:
        message += f"; it is the port next to {some(gpus)}"
    # Two Ethernet cards of one model often serve different networks.
    suspect = most or gpus or port.type == "infiniband"
    severity: Severity = "error" if most and gpus else "warning" if suspect else "note"
    return Finding(severity, "port-slow", port.name, message, ports.affected(port) + gpus)


def check_bonds(wiring: Wiring) -> Iterator[Finding]:
    socket_of = {i: s.name for s in wiring.host.nodes("socket") for i in s.numa or ()}
    nics = wiring.host.nodes("nic")
    for port in nics:
        details = port_details(port)
        carriers = wiring.carriers.get(port.name, [])
        if len(carriers) < 2 and not details.members:
            continue
        if details.netdev != port.name and details.netdev in wiring.carriers:
            continue  # an RDMA device is reported with the bond below it
        over = [node.name for node in nics if port_details(node).netdev == port.name]
        affects = tuple(dict.fromkeys([port.name, *over]))
        members = [wiring.nodes[name] for name in details.members if name in wiring.nodes]
        ids = {node_id for card in carriers for node_id in card.numa or ()}
        if len({card.numa for card in carriers if card.numa}) > 1:
            crosses = len({socket_of.get(node_id, node_id) for node_id in ids}) > 1
            where = [
                f"{n.name} on numa{format_list(n.numa)}" for n in members or carriers if n.numa
            ]
            yield Finding(
                "warning" if crosses else "note",
                "bond-crosses-sockets" if crosses else "bond-crosses-nodes",
                port.name,
                f"{port.name} spans {'sockets' if crosses else 'NUMA nodes'} "
                f"({some(where)}), so no CPU is near all of its traffic",
                affects,
            )
        working = [member for member in members if member.usable]
        fastest = max(map(_gbps, working), default=0)
        if slow := [m for m in working if 0 < _gbps(m) < fastest and not _has_standby(port)]:
            rates = some([f"{member.name} at {_gbps(member):g} Gb/s" for member in slow])
            message = f"{port.name} mixes members of {fastest:g} Gb/s with {rates}"
            names = (*(member.name for member in slow), *affects)
            yield Finding("warning", "bond-uneven", port.name, message, names)
        if working and not port.usable and details.enabled is not False:
            message = f"{port.name} is {details.state}, though {working[0].name} in it is up"
            yield Finding("error", "port-down", port.name, message, affects)


def _has_standby(bond: Node) -> bool:
    return port_details(bond).bond_mode == "active-backup"


def _configured(port: Node) -> list[str]:
    details = port_details(port)
    routable = [a for a in details.addresses or () if not a.startswith(("fe80:", "169.254."))]
    return [*routable, *details.vlans]


def _gbps(port: Node) -> float:
    return port_details(port).speed_gbps or 0
