"""NVMe controllers and the namespaces that each reaches."""

from collections import defaultdict

from msgspec.structs import asdict

from carto.graph.details import DriveDetails
from carto.graph.names import nvme_names
from carto.host.pci_types import device_type
from carto.probes.pci import PciBus
from carto.probes.source.base import Source

_SUBSYSTEMS = "sys/devices/virtual/nvme-subsystem"


def describe_drives(source: Source, bus: PciBus) -> None:
    # With multipath, a namespace's number is its subsystem's, not its controller's.
    shared: dict[int, list[str]] = defaultdict(list)
    for subsystem in source.names(_SUBSYSTEMS):
        for controller in source.numbered(f"{_SUBSYSTEMS}/{subsystem}", "nvme"):
            shared[controller] += source.names(f"{_SUBSYSTEMS}/{subsystem}")

    for address, function in bus.functions.items():
        if device_type(function.details) != "nvme":
            continue
        folder, fields = bus.folders[address], asdict(function.details)
        entries = source.names(f"{folder}/block")  # kernels before 4.0
        for parent in (f"{folder}/nvme", f"{folder}/misc"):
            for controller in source.numbered(parent, "nvme")[:1]:
                function.name = f"nvme{controller}"
                entries += source.names(f"{parent}/{function.name}") + shared[controller]
                fields["model"] = source.read(f"{parent}/{function.name}/model") or fields["model"]
        namespaces = {namespace for _, namespace in filter(None, map(nvme_names, entries))}
        function.details = DriveDetails(**fields, namespaces=tuple(sorted(namespaces)))
