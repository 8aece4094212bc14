"""The PCI bridges and roots above the devices."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from carto.errors import BadInput, TooLarge
from carto.graph.details import PciDetails
from carto.graph.model import Node, NumaNodes
from carto.host import pcie, weights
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
        self._above = {address: self._climb(address) for address in self.functions}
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

        A root or bridge with devices of several places is split, so that it joins none of them.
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

        def hang(name: str, function: PciFunction, place: NumaNodes) -> None:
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
                hang(name, bridge, place)
            else:
                locality.attach(draft, name, place, locality.root_weight(place))
        for address, (name, place) in devices.items():
            hang(name, self.functions[address], place)

    def _climb(self, address: str) -> list[PciFunction]:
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
        """An idle GPU slows its link, so what bounds it is the speed that both ends support."""
        for gpu in self.functions.values():
            if device_type(gpu.details) != "gpu":
                continue
            chain = [gpu, *self.above(gpu.address)]
            # AMD cards carry a switch of their own, and slow the link above that too.
            on_card = len(chain) > 2 and chain[2].details.vendor_id == gpu.details.vendor_id
            for ends in (chain[:2], chain[2:4] if on_card and gpu.details.vendor_id else []):
                links = [end.details.link for end in ends if end.details.link]
                supported = min((k.max_speed_gts for k in links if k.max_speed_gts), default=0)
                for end in ends:
                    link = end.details.link
                    if link and link.speed_gts == links[0].speed_gts:
                        yield end.address, max(supported, link.speed_gts or 0)


def _hop(bridge: PciFunction) -> int:
    return weights.BRIDGE * (2 if bridge.whole_switch else 1)
