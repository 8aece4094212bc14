"""Bridges, PCI devices, and the operating system's names for what they carry."""

import re
from collections import defaultdict
from functools import cache

from msgspec.structs import asdict, replace

from carto.formats.host.hwloc.memory import Memory
from carto.formats.host.hwloc.objects import infos
from carto.formats.host.hwloc.ports import ports_of
from carto.formats.host.xml_tree import Element
from carto.formats.values import address, amount, label, rate
from carto.graph.details import DriveDetails, GpuDetails, PciDetails, PcieLink
from carto.graph.names import nvme_names
from carto.host.inventory import PciFunction, Port
from carto.host.pci_types import BRIDGE_CLASS, NVIDIA, NVSWITCH_CLASS, device_type
from carto.host.warning import HostWarning

_PCI_TYPE = re.compile(r"([0-9a-f]{4})[0-9a-f]* \[([0-9a-f]{4}):([0-9a-f]{4})\](?: \[(.{9})\])?")
_HOST_BRIDGE = re.compile(r"([0-9a-f]{4,8}):\[([0-9a-f]{2})-")
_COMPUTE_DEVICE = re.compile(r"(nvml|cuda|rsmi)[0-9]+")
_NETDEV, _RDMA = 2, 3  # values of osdev_type
_NETDEV_BIT, _RDMA_BIT = 16, 32  # bits of osdev_type, in format 3
_IDLE_LINKS = [PcieLink(bandwidth_gbps=2.0 * lanes) for lanes in (4, 8, 16)]  # at 2.5 GT/s


class DeviceReader:
    def __init__(self, memory: Memory, warnings: list[HostWarning], *, typed_by_bits: bool) -> None:
        self._locality = cache(memory.locality)  # many devices share a parent
        self._warnings = warnings
        self._typed_by_bits = typed_by_bits
        self.functions: dict[str, PciFunction] = {}
        self.ports: list[Port] = []
        self.address_of: dict[str, str] = {}  # by gp_index, and by the name of an OS device
        self.xgmi_peers: dict[str, list[str]] = defaultdict(list)

    def add(self, parent: Element, device: Element) -> None:
        numa, cpus = self._locality(parent)
        if device.attributes["type"] == "OSDev":
            self.ports += [replace(port, numa=numa) for port in self._ports([device], None)]
        else:
            self._walk(device, PciFunction(address="", root="", numa=numa, cpus=cpus))

    def _walk(self, element: Element, above: PciFunction) -> None:
        children = element.each("object")
        if "pci_busid" in element.attributes:
            if not self._may_take_address(element):
                return
            above = self._function(element, above)
            os_devices = [child for child in children if child.attributes.get("type") == "OSDev"]
            self._describe(above, os_devices)
        elif match := _HOST_BRIDGE.match(element.attributes.get("bridge_pci", "").lower()):
            above = replace(above, root=f"pci{match[1]}:{match[2]}")
        else:
            raise element.error("has no pci_busid")
        for child in children:
            if child.attributes.get("type") in ("Bridge", "PCIDev"):
                self._walk(child, above)

    def _may_take_address(self, element: Element) -> bool:
        """An address can repeat, as where an old hwloc cut a PCI domain short.

        The first function keeps it, unless that is neither a bridge nor a device that carto shows.
        """
        earlier = self.functions.get(element.required("pci_busid", address))
        if earlier is None or not (
            device_type(earlier.details) or earlier.details.pci_class == BRIDGE_CLASS
        ):
            return True
        self._warnings.append(
            HostWarning(
                "unreadable",
                f"line {element.line} repeats the address {earlier.address}, and is left "
                "out with all that is below it",
            )
        )
        return False

    def _function(self, element: Element, above: PciFunction) -> PciFunction:
        bus_id = element.required("pci_busid", address)
        pci_class, vendor, device, subsystem = element.required("pci_type", _pci_type)
        if element.attributes.get("subtype") == "NVSwitch":  # NVML can find one that PCI misses
            pci_class, vendor = NVSWITCH_CLASS, NVIDIA
        gigabytes = element.optional("pci_link_speed", rate)
        details = PciDetails(
            pci_class=pci_class,
            vendor_id=vendor,
            device_id=device,
            model=infos(element).get("PCIDevice") or None,
            link=PcieLink(bandwidth_gbps=round(gigabytes * 8, 2)) if gigabytes else None,
        )
        root, parent = above.root or f"pci{bus_id[:-5]}", above.address or None
        function = PciFunction(
            address=bus_id,
            root=root,
            parent=parent,
            numa=above.numa,
            cpus=above.cpus,
            details=details,
            subsystem=subsystem,
        )
        self.functions[bus_id] = function
        if index := element.attributes.get("gp_index"):
            self.address_of[index] = bus_id
        return function

    def _describe(self, function: PciFunction, os_devices: list[Element]) -> None:
        names = [label(device.attributes.get("name", "")) for device in os_devices]
        indexes = [device.attributes.get("gp_index", "") for device in os_devices]
        self.address_of.update(dict.fromkeys(filter(None, names + indexes), function.address))
        type = device_type(function.details)
        if type == "gpu" or any(map(_COMPUTE_DEVICE.fullmatch, names)):
            self._describe_gpu(function, os_devices, names)
        elif type == "nvme":
            _describe_drive(function, os_devices, names)
        elif os_devices:
            self.ports += self._ports(os_devices, function)

    def _describe_gpu(self, gpu: PciFunction, os_devices: list[Element], names: list[str]) -> None:
        described = [infos(device) for device in os_devices]
        facts = {key: value for each in reversed(described) for key, value in each.items()}
        rsmi_names = tuple(name for name in names if name.startswith("rsmi"))
        partitions = rsmi_names if len(rsmi_names) > 1 else ()
        gpu.aliases = tuple(filter(_COMPUTE_DEVICE.fullmatch, names))
        gpu.details = GpuDetails(
            **asdict(replace(gpu.details, model=facts.get("GPUModel") or gpu.details.model)),
            uuid=_gpu_uuid(facts),
            render_node=next((name for name in names if name.startswith("renderD")), None),
            memory_bytes=None if partitions else _gpu_memory_bytes(facts),
            partitions=partitions,
        )
        if peers := facts.get("XGMIPeers"):
            self.xgmi_peers[gpu.address] = peers.split()
        self._drop_idle_link(gpu)

    def _drop_idle_link(self, gpu: PciFunction) -> None:
        """An idle GPU slows its link, and the file does not say what the link can do."""
        if (link := gpu.details.link) in _IDLE_LINKS:
            for end in (gpu, self.functions.get(gpu.parent or "")):
                if end and end.details.link == link:
                    end.details = replace(end.details, link=None)

    def _ports(self, os_devices: list[Element], function: PciFunction | None) -> list[Port]:
        netdevs, rdma_devices = [], []
        for device in os_devices:
            type = device.optional("osdev_type", amount) or 0
            if type & _RDMA_BIT if self._typed_by_bits else type == _RDMA:
                rdma_devices.append(device)
            elif type & _NETDEV_BIT if self._typed_by_bits else type == _NETDEV:
                netdevs.append(device)
        return ports_of(netdevs, rdma_devices, function)


def _gpu_uuid(facts: dict[str, str]) -> str | None:
    amd_id = facts.get("AMDUUID", "")
    return facts.get("NVIDIAUUID") or (f"GPU-{amd_id}" if amd_id.strip("0") else None)


def _gpu_memory_bytes(facts: dict[str, str]) -> int | None:
    size = facts.get("CUDAGlobalMemorySize") or facts.get("RSMIVRAMSize", "")
    kibibytes = size.removesuffix("KiB")[:15]
    return int(kibibytes) << 10 if kibibytes.isdecimal() else None


def _describe_drive(drive: PciFunction, os_devices: list[Element], names: list[str]) -> None:
    if found := list(filter(None, map(nvme_names, names))):
        drive.name = found[0][0]
        model = infos(os_devices[0]).get("Model") or drive.details.model
        namespaces = tuple(sorted({namespace for _, namespace in found}))
        fields = asdict(replace(drive.details, model=model))
        drive.details = DriveDetails(**fields, namespaces=namespaces)


def _pci_type(text: str) -> tuple[str, ...]:
    if not (match := _PCI_TYPE.match(text.lower())):
        raise ValueError
    return match.groups()
