"""What the GPU drivers show of each card without a vendor's library."""

import re

from msgspec.structs import asdict

from carto.graph.details import GpuDetails
from carto.host.pci_types import AMD, NVIDIA, device_type
from carto.probes.pci import PciBus
from carto.probes.source.base import Source


def describe_gpus(source: Source, bus: PciBus) -> None:
    for address, function in bus.functions.items():
        if device_type(function.details) != "gpu":
            continue
        folder, uuid, minor, memory = bus.folders[address], None, None, None
        if function.details.vendor_id == NVIDIA:
            text = source.read(f"proc/driver/nvidia/gpus/{address}/information", may_stall=True)
            # The driver prints question marks for the UUID until the GPU is first used.
            uuid = _field(r"GPU UUID:\s*(GPU-[0-9a-f-]+)$", text)
            minor = _field(r"Device Minor:\s*([0-9]{1,5})$", text)
        elif function.details.vendor_id == AMD:
            unique_id = source.read(f"{folder}/unique_id", optional=True)
            uuid = f"GPU-{unique_id}" if unique_id and unique_id.strip("0") else None
            memory = source.number(f"{folder}/mem_info_vram_total") or None
        render = source.numbered(f"{folder}/drm", "renderD")
        function.details = GpuDetails(
            **asdict(function.details),
            uuid=uuid,
            minor=int(minor) if minor else None,
            render_node=f"renderD{render[0]}" if render else None,
            memory_bytes=memory,
        )


def _field(pattern: str, text: str | None) -> str | None:
    match = re.search(pattern, text or "", re.MULTILINE)
    return match[1] if match else None
