"""GPUs and the links between them. Each vendor's driver has a file of its own."""

from collections import Counter
from collections.abc import Container

from msgspec.structs import asdict

from carto.graph.details import GpuDetails
from carto.host.inventory import GpuLink
from carto.host.pci_types import AMD, NVIDIA, device_type
from carto.probes.amd import describe_amd
from carto.probes.nvidia import describe_nvidia
from carto.probes.pci import PciBus
from carto.probes.source.base import Source


def describe_gpus(source: Source, bus: PciBus) -> list[GpuLink] | None:
    """Fill in each GPU's details. Returns their links, or None if no driver shows any."""
    gpus = {
        address: GpuDetails(
            **asdict(function.details), render_node=_render_node(source, bus.folders[address])
        )
        for address, function in bus.functions.items()
        if device_type(function.details) == "gpu"
    }
    links: dict[str, list[GpuLink]] = {}  # of each GPU whose links are known
    for vendor, describe in ((NVIDIA, describe_nvidia), (AMD, describe_amd)):
        if own := {address: gpu for address, gpu in gpus.items() if gpu.vendor_id == vendor}:
            links |= describe(source, bus, own)
            gpus |= own
    for address, details in gpus.items():
        bus.functions[address].details = details
    if not links:
        return None
    _warn_of_unknown_links(source, gpus, links)
    return [link for found in links.values() for link in found]


def _warn_of_unknown_links(
    source: Source, gpus: dict[str, GpuDetails], known: Container[str]
) -> None:
    """A vendor's only GPU has no peer to link to, and virtual functions do not count."""
    vendors = {a: gpu.vendor_id for a, gpu in gpus.items() if gpu.physical_function not in gpus}
    counts = Counter(vendors.values())
    if unseen := [a for a, vendor in vendors.items() if a not in known and counts[vendor] > 1]:
        source.warn(
            "unknown-gpu-links",
            f"the driver does not show the NVLink or xGMI links of {', '.join(unseen[:16])}, so "
            "their distances and classes may be those over PCIe",
        )


def _render_node(source: Source, folder: str) -> str | None:
    minors = source.numbered(f"{folder}/drm", "renderD")
    return f"renderD{minors[0]}" if minors else None
