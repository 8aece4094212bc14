"""A file for NCCL_TOPO_FILE. NCCL detects whatever it leaves out, and believes all that it says.

NCCL's own parser takes no XML declaration, no tabs, and no value over 254 characters.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from html import escape
from itertools import count, pairwise

from msgspec import Struct

from carto.cpuset import parse_list
from carto.errors import Infeasible
from carto.formats.values import label
from carto.graph.details import GpuDetails
from carto.graph.model import Node, gpu_details, pci_details, port_details
from carto.host import pcie, weights
from carto.host.host import Host, HostGraph
from carto.host.pci_types import AMD, BRIDGE_CLASS, NVSWITCH_CLASS
from carto.host.wiring import Wiring

_MAX_VALUE_LENGTH = 254
_UNKNOWN_NODE = -1
_ANY_SWITCH = "fffffff:ff:ff.0"  # NCCL's own spelling; it too takes all NVSwitches for one


class _Tag(Struct):
    name: str
    attributes: Mapping[str, object]
    children: "list[_Tag]" = []

    def lines(self, indent: str = "") -> Iterator[str]:
        values = {k: escape(label(str(v))) for k, v in self.attributes.items() if v is not None}
        pairs = "".join(f' {k}="{v}"' for k, v in values.items() if len(v) <= _MAX_VALUE_LENGTH)
        yield f"{indent}<{self.name}{pairs}{'>' if self.children else '/>'}\n"
        for child in self.children:
            yield from child.lines(indent + "  ")
        if self.children:
            yield f"{indent}</{self.name}>\n"


def render(graph: HostGraph) -> str:
    if graph.free_form:
        raise Infeasible("a carto file has no PCI devices or NUMA nodes to write as NCCL XML")
    host = Host.from_graph(graph)
    wiring = Wiring(host)
    if stranded := [g.name for g in host.nodes("gpu") if g.name not in wiring.uplinks]:
        raise Infeasible(f"NCCL XML needs the routes to the GPUs, and {stranded[0]} has none")
    writer = _Writer(wiring)
    for card in sorted(wiring.cards, key=lambda card: card.pci or ""):
        writer.add(card)
    # RCCL reads only version 2, and NCCL only version 1.
    is_amd = {_is_amd(gpu) for gpu in host.nodes("gpu")} == {True}
    cpus = [writer.cpus[node_id] for node_id in sorted(writer.cpus)]
    cpus = cpus or [_Tag("cpu", {"numaid": _UNKNOWN_NODE})]
    return "".join(_Tag("system", {"version": 2 if is_amd else 1}, cpus).lines())


class _Writer:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._switches: dict[str, _Tag] = {}
        self._addresses: set[str | None] = set()
        self._placeholders = (f"ffff:{n >> 5:02x}:{n & 31:02x}.0" for n in count())
        self._devices_in_slot: Counter[str] = Counter()
        self._link_kinds: dict[str, dict[str, str]] = defaultdict(dict)
        for link in wiring.gpu_links:
            self._link_kinds[link.source][link.target] = link.kind
        self.cpus: dict[int, _Tag] = {}
        for node in wiring.host.nodes("memory"):
            if node.cpus != "" and node.numa:
                self._cpu(node.numa[0])

    def add(self, card: Node) -> None:
        ports = [port for port in self._wiring.ports.get(card.name, ()) if port.pci]
        usable = [port for port in ports if port.usable]  # NCCL's dumps have no others
        unused = card.type in ("nvme", "accelerator") or pci_details(card).physical_function
        if (unused and card.type != "gpu") or (ports and not usable):
            return
        tag = self._pci(card)
        if isinstance(card.details, GpuDetails):
            tag.children += self._gpu(card, card.details)
        if usable:
            tag.children.append(_Tag("nic", {}, [self._net(port) for port in usable]))
        for switch in self._switches_above(card):
            if known := self._switches.get(switch.name):
                known.children.append(tag)
                return
            self._switches[switch.name] = tag = self._pci(switch, tag)
        node_id = card.numa[0] if card.numa and len(card.numa) == 1 else _UNKNOWN_NODE
        self._cpu(node_id).children.append(tag)

    def _switches_above(self, card: Node) -> Iterator[Node]:
        """Each switch's upstream port: every second bridge, as NCCL takes them."""
        skipped = False
        for lower, bridge in pairwise(self._wiring.chain(card)):
            is_switch = skipped or self._wiring.uplinks[lower.name].weight > weights.BRIDGE
            skipped = not is_switch
            if is_switch:
                yield bridge
        # A root port has no element, unless a GPU shares it and would lose its neighbours.
        beside = self._wiring.children[bridge.name] if skipped else []
        if len(beside) > 1 and any(node.type == "gpu" for node in beside):
            yield bridge

    def _cpu(self, node_id: int) -> _Tag:
        if node_id not in self.cpus:
            node = self._wiring.nodes.get(f"numa{node_id}")
            affinity = _mask(node.cpus) if node and node.cpus is not None else None
            self.cpus[node_id] = _Tag("cpu", {"numaid": node_id, "affinity": affinity})
        return self.cpus[node_id]

    def _pci(self, node: Node, *children: _Tag) -> _Tag:
        details, address = pci_details(node), node.pci
        while address in self._addresses:  # a switch that is split between NUMA nodes
            address = next(self._placeholders)
        self._addresses.add(address)
        pci_class = details.pci_class or (BRIDGE_CLASS if children else None)
        attributes: dict[str, object] = {
            "busid": address,
            "class": pci_class and f"0x{pci_class}00",
            "vendor": details.vendor_id and f"0x{details.vendor_id}",
            "device": details.device_id and f"0x{details.device_id}",
        }
        if (link := details.link) and link.speed_gts and link.width:
            # An idle GPU's link counts at its speed under load.
            bandwidth = self._wiring.uplinks[node.name].bandwidth_gbps
            speeds = (s for s in pcie.SPEEDS if pcie.bandwidth_gbps(s, link.width) == bandwidth)
            speed = next(speeds, link.speed_gts)
            attributes |= {"link_speed": f"{speed:.1f} GT/s PCIe", "link_width": link.width}
        return _Tag("pci", attributes, list(children))

    def _gpu(self, gpu: Node, details: GpuDetails) -> Iterator[_Tag]:
        """Nothing unless all its links are known, since NCCL would not look for the rest."""
        kinds, counts = self._link_kinds[gpu.name], details.link_counts
        if counts is None or not counts.keys() >= kinds.keys():
            return
        links = []
        for name, kind in kinds.items():
            peer = self._wiring.nodes[name]
            far_class = NVSWITCH_CLASS if peer.type == "nvswitch" else pci_details(peer).pci_class
            target = peer.pci or _ANY_SWITCH
            tclass = far_class and f"0x{far_class}00"
            links.append(_Tag(kind, {"target": target, "count": counts[name], "tclass": tclass}))
        architecture = details.architecture or ""
        if architecture.startswith("sm_"):
            yield _Tag("gpu", {"sm": architecture.removeprefix("sm_")}, links)
        else:
            yield _Tag("gpu", {"gcn": architecture or None}, links)

    def _net(self, port: Node) -> _Tag:
        name, _, text = port.name.rpartition(":")
        if port.type == "ethernet" or not (name and text.isdecimal()):
            name, number = port.name, 0
        else:
            number = int(text)
        if number and name.startswith("mlx5"):  # NCCL numbers on through a card's functions
            slot = (port.pci or "")[:-1]
            number += self._devices_in_slot[slot]
            self._devices_in_slot[slot] += 1
        gbps = port_details(port).speed_gbps
        return _Tag("net", {"name": name, "speed": gbps and round(gbps * 1000), "port": number})


def _is_amd(gpu: Node) -> bool:
    architecture = gpu_details(gpu).architecture
    return pci_details(gpu).vendor_id == AMD or (architecture or "").startswith("gfx")


def _mask(cpus: str) -> str:
    """
    >>> _mask("0-1,32")
    '00000001,00000003'
    """
    bits = sum(1 << cpu for cpu in parse_list(cpus))
    return ",".join(
        f"{bits >> low & 0xFFFFFFFF:08x}" for low in range(0, bits.bit_length() or 1, 32)[::-1]
    )
