"""PCIe link arithmetic."""

import re

_SPEED = re.compile(r"\s*([0-9]{1,3}(?:\.[0-9]+)?)\s*GT/s", re.IGNORECASE)
_MAX_LANES = 32

SPEEDS = (2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0)  # in GT/s, by generation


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
