"""The PCI tree, the cards and the physical PCIe links, read back from a finished graph."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import inf

from msgspec import Struct
from msgspec.structs import astuple

from carto.errors import TooLarge
from carto.graph.details import PciDetails, PcieLink
from carto.graph.model import Link, Node, pci_details, port_details
from carto.host import idle, pcie, weights
from carto.host.host import Host
from carto.host.inventory import MAX_DEPTH
from carto.host.pci_types import BRIDGE_CLASS, model_of

_BRIDGE_CLASSES = (BRIDGE_CLASS, None)


class PhysicalLink(Struct):
    """One physical PCIe link: from a root or downstream port to a card or a switch."""

    upper: Node | None  # None where the port is not visible, as in many guests
    lower: Node
    cards: list[Node]  # the functions whose traffic crosses it
    state: PcieLink  # how it runs now, and the most that its visible ends support
    both_ends: bool  # each end tells what it supports
    busy_speed_gts: float | None  # a GPU's own link speeds up under load
    busy_width: int | None
    ignored: bool  # it is made up, data passes it by, or its card is lost

    @property
    def idles(self) -> bool:
        return (self.busy_speed_gts, self.busy_width) != (self.state.speed_gts, self.state.width)

    @property
    def is_narrow(self) -> bool:
        return (self.busy_width or inf) < (self.state.max_width or 0)

    @property
    def gbps(self) -> float | None:
        busy = pcie.bandwidth_gbps(self.busy_speed_gts, self.busy_width)
        return busy or self.state.bandwidth_gbps

    @property
    def may_be_idle(self) -> bool:
        """It leads into one GPU's own switch, and the source gives only its present rate."""
        only_gpu = [card.type for card in self.cards] == ["gpu"] and self.lower not in self.cards
        return only_gpu and self.state.bandwidth_gbps is not None

    @property
    def supported_gbps(self) -> float | None:
        return pcie.bandwidth_gbps(self.state.max_speed_gts, self.state.max_width) or self.gbps


class Wiring:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.nodes = {node.name: node for node in host.nodes()}
        self.uplinks: dict[str, Link] = {}  # from the parent of each bridge and function
        self.children: dict[str, list[Node]] = defaultdict(list)
        self.ports: dict[str, list[Node]] = defaultdict(list)  # by function, bonds included
        self.carriers: dict[str, list[Node]] = defaultdict(list)  # the functions of each port
        self.gpu_links: list[Link] = []
        self.coherent: set[str] = set()  # the GPUs that have their own link to a processor
        self.peers: dict[str, list[Node]] = defaultdict(list)  # over paths beside the PCI tree
        leaving: dict[str, list[Link]] = defaultdict(list)
        for link in host.links:
            if link.kind in ("root", "pcie", "port"):
                leaving[link.source].append(link)
            elif link.kind in ("nvlink", "xgmi"):
                self.gpu_links.append(link)
            elif link.kind == "c2c":
                self.coherent.add(link.source)
            elif link.kind == "p2p":
                self.peers[link.source].append(self.nodes[link.target])
        # A file may leave out a bridge's address too, but only a root has no PCIe link.
        self.roots = [
            node
            for node in host.nodes("pci")
            if node.pci is None and all(link.kind == "root" for link in leaving[node.name])
        ]
        queue, depths = list(self.roots), {root.name: 0 for root in self.roots}
        for node in queue:
            for link in leaving[node.name]:
                child = self.nodes[link.target]
                if link.kind == "port":
                    self.ports[node.name].append(child)
                    self.carriers[child.name].append(node)
                elif child.name not in depths:
                    depths[child.name] = depths[node.name] + 1
                    if depths[child.name] > MAX_DEPTH + 1:  # only an edited file can do this
                        raise TooLarge(f"{child.name} is below more than {MAX_DEPTH} PCI bridges")
                    self.uplinks[child.name] = link
                    self.children[node.name].append(child)
                    queue.append(child)

    @cached_property
    def cards(self) -> list[Node]:
        """The PCI functions that are a device or carry a port, GPUs first."""
        leaves = (n for name, n in self.nodes.items() if name not in self.children)
        cards = (
            n for n in leaves if n.name in self.uplinks and pci_details(n).pci_class != BRIDGE_CLASS
        )
        return sorted(cards, key=lambda card: card.type != "gpu")

    def chain(self, card: Node) -> list[Node]:
        """From a function up to its root port."""
        nodes = [card]
        while (link := self.uplinks.get(nodes[-1].name)) and link.source in self.uplinks:
            nodes.append(self.nodes[link.source])
        return nodes

    def devices(self, cards: Iterable[Node]) -> list[Node]:
        """What people call these functions: their ports, or else the functions themselves."""
        found = (node for card in cards for node in self.ports.get(card.name) or [card])
        return list({node.name: node for node in found}.values())

    def stands_for(self, card: Node) -> list[Node]:
        """As `devices`, but an accelerator is not called after its own ports."""
        return self.devices([card]) if card.transit else [card]

    def cabled(self, card: Node) -> list[Node]:
        """The port of each cable, once: no bond, and no RDMA view of an Ethernet port."""
        ports = [p for p in self.ports.get(card.name, ()) if not port_details(p).members]
        has_ethernet = any(port.type == "ethernet" for port in ports)
        return [port for port in ports if port.type != "rdma" or not has_ethernet]

    @cached_property
    def paths(self) -> dict[str, list[PhysicalLink]]:
        """The links from each physical function up to its root."""
        known: dict[str, PhysicalLink] = {}
        paths: dict[str, list[PhysicalLink]] = {}
        for card in self.cards:
            if pci_details(card).physical_function:
                continue
            paths[card.name] = []
            chain = list(map(pci_details, self.chain(card)))
            idling = len(idle.links(chain)) if card.type == "gpu" else 0
            for number, (lower, upper) in enumerate(self._ends(card)):
                if (slot := slot_of(lower)) not in known:
                    known[slot] = self._connect(lower, upper, chain[0] if number < idling else None)
                known[slot].cards.append(card)
                paths[card.name].append(known[slot])
        return paths

    @cached_property
    def connections(self) -> list[PhysicalLink]:
        return list({id(link): link for path in self.paths.values() for link in path}.values())

    def _ends(self, card: Node) -> Iterator[tuple[Node, Node | None]]:
        """Ends alternate from the card up. Between two links lies the inside of a switch."""
        bridges = (n for n in self.chain(card)[1:] if pci_details(n).pci_class in _BRIDGE_CLASSES)
        lower: Node | None = card
        while lower:
            # A record that stands for a whole switch describes only the link above it.
            link = self.uplinks[lower.name]
            whole_switch = link.kind == "pcie" and link.weight > weights.BRIDGE
            yield lower, None if whole_switch else next(bridges, None)
            lower = next(bridges, None)

    def _connect(self, lower: Node, upper: Node | None, gpu: PciDetails | None) -> PhysicalLink:
        """`gpu` is the one with which the link idles, if any."""
        own, counted = pcie_end(lower) or PcieLink(), self.uplinks[lower.name].bandwidth_gbps
        # The builder gives no bandwidth to a link that is made up, or that data passes by.
        ignored = bool((own.speed_gts and own.width) or own.bandwidth_gbps) and not counted
        ignored |= pcie.is_emulated(pci_details(lower)) or pci_details(lower).lost
        ends = [] if ignored else [e for e in (pcie_end(lower), upper and pcie_end(upper)) if e]
        state = _least(ends)
        busy = _least(idle.under_load(gpu, ends)) if gpu else state
        both_ends = sum(bool(end.max_speed_gts and end.max_width) for end in ends) == 2
        return PhysicalLink(upper, lower, [], state, both_ends, busy.speed_gts, busy.width, ignored)


def _least(ends: Sequence[PcieLink | None]) -> PcieLink:
    rows = [astuple(end) for end in ends if end]
    least = (min(filter(None, column), default=None) for column in zip(*rows, strict=True))
    return PcieLink(**dict(zip(PcieLink.__struct_fields__, least, strict=False)))


def slot_of(node: Node) -> str:
    """0000:3b:00 for each function of that card. They share one link."""
    return (node.pci or node.name).partition(".")[0]


def pcie_end(node: Node) -> PcieLink | None:
    details = pci_details(node)
    return None if pcie.is_emulated(details) else details.link


def model_id(node: Node) -> str | None:
    return model_of(pci_details(node))


def model_name(node: Node) -> str | None:
    """pci.ids gives the chip, then the name that people know in brackets."""
    model = pci_details(node).model
    return model and model.rpartition("[")[2].rstrip("]")


def link_words(speed_gts: float | None, width: int | None) -> str:
    """
    >>> link_words(32.0, 16)
    '32 GT/s x16'
    """
    speed = f"{speed_gts:g} GT/s" if speed_gts else ""
    return f"{speed} x{width}".lstrip() if width else speed
