"""Ports that are down or slow, told apart from those that nobody uses."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from carto.graph.findings import Finding, Severity
from carto.graph.model import Node, is_management, port_details
from carto.host.check.bonds import has_standby, speed_gbps
from carto.host.check.serving import GpuRails
from carto.host.wiring import Wiring, model_id, slot_of
from carto.words import some

_CABLE_IN = ("init", "armed")  # InfiniBand states in which only the subnet manager is missing
_RECABLE = "Check the cable and the switch's port; if it is not for jobs, state its role."
_SUBNET_MANAGER = "Start a subnet manager, or see why it does not reach this port."
_RESEAT = "Reseat or replace the cable, and compare the speed setting of the switch's port."


def check_ports(wiring: Wiring) -> Iterator[Finding]:
    ports = _Ports(wiring)
    for peers in _peer_groups(wiring, ports.rails.cards):
        working = list(filter(ports.rails.works, peers))
        best = max(map(speed_gbps, working), default=0)
        for port in peers:
            if port not in working:
                yield ports.down(port, len(working), len(peers))
            elif 0 < speed_gbps(port) < best:
                yield ports.slow(port, best, working)


class _Ports:
    def __init__(self, wiring: Wiring) -> None:
        self.rails = rails = GpuRails(wiring)
        nics = [port for port in wiring.host.nodes("nic") if not is_management(port)]
        self._any_works = any(port.usable for port in nics)
        self._infiniband_works = any(p.usable for p in nics if p.type == "infiniband")
        self._compute_works = any(map(rails.works, rails.compute))
        self._bonds = {
            member: bond
            for bond in nics
            if bond.type == "ethernet" and port_details(bond).enabled is not False
            for member in port_details(bond).members
        }

    def down(self, port: Node, up: int, peers: int) -> Finding:
        view = next(view for view in self.rails.views(port) if not view.usable)
        details, affects = port_details(view), self._affected(port)
        state = "switched off" if details.enabled is False else details.state
        said, fix = f"{view.name} is {state}", _RECABLE
        if details.state in _CABLE_IN:
            said = f"{view.name} has a link but is in state {state}: no subnet manager set it up"
            fix = _SUBNET_MANAGER
        others = f", but {up} of the {peers} ports like it {'is' if up == 1 else 'are'} up" * bool(
            up
        )
        rail = self.rails.of_port.get(port.name)
        if rail and self.rails.is_short(rail):
            served = f"; it is the port next to {some(rail.gpus)}" * bool(rail.gpus)
            return Finding(
                "error", "port-down", view.name, said + others + served, affects + rail.gpus, fix
            )
        if reason := self._why_it_matters(port, view, others * (2 * up > peers)):
            severity, why, more = reason
            affects = () if more is None else affects + more
            return Finding(severity, "port-down", view.name, said + why, affects, fix)
        message = f"{said}, and nothing shows that it is meant to be in use"
        return Finding("note", "port-spare", view.name, message, affects)

    def _why_it_matters(
        self, port: Node, view: Node, others: str
    ) -> tuple[Severity, str, tuple[str, ...] | None] | None:
        """The severity, the end of the message, and further nodes that suffer: None for all."""
        details = port_details(view)
        if (bond := self._bonds.get(port.name)) and view is port:
            harmless = bond.usable and has_standby(bond)
            return "warning" if harmless else "error", f", and is a member of {bond.name}", ()
        if details.enabled is not False and not self._any_works:
            return "error", ", and this host has no working port", None
        uses = signs_of_use(self.rails.views(port))
        if details.role == "compute" and not self._compute_works:
            gpus = tuple(gpu.name for gpu in self.rails.gpus)
            # A card without a cable is a valid design, though hardly InfiniBand beside GPUs.
            missed = uses or details.state in _CABLE_IN or (gpus and port.type == "infiniband")
            return "error" if missed else "warning", ", and no compute port works", gpus
        if details.role == "compute" and self.rails.gpus and uses:
            return "error", f", but {uses}", ()
        why = self._why_it_is_odd(port, view, others or f", but {uses}" * bool(uses))
        return None if why is None else ("warning", why, ())

    def _why_it_is_odd(self, port: Node, view: Node, signs: str) -> str | None:
        details = port_details(view)
        if details.state in _CABLE_IN:
            return ""
        if details.enabled is False:
            return None
        if not signs and port.type == "infiniband" and not self._infiniband_works:
            return ", and this host has no working infiniband port"
        return signs or None

    def slow(self, port: Node, best: float, working: Sequence[Node]) -> Finding:
        faster = sum(speed_gbps(peer) == best for peer in working)
        message = (
            f"{port.name} runs at {speed_gbps(port):g} Gb/s, but {faster} of the "
            f"{len(working)} working ports like it at {best:g} Gb/s"
        )
        rail = self.rails.of_port.get(port.name)
        gpus = rail.gpus if rail else ()
        message += f"; it is the port next to {some(gpus)}" * bool(gpus)
        # Two Ethernet cards of one model often serve different networks.
        suspect = 2 * faster > len(working) or port.type == "infiniband"
        severity: Severity = "error" if rail else "warning" if suspect else "note"
        return Finding(
            severity, "port-slow", port.name, message, self._affected(port) + gpus, _RESEAT
        )

    def _affected(self, port: Node) -> tuple[str, ...]:
        """The port, its bond, and the RDMA devices over either."""
        wires = [port, *([self._bonds[port.name]] if port.name in self._bonds else [])]
        return tuple(dict.fromkeys(v.name for wire in wires for v in self.rails.views(wire)))


def _peer_groups(wiring: Wiring, cards: list[Node]) -> list[list[Node]]:
    """A port's peers are the same port of each card of the same kind and role."""
    in_slot: dict[str, list[Node]] = defaultdict(list)
    for card in cards:
        in_slot[slot_of(card)] += wiring.cabled(card)
    groups: dict[Hashable, list[Node]] = defaultdict(list)
    for ports in in_slot.values():
        for position, port in enumerate(ports):
            role = port_details(port).role
            groups[port.type, model_id(port), role, position, len(ports)].append(port)
    for port in wiring.host.nodes("nic"):
        if not (port.name in wiring.carriers or port.pci or port_details(port).members):
            groups[port.name if port.type == "ethernet" else port.type].append(port)
    judged = ([port for port in ports if _is_judged(port)] for ports in groups.values())
    return list(filter(None, judged))


def _is_judged(port: Node) -> bool:
    return not (is_management(port) or port_details(port).lost)


def signs_of_use(views: Sequence[Node]) -> str:
    known = list(map(port_details, views))
    addresses = [
        a for d in known for a in d.addresses or () if not a.startswith(("fe80:", "169.254."))
    ]
    if uses := [*addresses, *(vlan for d in known for vlan in d.vlans)]:
        return f"is set up with {some(uses)}"
    return (
        "has been up before" if any("link_downed" in (d.link_errors or ()) for d in known) else ""
    )
