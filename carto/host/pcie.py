"""PCIe links: their arithmetic, and which of them are made up."""

import re
from collections.abc import Sequence

from carto.graph.details import PciDetails, PcieLink
from carto.host.pci_types import AMD, BRIDGE_CLASS, INTEL, model_of

_SPEED = re.compile(r"\s*([0-9]{1,3}(?:\.[0-9]+)?)\s*GT/s", re.IGNORECASE)
_MAX_LANES = 32
# A hypervisor makes up these links: QEMU, virtio, VMware, and the bridges that QEMU imitates.
_EMULATED = ("1b36:", "1af4:", "15ad:", "104c:8232", "104c:8233", "8086:3420")


def parse_speed(text: str | None) -> float | None:
    """GT/s from any of the kernel's spellings; None for `Unknown`."""
    match = _SPEED.match(text or "")
    return float(match[1]) or None if match else None


def known_width(lanes: int | None) -> int | None:
    """Devices without a link of their own report 0, 63 or 255 lanes."""
    return lanes if lanes and 0 < lanes <= _MAX_LANES else None


def bandwidth_gbps(speed_gts: float | None, width: int | None) -> float | None:
    """One way, after line encoding.

    >>> bandwidth_gbps(16, 16)
    252.06
    """
    if not speed_gts or not width:
        return None
    encoding = 8 / 10 if speed_gts < 8 else 128 / 130 if speed_gts < 64 else 242 / 256
    return round(speed_gts * width * encoding, 2)


def at_most(link: PcieLink) -> tuple[float | None, int | None]:
    """The speed and width that it supports or, where those are unknown, that it runs at."""
    return link.max_speed_gts or link.speed_gts, link.max_width or link.width


def is_emulated(details: PciDetails) -> bool:
    return (model_of(details) or "").startswith(_EMULATED)


def has_own_switch(chain: Sequence[PciDetails]) -> bool:
    """Given a GPU and the bridges above it, whether the first two are a switch on its card.

    The link between the GPU and that switch is no real one. Intel's claims 2.5 GT/s x1.
    """
    vendor = chain[0].vendor_id
    if vendor not in (AMD, INTEL) or len(chain) < 3 or chain[2].pci_class != BRIDGE_CLASS:
        return False
    # MI300 gives its upstream port the vendor id of AMD's processors.
    return vendor == chain[2].vendor_id or (vendor, chain[1].vendor_id) == (AMD, AMD)
