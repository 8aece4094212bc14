"""The PCI bridges and roots above the devices."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from carto.errors import BadInput, TooLarge
from carto.graph.details import PciDetails
from carto.graph.model import Node, NumaNodes
from carto.host import idle, pcie, weights
from carto.host.builder.draft import Draft
from carto.host.builder.memory import Locality
from carto.host.inventory import PciFunction
from carto.host.pci_types import device_type

MAX_DEPTH = 64


class PciTree:
    def __init__(self, functions: Iterable[PciFunction]) -> None:
        self.functions: dict[str, PciFunction] = {}
        for function in sorted(functions, key=lambda f: (len(f.address), f.address)):
            if self.functions.setdefault(function.address, function) is not function:
                raise BadInput(f"two PCI functions have the address {function.address}")
        self._above = {address: self._bridges_above(address) for address in self.functions}
        self._busy_speeds = dict(self._idle_links())

    def above(self, address: str) -> list[PciFunction]:
        """The bridges from this function up to its root port."""
        return self._above[address]

    def deepest(self) -> int:
        """The weight of the longest way from a function to its root port."""
        return max((sum(map(_hop, bridges)) for bridges in self._above.values()), default=0)

    def connect(
        self, draft: Draft, locality: Locality, devices: Mapping[str, tuple[str, NumaNodes]]
    ) -> None:
        """Add what lies between the NUMA nodes and `devices` (address: node name, place).

        A root or bridge with devices of several places is split, so that no path crosses it from
        one NUMA node to another.
        """
        branches = {
            (step, place): None
            for address, (_, place) in devices.items()
            for step in (self.functions[address].root, *(b.address for b in self.above(address)))
        }
        shares = Counter(step for step, _ in branches)

        def name_of(step: str, place: NumaNodes) -> str:
            if shares[step] == 1 and step not in devices:
                return step
            return f"{step}@{'numa' + '-'.join(map(str, place)) if place else 'unknown'}"

        def link_to_parent(name: str, function: PciFunction, place: NumaNodes) -> None:
            bandwidth = self._bandwidth(function)
            if bridges := self.above(function.address):
                parent, weight, kind = bridges[0].address, _hop(bridges[0]), "pcie"
            else:
                parent, weight, kind = function.root, weights.ROOT * locality.scale, "root"
            draft.join(name, name_of(parent, place), weight, kind, bandwidth)

        for step, place in sorted(branches, key=lambda b: (b[0] in self.functions, b[0])):
            name, bridge = name_of(step, place), self.functions.get(step)
            draft.add(
                Node(
                    name,
                    "pci",
                    () if name == step else (step,),
                    transit=True,
                    cpus=locality.local_cpus(place),
                    numa=place,
                    pci=bridge.address if bridge else None,
                    details=bridge.details if bridge else PciDetails(),
                )
            )
            if bridge:
                link_to_parent(name, bridge, place)
            else:
                locality.attach(draft, name, place, locality.root_weight(place))
        for address, (name, place) in devices.items():
            link_to_parent(name, self.functions[address], place)

    def _bridges_above(self, address: str) -> list[PciFunction]:
        bridges = []
        function = self.functions[address]
        while bridge := self.functions.get(function.parent or ""):
            bridges.append(function := bridge)
            if len(bridges) > MAX_DEPTH:
                raise TooLarge(f"{address} is below more than {MAX_DEPTH} PCI bridges")
        return bridges

    def _bandwidth(self, function: PciFunction) -> float | None:
        link = function.details.link
        if link is None:
            return None
        speed = self._busy_speeds.get(function.address, link.speed_gts)
        return pcie.bandwidth_gbps(speed, link.width) or link.bandwidth_gbps

    def _idle_links(self) -> Iterator[tuple[str, float]]:
        """Each end of a link that idles with a GPU, and its speed under load."""
        for gpu in self.functions.values():
            if device_type(gpu.details) == "gpu":
                chain = [gpu, *self.above(gpu.address)]
                for link in idle.links([function.details for function in chain]):
                    speeds = idle.busy_speeds([end.details.link for end in chain[link]])
                    for end, speed in zip(chain[link], speeds, strict=True):
                        if speed is not None:
                            yield end.address, speed


def _hop(bridge: PciFunction) -> int:
    return weights.BRIDGE * (2 if bridge.whole_switch else 1)
