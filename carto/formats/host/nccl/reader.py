"""From a <system> to an inventory.

One <pci> element stands for a whole switch. Root ports and host bridges are not recorded, so
all that a <cpu> holds shares one root, and is PHB as it is for NCCL.
"""

import re
from collections import defaultdict

from msgspec.structs import asdict

from carto.cpuset import parse_mask
from carto.formats.host.xml_tree import Element
from carto.formats.values import address, amount, kernel_id, label, rate
from carto.graph.details import GpuDetails, PciDetails, PcieLink, PortDetails
from carto.host import pcie
from carto.host.inventory import (
    NVSWITCH,
    GpuLink,
    Inventory,
    MemoryNode,
    PciFunction,
    Port,
    check_memory_nodes,
    cpu_budget,
)
from carto.host.nvlink import link_gbps
from carto.host.pci_types import NVSWITCH_CLASS, device_type, parse_class, parse_code, rdma_protocol
from carto.host.warning import FILE_LACKS_CORES, FILE_LACKS_DISTANCES, HostWarning

_CPU_CLASS = 0x068001  # NCCL's own code for an NVLink to a CPU
_VIRTUAL = re.compile(
    r"lo$|br-|br[0-9]|veth|virbr|docker|cali|cni|cilium|flannel|tun|tap|vxlan|lxc"
)
_ASSUMED_MBPS = 10_000  # what NCCL writes for an interface that reports no speed
_MAX_MBPS = 10_000_000  # some plugins write other units


def read(system: Element) -> Inventory:
    hosts = _by_host(system)
    if len(hosts) > 1:
        raise system.error(
            f"describes {len(hosts)} hosts; give it to a `carto cluster` command as --hosts, "
            "or keep the <cpu> elements of one host_hash"
        )
    return _inventory(*hosts.values())


def read_hosts(system: Element) -> dict[str, Inventory]:
    """By host_hash. NCCL merges the files of several hosts only if NVLink joins their GPUs."""
    hosts = {name: _inventory(cpus) for name, cpus in _by_host(system).items()}
    if len(hosts) > 1:
        from hashlib import sha256  # it loads OpenSSL, which no command about one host needs

        domain = "nccl-" + sha256(" ".join(sorted(hosts)).encode()).hexdigest()[:12]
        for inventory in hosts.values():
            inventory.nvlink_domain = domain
    return hosts


def _by_host(system: Element) -> dict[str, list[Element]]:
    cpus = system.each("cpu")
    if not cpus:
        raise system.error("holds no <cpu>, so it is no NCCL topology")
    hashes = [cpu.optional("host_hash", label) for cpu in cpus]
    first = next(filter(None, hashes), "")
    hosts: dict[str, list[Element]] = defaultdict(list)
    for name, cpu in zip(hashes, cpus, strict=True):
        hosts[name or first].append(cpu)
    return hosts


def _inventory(cpus: list[Element]) -> Inventory:
    reader = _Reader()
    for cpu in cpus:
        reader.add_cpu(cpu)
    return reader.inventory()


class _Reader:
    def __init__(self) -> None:
        self._cpus: set[int] = set()
        self._listed = cpu_budget()
        self._memory: dict[int, MemoryNode] = {}
        self._functions: dict[str, PciFunction] = {}
        self._ports: dict[str, Port] = {}
        self._links: list[GpuLink] = []
        self._processor_links: dict[str, float | None] = {}
        self._inspected: set[str] = set()  # the GPUs whose links the file lists

    def add_cpu(self, cpu: Element) -> None:
        # NCCL writes -1 for no node. carto's export adds -2, for interfaces without a PCI device.
        unknown = cpu.attributes.get("numaid", "").strip() in ("-1", "-2")
        node_id = None if unknown else cpu.required("numaid", kernel_id)
        affinity = cpu.optional("affinity", parse_mask)
        self._listed.spend(len(affinity or ()))
        self._cpus.update(affinity or ())
        if node_id is not None and (affinity or node_id not in self._memory):
            self._memory[node_id] = MemoryNode(node_id, affinity)
        check_memory_nodes(len(self._memory))
        for pci in cpu.each("pci"):
            self._add_pci(pci, node_id, None)
        # NCCL puts an interface without a PCI device under its first <cpu>, wherever it is.
        self._add_ports(cpu, None)

    def inventory(self) -> Inventory:
        gpus = {a for a, f in self._functions.items() if device_type(f.details) == "gpu"}
        warnings = []
        if not self._cpus:
            warnings.append(HostWarning("cpus-not-visible", "the file does not list the CPUs"))
        else:
            warnings.append(FILE_LACKS_CORES)
        if len(self._memory) > 1:
            warnings.append(FILE_LACKS_DISTANCES)
        return Inventory(
            cpus=frozenset(self._cpus),
            memory=list(self._memory.values()),
            pci=list(self._functions.values()),
            ports=list(self._ports.values()),
            gpu_links=self._links if self._links or gpus <= self._inspected else None,
            unseen_links=gpus - self._inspected - {link.source for link in self._links},
            processor_links=self._processor_links,
            warnings=warnings,
        )

    def _add_pci(self, pci: Element, node_id: int | None, parent: str | None) -> None:
        bus_id, below = pci.required("busid", address), pci.each("pci")
        if bus_id in self._functions:
            raise pci.error(f"repeats the address {bus_id}")
        speed = pcie.parse_speed(pci.attributes.get("link_speed"))
        width = pcie.known_width(pci.optional("link_width", int))
        function = self._functions[bus_id] = PciFunction(
            address=bus_id,
            root="pci@unknown" if node_id is None else f"pci@numa{node_id}",
            parent=parent,
            numa=None if node_id is None else (node_id,),
            whole_switch=bool(below),
            same_chip=tuple(link.required("target", address) for link in pci.each("pcilink")),
            subsystem=_subsystem(pci),
            details=PciDetails(
                pci_class=pci.optional("class", parse_class),
                vendor_id=pci.optional("vendor", _pci_id),
                device_id=pci.optional("device", _pci_id),
                link=PcieLink(speed_gts=speed, width=width) if speed or width else None,
            ),
        )
        for gpu in pci.each("gpu")[:1]:
            details = GpuDetails(**asdict(function.details), architecture=_architecture(gpu))
            function.details = details
            self._add_links(gpu, bus_id, link_gbps(details))
        for link in pci.each("cartolink"):
            target = link.required("target", lambda t: t if t == NVSWITCH else address(t))
            kind = "xgmi" if link.attributes.get("kind") == "xgmi" else "nvlink"
            gbps, count = link.optional("gbps", rate), link.optional("count", kernel_id)
            self._links.append(GpuLink(bus_id, target, kind, gbps, count))
        self._add_ports(pci, function)
        for child in below:
            self._add_pci(child, node_id, bus_id)

    def _add_links(self, gpu: Element, source: str, each_gbps: float | None) -> None:
        self._inspected.add(source)
        for c2c in gpu.each("c2c"):
            mb_s = c2c.required("bw", amount) * c2c.required("count", kernel_id)
            self._processor_links[source] = mb_s * 8 / 1000 if mb_s <= _MAX_MBPS else None
        for link in gpu.each("nvlink") + gpu.each("xgmi"):
            count = link.required("count", kernel_id)
            far_class = link.optional("tclass", parse_code) or 0
            if far_class == _CPU_CLASS and count:
                earlier = self._processor_links.get(source) or 0
                self._processor_links[source] = each_gbps and earlier + each_gbps * count
            if far_class == _CPU_CLASS or not count:
                continue
            # A guest cannot see its NVSwitches, and gives them the invalid address fffffff:....
            to_switch = f"{far_class >> 8:04x}" == NVSWITCH_CLASS
            target = NVSWITCH if to_switch else link.required("target", _peer)
            if target in (source, ""):  # there are links, but the file does not say to where
                self._inspected.discard(source)
            else:
                gbps = each_gbps and each_gbps * count
                self._links.append(GpuLink(source, target, link.tag, gbps, count))

    def _add_ports(self, parent: Element, card: PciFunction | None) -> None:
        for net in (net for nic in parent.each("nic") for net in nic.each("net")):
            port = _port(net, card)
            if card or not _VIRTUAL.match(port.name):
                self._ports.setdefault(port.name, port)


def _port(net: Element, card: PciFunction | None) -> Port:
    name, number = net.required("name", label), net.optional("port", int) or 0
    mbps = net.optional("speed", int) or 0
    known = 0 < mbps <= _MAX_MBPS and (number > 0 or card is not None or mbps != _ASSUMED_MBPS)
    speed = mbps / 1000 if known else None
    functions = (card.address,) if card else ()
    is_infiniband = card is not None and device_type(card.details) == "infiniband"
    if number <= 0:  # an interface that NCCL uses through sockets
        type = "infiniband" if is_infiniband and not name.startswith("e") else "ethernet"
        return Port(
            name=name, type=type, functions=functions, details=PortDetails(speed_gbps=speed)
        )
    # NCCL may call a card's second function port 2, but to the kernel each mlx5 has only port 1.
    return Port(
        name=f"{name}:{1 if name.startswith('mlx5') else number}",
        type="infiniband" if is_infiniband else "rdma",
        functions=functions,
        details=PortDetails(speed_gbps=speed, protocol=rdma_protocol(name, is_infiniband)),
    )


def _architecture(gpu: Element) -> str | None:
    if gcn := gpu.optional("gcn", label):  # RCCL, whose `sm` counts compute units
        return "gfx" + {"910": "90a"}.get(gcn, gcn.removeprefix("gfx"))
    sm = gpu.optional("sm", amount)
    return f"sm_{sm}" if sm else None


def _subsystem(pci: Element) -> str | None:
    ids = [pci.optional(f"subsystem_{part}", _pci_id) for part in ("vendor", "device")]
    return f"{ids[0]}:{ids[1]}" if all(ids) else None


def _peer(text: str) -> str:
    return "" if text.startswith("fffffff") else address(text)


def _pci_id(text: str) -> str | None:
    return f"{number:04x}" if 0 < (number := parse_code(text)) < 0xFFFF else None
