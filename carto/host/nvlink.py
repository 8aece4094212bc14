"""The speed of one NVLink or xGMI link, for sources that give only a count or only a total."""

from carto.graph.details import GpuDetails
from carto.host.pci_types import NVIDIA

# One way, in Gb/s.
_LINK_GBPS = {
    "sm_60": 160.0,
    "sm_70": 200.0,
    "sm_75": 200.0,
    "sm_80": 200.0,
    "sm_86": 112.5,
    "sm_90": 200.0,
    "sm_100": 400.0,
    "sm_103": 400.0,
    "gfx90a": 400.0,
}
# How the PCI device ids of the data-centre chips begin.
_ARCHITECTURES = {"15": "sm_60", "1d": "sm_70", "20": "sm_80", "23": "sm_90", "29": "sm_100"}


def link_gbps(gpu: GpuDetails) -> float | None:
    by_chip = _ARCHITECTURES.get((gpu.device_id or "")[:2]) if gpu.vendor_id == NVIDIA else None
    return _LINK_GBPS.get(gpu.architecture or by_chip or "")
