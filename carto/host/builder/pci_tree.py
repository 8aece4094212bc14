"""The PCI bridges and roots above the devices."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from carto.errors import BadInput, TooLarge
from carto.graph.details import PciDetails, PcieLink
from carto.graph.model import Node, NumaNodes
from carto.host import idle, pcie, weights
from carto.host.builder.draft import Draft
from carto.host.builder.memory import Locality
from carto.host.inventory import MAX_DEPTH, PciFunction
from carto.host.pci_types import device_type


class PciTree:
    def __init__(self, functions: Iterable[PciFunction]) -> None:
        self.functions: dict[str, PciFunction] = {}
        for function in sorted(functions, key=lambda f: (len(f.address), f.address)):
            if self.functions.setdefault(function.address, function) is not function:
                raise BadInput(f"two PCI functions have the address {function.address}")
        self._above = {address: self._bridges_above(address) for address in self.functions}
        self._under_load: dict[str, PcieLink] = {}
        self._inside_cards: set[str] = set()
        for gpu in self.functions.values():
            if device_type(gpu.details) == "gpu":
                chain = [gpu, *self.above(gpu.address)]
                self._under_load.update(_idle_ends(chain))
                if pcie.has_own_switch([function.details for function in chain]):
                    self._inside_cards.update(function.address for function in chain[:2])

    def above(self, address: str) -> list[PciFunction]:
        """The bridges from this function up to its root port."""
        return self._above[address]

    def root_port(self, address: str) -> str:
        """The top bridge above a function, or the function itself if it has none."""
        return next((bridge.address for bridge in reversed(self.above(address))), address)

    def deepest(self) -> int:
        """The weight of the longest way from a function to its root port."""
        return max((sum(map(_hop, bridges)) for bridges in self._above.values()), default=0)

    def connect(
        self,
        draft: Draft,
        locality: Locality,
        devices: Mapping[str, tuple[str, NumaNodes]],
        coherent: Collection[str],
    ) -> None:
        """Add what lies between the NUMA nodes and `devices` (address: node name, place).

        A root or bridge with devices of several places is split, so that no path crosses it from
        one NUMA node to another. Links that lead only to `coherent` GPUs bound no traffic.
        """
        bypassed = self._on_the_way(coherent)
        bypassed -= self._on_the_way(devices.keys() - coherent) if coherent else set()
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
            bandwidth = None if function.address in bypassed else self._bandwidth(function)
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

    def climb(self, address: str, top: str) -> tuple[int, list[float | None]]:
        """The weight of the way from a function up to this bridge, and its links' bandwidths."""
        chain = [self.functions[address], *self.above(address)]
        steps = [function.address for function in chain].index(top)
        return sum(map(_hop, chain[1 : steps + 1])), list(map(self._bandwidth, chain[:steps]))

    def _on_the_way(self, addresses: Iterable[str]) -> set[str]:
        return {f.address for a in addresses for f in (self.functions[a], *self.above(a))}

    def _bridges_above(self, address: str) -> list[PciFunction]:
        bridges = []
        function = self.functions[address]
        while bridge := self.functions.get(function.parent or ""):
            bridges.append(function := bridge)
            if len(bridges) > MAX_DEPTH:
                raise TooLarge(f"{address} is below more than {MAX_DEPTH} PCI bridges")
        return bridges

    def _bandwidth(self, function: PciFunction) -> float | None:
        link = self._under_load.get(function.address, function.details.link)
        if link is None or function.address in self._inside_cards:
            return None
        if pcie.is_emulated(function.details):
            return None
        return pcie.bandwidth_gbps(link.speed_gts, link.width) or link.bandwidth_gbps


def _idle_ends(chain: list[PciFunction]) -> Iterator[tuple[str, PcieLink]]:
    """Each end of a link that idles with this GPU, as it runs under load."""
    for link in idle.links([function.details for function in chain]):
        ends = [None if pcie.is_emulated(end.details) else end.details.link for end in chain[link]]
        for end, busy in zip(chain[link], idle.under_load(chain[0].details, ends), strict=True):
            if busy:
                yield end.address, busy


def _hop(bridge: PciFunction) -> int:
    return weights.BRIDGE * (2 if bridge.whole_switch else 1)
