"""Compute ports that work, but not like the others, and cards that show no port."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from carto.graph.findings import Finding, Severity
from carto.graph.model import Node, is_management, pci_details, port_details
from carto.host.check.machine import REBIND, lacks_driver
from carto.host.check.serving import GpuRails
from carto.host.wiring import Wiring, model_id, slot_of


def check_rails(wiring: Wiring) -> Iterator[Finding]:
    rails = GpuRails(wiring)
    ports = [p for p in wiring.host.nodes("rdma") if port_details(p).role == "compute" and p.usable]
    ports = [port for port in ports if not pci_details(port).physical_function]
    roce = [port for port in ports if port_details(port).protocol == "roce"]

    def mtu(port: Node) -> int | None:
        netdev = wiring.nodes.get(port_details(port).netdev or "")
        return port_details(netdev).mtu if netdev else None

    def suffering(port: Node) -> tuple[str, ...]:
        return port.name, *rails.relying_on(port)

    for port, own, usual in _odd_ones(roce, mtu, by_majority=False):
        netdev = port_details(port).netdev
        message = f"{port.name} has an MTU of {own} on {netdev}, but other rails have {usual}"
        fix = f"Set the MTU of {netdev} and of its switch's port to {usual}."
        yield Finding("warning", "rail-mtu", port.name, message, suffering(port), fix)
    for port, gid, common in _odd_ones(roce, _gid, by_majority=True):
        message = f"{port.name} has {gid}, but other rails have {common}"
        fix = "Give its interface the same kinds of address as the others, in the same order."
        yield Finding("warning", "rail-gid", port.name, message, suffering(port), fix)
    for port in ports:
        if cpus := port_details(port).far_interrupts:
            message = f"the interrupts of {port.name} run on another socket, on CPUs {cpus}"
            fix = f"Set their affinity to CPUs {port.cpus}, and keep irqbalance from moving them."
            yield Finding("warning", "irq-remote", port.name, message, suffering(port), fix)
    yield from _without_ports(wiring, rails)


def _odd_ones(
    ports: Sequence[Node], fact: Callable[[Node], object], *, by_majority: bool
) -> Iterator[tuple[Node, object, object]]:
    """Each port whose fact is not the usual one, or else the largest. An address always wins."""
    facts = [(port, value) for port in ports if (value := fact(port)) is not None]
    counts = Counter(value for _, value in facts)
    usual = max(counts, key=lambda v: (v != _NO_GID, by_majority and counts[v], v), default=None)
    return ((port, value, usual) for port, value in facts if value != usual)


_NO_GID = "no routable GID"


def _gid(port: Node) -> str | None:
    """A job names one GID index for all of its ports."""
    details = port_details(port)
    if details.gid_index is not None:
        return f"its {details.gid_kind} GID at index {details.gid_index}"
    return _NO_GID if details.routable is False else None


def _without_ports(wiring: Wiring, rails: GpuRails) -> Iterator[Finding]:
    """Cards that lack the RDMA port that their twins have, or that their GPUs need."""
    slots: dict[str, list[Node]] = {}
    for card in rails.cards:
        slots.setdefault(slot_of(card), []).append(card)

    def kind(cards: Sequence[Node]) -> object:
        return model_id(cards[0]), len(cards), bool(rails.beside(cards[0]))

    def ports(cards: Sequence[Node]) -> list[Node]:
        return [port for card in cards for port in wiring.ports.get(card.name, ())]

    twins = {
        kind(cards): cards[0]
        for cards in slots.values()
        if any(p.type != "ethernet" and p.name in _served(rails) for p in ports(cards))
    }
    for card, *others in slots.values():
        own = ports([card, *others])
        twin = twins.get(kind([card, *others])) if model_id(card) else None
        if not _may_lack_a_port(card, own):
            continue
        dead = lacks_driver(wiring, card, [twin] if twin else [])
        if not twin and (own or not _is_built_as_rail(wiring, rails, card, dead)):
            continue
        cause = "it has no driver" if dead else "its driver failed, or a container took the port"
        unlike = ", unlike its twins" * bool(twin)
        message = f"the card at {card.pci} shows no RDMA port{unlike}: {cause}"
        names = *(port.name for port in own or [card]), *rails.served_by(card)
        severity: Severity = "error" if dead else "warning"
        yield Finding(severity, "port-missing", card.name, message, names, REBIND)


def _may_lack_a_port(card: Node, ports: Sequence[Node]) -> bool:
    by_design = pci_details(card).driver == "vfio-pci" or any(map(is_management, ports))
    return card.usable and not by_design and all(port.type == "ethernet" for port in ports)


def _is_built_as_rail(wiring: Wiring, rails: GpuRails, card: Node, dead: bool) -> bool:
    """For when no twin is left to tell. Only sysfs would show its port if it had one."""
    if wiring.host.system is None or wiring.host.has_warning("ports-not-visible"):
        return False
    if card.type == "infiniband":
        return bool(rails.gpus) and port_details(card).role == "compute"
    return dead and card.type == "ethernet" and bool(rails.beside(card))


def _served(rails: GpuRails) -> set[str]:
    return {
        view.name for rail in rails.of_port.values() for p in rail.ports for view in rails.views(p)
    }
