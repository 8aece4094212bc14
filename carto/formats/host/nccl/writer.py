"""A file for NCCL_TOPO_FILE. NCCL detects whatever it leaves out, and believes all that it says.

So the file says only where each card sits. It has no <net>, because NCCL does not complete the
elements above a <net> that it finds, and then fails on what they lack. It has no <gpu>, because
NCCL and RCCL would take its links in place of those that the driver reports when the job starts.
Those links are in <cartolink> elements, which only carto reads.

NCCL's own parser takes no XML declaration, no tabs, and no value over 254 characters.
"""

from collections.abc import Iterator, Mapping
from html import escape
from itertools import count, pairwise

from msgspec import Struct

from carto.cpuset import parse_list
from carto.errors import Infeasible
from carto.formats.values import label
from carto.graph.details import PcieLink
from carto.graph.model import Node, gpu_details, pci_details, port_details
from carto.host import idle, pcie, weights
from carto.host.host import Host, HostGraph
from carto.host.inventory import NVSWITCH
from carto.host.pci_types import AMD, BRIDGE_CLASS, MELLANOX, NVIDIA
from carto.host.wiring import Wiring, pcie_end, slot_of

_MAX_VALUE_LENGTH = 254
_UNKNOWN_NODE = -1
_GPU_CLASS = "0302"
_LINK = "cartolink"

# NCCL holds the file and all that it detects in one array. RCCL's array is larger.
_NCCL_MAX_ELEMENTS, _RCCL_MAX_ELEMENTS = 255, 8191
_ADDED_FOR_GPU = 20  # a rank adds its <gpu>, a <c2c> and up to 18 <nvlink>
_ADDED_FOR_NIC = 2  # a <nic> and a <net>

_MERGE_ADVICE = (
    "<!-- Set NCCL_IB_MERGE_VFS=0 with this file. Otherwise NCCL looks for each RDMA card at\n"
    "     device 00 of its bus, and does not find it here. -->\n"
)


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

    def size(self) -> int:
        """The elements that NCCL keeps."""
        return 1 + sum(child.size() for child in self.children if child.name != _LINK)


# NCCL hangs an interface without a PCI device, such as a container's eth0, off the first <cpu>.
# It detects `arch` only for a <cpu> above the rank's own cards, and fails on one that lacks it.
# This element takes such interfaces, and NCCL drops it if there are none.
_VIRTUAL_NODE = _Tag("cpu", {"numaid": -2, "arch": "unknown"})


def render(graph: HostGraph) -> str:
    if graph.free_form:
        raise Infeasible("a carto file has no PCI devices or NUMA nodes to write as NCCL XML")
    host = Host.from_graph(graph)
    wiring = Wiring(host)
    _check_routes(host, wiring)
    cards = sorted(filter(_is_gpu_or_nic, wiring.cards), key=lambda card: card.pci or "")
    writer = _Writer(wiring)
    for card in cards:
        writer.add(card)
    for_rccl = _is_for_rccl(host)
    # RCCL reads only version 2, and NCCL only version 1.
    system = _Tag("system", {"version": 2 if for_rccl else 1}, writer.cpu_tags())
    _check_size(system, cards, _RCCL_MAX_ELEMENTS if for_rccl else _NCCL_MAX_ELEMENTS)
    advice = _MERGE_ADVICE if any(_is_merged_away(card, wiring) for card in cards) else ""
    return advice + "".join(system.lines())


def _check_routes(host: Host, wiring: Wiring) -> None:
    for gpu in host.nodes("gpu"):
        if gpu.name not in wiring.uplinks:
            raise Infeasible(f"NCCL XML needs the routes to the GPUs, and {gpu.name} has none")


def _is_for_rccl(host: Host) -> bool:
    vendors = {_vendor(gpu) for gpu in host.nodes("gpu")}
    return AMD in vendors and NVIDIA not in vendors


def _is_gpu_or_nic(card: Node) -> bool:
    """A card whose ports are down counts, since they may be up when a job starts."""
    if card.type == "gpu":
        return True
    return card.type not in ("nvme", "accelerator") and not pci_details(card).physical_function


def _is_merged_away(card: Node, wiring: Wiring) -> bool:
    """NCCL's verbs transport takes a card at any device but 00 for a virtual function."""
    ports = wiring.ports.get(card.name) or [card]
    has_verbs = any(port.type in ("infiniband", "rdma") for port in ports)
    is_efa = any(port_details(port).protocol == "efa" for port in ports)
    # A file may show a Mellanox card without its RoCE port.
    uses_verbs = (has_verbs and not is_efa) or pci_details(card).vendor_id == MELLANOX
    return uses_verbs and not slot_of(card).endswith(":00")


def _check_size(system: _Tag, cards: list[Node], limit: int) -> None:
    nics = sum(card.type != "gpu" for card in cards)
    needed = system.size() + _ADDED_FOR_GPU + _ADDED_FOR_NIC * nics
    if needed > limit:
        raise Infeasible(
            f"NCCL holds {limit} XML elements, and this host's {len(cards)} cards may need "
            f"{needed}; export only the GPUs with --type gpu, or run NCCL without a file"
        )


class _Writer:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._switches: dict[str, _Tag] = {}
        self._addresses: set[str | None] = set()
        self._placeholders = (f"ffff:{n >> 5:02x}:{n & 31:02x}.0" for n in count())
        self._links = {slot_of(link.lower): link.state for link in wiring.connections}
        # If only some GPUs' links are known, write none: a reader would take them for complete.
        partial = wiring.host.has_warning("unknown-gpu-links")
        self._known_gpu_links = [] if partial else wiring.gpu_links
        self._cpus: dict[int, _Tag] = {}
        for node in wiring.host.nodes("memory"):
            if node.cpus != "" and node.numa:
                self._cpu(node.numa[0])

    def add(self, card: Node) -> None:
        tag = self._pci(card)
        tag.children += self._gpu_links(card)
        for switch in self._switches_above(card):
            if known := self._switches.get(switch.name):
                known.children.append(tag)
                return
            self._switches[switch.name] = tag = self._pci(switch, tag)
        # NCCL knows one node for each card, so a card that is local to several gets the first.
        self._cpu(card.numa[0] if card.numa else _UNKNOWN_NODE).children.append(tag)

    def cpu_tags(self) -> list[_Tag]:
        tags = [self._cpus[node_id] for node_id in sorted(self._cpus)]
        if len(tags) > 1:
            return [_VIRTUAL_NODE, *tags]
        return tags or [_Tag("cpu", {"numaid": _UNKNOWN_NODE})]

    def _gpu_links(self, gpu: Node) -> Iterator[_Tag]:
        """NCCL's parser skips an unknown element only if that has no children."""
        counts = gpu_details(gpu).link_counts or {}
        for link in self._known_gpu_links:
            if link.source == gpu.name:
                target = self._wiring.nodes[link.target].pci or NVSWITCH
                facts = {"count": counts.get(link.target), "gbps": link.bandwidth_gbps}
                yield _Tag(_LINK, {"kind": link.kind, "target": target, **facts})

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
        if node_id not in self._cpus:
            node = self._wiring.nodes.get(f"numa{node_id}")
            affinity = _mask(node.cpus) if node and node.cpus is not None else None
            self._cpus[node_id] = _Tag("cpu", {"numaid": node_id, "affinity": affinity})
        return self._cpus[node_id]

    def _pci(self, node: Node, *children: _Tag) -> _Tag:
        details, address = pci_details(node), node.pci
        while address in self._addresses:  # a switch that is split between NUMA nodes
            address = next(self._placeholders)
        self._addresses.add(address)
        usual_class = BRIDGE_CLASS if children else _GPU_CLASS if node.type == "gpu" else None
        pci_class, vendor = details.pci_class or usual_class, _vendor(node)
        attributes: dict[str, object] = {
            "busid": address,
            "class": pci_class and f"0x{pci_class}00",
            "vendor": vendor and f"0x{vendor}",
            "device": details.device_id and f"0x{details.device_id}",
        }
        return _Tag("pci", attributes | self._link_attributes(node), list(children))

    def _link_attributes(self, node: Node) -> dict[str, object]:
        """What both ends support, since an idle or degraded link may recover before a job runs."""
        link = self._links.get(slot_of(node)) or pcie_end(node) or PcieLink()
        speed, width = pcie.at_most(link)
        may_be_idle = (
            node.type == "gpu" and not link.max_speed_gts and (speed or 0) <= idle.MAX_SPEED_GTS
        )
        if speed and width and not may_be_idle:
            return {"link_speed": f"{speed:.1f} GT/s PCIe", "link_width": width}
        return {}


def _vendor(node: Node) -> str | None:
    """RCCL's older dumps give a GPU's architecture but no vendor."""
    if (gpu_details(node).architecture or "").startswith("gfx"):
        return AMD
    return pci_details(node).vendor_id


def _mask(cpus: str) -> str:
    """
    >>> _mask("0-1,32")
    '00000001,00000003'
    """
    bits = sum(1 << cpu for cpu in parse_list(cpus))
    return ",".join(
        f"{bits >> low & 0xFFFFFFFF:08x}" for low in range(0, bits.bit_length() or 1, 32)[::-1]
    )
