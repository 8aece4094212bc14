"""Which compute ports a host's GPUs are built to rely on."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from carto.graph.model import Node, pci_details, port_details
from carto.host import networks
from carto.host.rank_devices import rank_devices
from carto.host.wiring import Wiring, model_id, slot_of


class GpuRail(Struct, eq=False):
    """The compute ports beside some GPUs or, where none is beside them, those of one card."""

    gpus: tuple[str, ...]
    ports: list[Node]  # each cable once


class GpuRails:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self.gpus = rank_devices(wiring.host.nodes("gpu,accelerator"))
        self._below: dict[str, list[str]] = defaultdict(list)
        for gpu in self.gpus:
            self._below[self._top(gpu)].append(gpu.name)
        self.cards = [card for card in wiring.cards if not pci_details(card).physical_function]
        self._rdma_over: dict[str | None, list[Node]] = defaultdict(list)
        for node in wiring.host.nodes("rdma"):
            self._rdma_over[port_details(node).netdev].append(node)

    def views(self, port: Node) -> list[Node]:
        """An interface, and the RDMA ports over it."""
        return [port, *(node for node in self._rdma_over[port.name] if node is not port)]

    def works(self, port: Node) -> bool:
        return all(view.usable for view in self.views(port))

    def beside(self, card: Node) -> tuple[str, ...]:
        """The GPUs that a function reaches without passing a host bridge."""
        ports = self._wiring.devices([card])
        peers = {peer.name for port in ports for peer in self._wiring.peers.get(port.name, ())}
        peers.update(self._below.get(self._top(card), ()))
        return tuple(gpu.name for gpu in self.gpus if gpu.name in peers)

    def served_by(self, card: Node) -> tuple[str, ...]:
        """The GPUs that rely on a network card."""
        ports = [port for port in self._wiring.devices([card]) if port.type in networks.WORTH]
        rails = [self.of_port[port.name] for port in ports if port.name in self.of_port]
        return rails[0].gpus if rails else self.beside(card) if ports else ()

    def relying_on(self, port: Node) -> tuple[str, ...]:
        """The GPUs on the rail of a port, or of the interface below it."""
        rail = self.of_port.get(port.name) or self.of_port.get(port_details(port).netdev or "")
        return rail.gpus if rail else ()

    def matters(self, port: Node) -> bool:
        """Whether jobs may rely on it: it is a compute port, or the host has none."""
        role = port_details(port).role
        return role == "compute" or (role is None and not self.compute)

    @cached_property
    def compute(self) -> list[Node]:
        cables = (port for card in self.cards for port in self._wiring.cabled(card))
        return [port for port in cables if port_details(port).role == "compute"]

    @cached_property
    def of_port(self) -> dict[str, GpuRail]:
        """Ports beside no GPU count if each GPU has a card, or cards are four or spread out."""
        beside: dict[tuple[str, ...], GpuRail] = {}
        apart: dict[str, GpuRail] = {}
        for port in self._meant_for_gpus():
            card = self._wiring.carriers[port.name][0]
            if gpus := self.beside(card):
                beside.setdefault(gpus, GpuRail(gpus, [])).ports.append(port)
            else:
                near = tuple(gpu.name for gpu in self.gpus if gpu.numa == card.numa)
                apart.setdefault(slot_of(card), GpuRail(near, [])).ports.append(port)
        spread = len({rail.gpus for rail in apart.values() if rail.gpus}) > 1
        counted = self.gpus and (spread or len(apart) + len(beside) >= min(len(self.gpus), 4))
        rails = [*beside.values(), *(apart.values() if counted else ())]
        return {port.name: rail for rail in rails for port in rail.ports}

    def is_short(self, rail: GpuRail) -> bool:
        """Whether it lacks its last port, one that a GPU had alone, or one that a twin has."""
        working = self._working(rail.ports)
        twins = (twin for twin in self.of_port.values() if _shape(twin) == _shape(rail))
        if len(working) < max(1, *(len(self._working(twin.ports)) for twin in twins)):
            return True
        return _cards(working) < min(len(rail.gpus), _cards(rail.ports))

    def _meant_for_gpus(self) -> Iterable[Node]:
        """A graph without roles has only the ports beside GPUs to go by."""
        if any(port_details(port).role for port in self._wiring.host.nodes("nic")):
            return self.compute
        cards = filter(self.beside, self.cards)
        ports = (port for card in cards for port in self._wiring.cabled(card))
        return [port for port in ports if any(v.type != "ethernet" for v in self.views(port))]

    def _working(self, ports: Sequence[Node]) -> list[Node]:
        return list(filter(self.works, ports))

    def _top(self, card: Node) -> str:
        root_port = self._wiring.chain(card)[-1]
        return root_port.pci or root_port.name


def _shape(rail: GpuRail) -> object:
    return [(port.type, model_id(port)) for port in rail.ports]


def _cards(ports: Iterable[Node]) -> int:
    return len(set(map(slot_of, ports)))
