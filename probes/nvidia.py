"""NVIDIA GPUs, from /proc/driver/nvidia and from what NVML reported."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct, json
from msgspec.structs import replace

from carto.graph.details import GpuDetails
from carto.host.inventory import NVSWITCH, GpuLink
from carto.host.warning import HostWarning
from carto.probes.pci import PciBus
from carto.probes.source.base import LIBRARIES, Source

NVML = f"{LIBRARIES}/nvml"  # a file for each GPU, by PCI address

_DRIVER = "proc/driver/nvidia/gpus"
_LANE_GROUP_MB_S = 25_000
# By nvmlNvlinkVersion_t. 5 and 7 are left out, because drivers disagree on what they mean.
_GBPS_OF_VERSION = {1: 160.0, 2: 200.0, 3: 200.0, 4: 200.0, 6: 200.0}

Count = Annotated[int, Meta(ge=0, le=1 << 62)]
Remote = Literal["gpu", "switch", "cpu"]


class NvLink(Struct, omit_defaults=True):
    """An active link."""

    remote: Remote | None = None
    address: str | None = None
    version: Count | None = None
    mb_s: Count | None = None


class NvmlGpu(Struct, omit_defaults=True):
    model: str | None = None
    uuid: str | None = None
    minor: Count | None = None
    memory_bytes: Count | None = None
    partitions: tuple[str, ...] = ()
    links: list[NvLink] | None = None  # None if NVML failed to list them


def describe_nvidia(
    source: Source, bus: PciBus, gpus: dict[str, GpuDetails]
) -> dict[str, list[GpuLink]]:
    """Complete `gpus`, and return the links of those whose links are known."""
    reported, links = source.names(NVML), {}
    for address, gpu in gpus.items():
        facts = source.parse(f"{NVML}/{address}", _decode) if address in reported else None
        facts = facts or NvmlGpu()
        if facts.uuid is None or facts.minor is None:
            _complete_from_proc(source, address, facts)
        gpus[address] = replace(
            gpu,
            model=gpu.model or facts.model,
            uuid=facts.uuid,
            minor=facts.minor,
            memory_bytes=facts.memory_bytes or None,
            partitions=facts.partitions,
        )
        if facts.links is not None:
            ends = [(_far_end(link), link) for link in facts.links if link.remote != "cpu"]
            if all(end for end, _ in ends):
                links[address] = [GpuLink(address, e, "nvlink", _gbps(n)) for e, n in ends if e]
    return links


def _complete_from_proc(source: Source, address: str, facts: NvmlGpu) -> None:
    text = source.read(f"{_DRIVER}/{address}/information", may_stall=True)
    # The driver prints question marks for the UUID until the GPU is first used.
    facts.uuid = facts.uuid or _field(r"GPU UUID:\s*(GPU-[0-9a-f-]+)$", text)
    if minor := _field(r"Device Minor:\s*([0-9]{1,5})$", text):
        facts.minor = int(minor)


def unanswered(warnings: Iterable[HostWarning]) -> HostWarning | None:
    """The warning of a scan in which the driver did not answer. Another scan may know more."""
    timeouts = (warning for warning in warnings if warning.timed_out)
    return next((w for w in timeouts if (w.path or "").startswith((NVML, _DRIVER))), None)


_decode = json.Decoder(NvmlGpu).decode


def _far_end(link: NvLink) -> str | None:
    return NVSWITCH if link.remote == "switch" else link.address


def _gbps(link: NvLink) -> float | None:
    """The data rate in one direction.

    NVML gives the signalling rate, such as 25,781 or 26,562 MB/s for a link of 25 GB/s.
    """
    if not link.mb_s:
        return _GBPS_OF_VERSION.get(link.version or 0)
    return (link.mb_s // _LANE_GROUP_MB_S * _LANE_GROUP_MB_S or link.mb_s) * 8 / 1000


def _field(pattern: str, text: str | None) -> str | None:
    match = re.search(pattern, text or "", re.MULTILINE)
    return match[1] if match else None
