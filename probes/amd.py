"""AMD GPUs, from amdgpu's attributes and the kfd topology."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator

from msgspec.structs import replace

from carto.graph.details import GpuDetails
from carto.host.inventory import GpuLink
from carto.probes.pci import PciBus
from carto.probes.source.base import Source

KFD = "sys/class/kfd/kfd/topology/nodes"

_PROPERTY = re.compile(r"^(\w+) ([0-9]{1,20})\s*$", re.MULTILINE)
_XGMI = 11  # CRAT_IOLINK_TYPE_XGMI
# kfd also lists peers that are several hops away. A link's weight is 15 for each hop, and 13 more
# for each end that is a partition.
_ONE_HOP, _ONE_HOP_BETWEEN_PARTITIONS = 15, 41


def describe_amd(
    source: Source, bus: PciBus, gpus: dict[str, GpuDetails]
) -> dict[str, list[GpuLink]]:
    """Complete `gpus`, and return the links of those whose links are known."""
    owners: dict[int, str] = {}  # each kfd node's GPU; a partitioned GPU has several nodes
    renders: dict[str, list[str]] = defaultdict(list)
    for node in source.numbered(KFD, ""):
        properties = _properties(source, f"{KFD}/{node}")
        if address := _address(properties, gpus):
            owners[node] = address
            if minor := properties.get("drm_render_minor"):
                renders[address].append(f"renderD{minor}")
    for address, gpu in gpus.items():
        gpus[address] = _completed(source, bus.folders[address], gpu, renders[address])
    return _links(source, owners)


def _completed(source: Source, folder: str, gpu: GpuDetails, renders: list[str]) -> GpuDetails:
    """`renders` has a render node for each partition."""
    unique_id = source.read(f"{folder}/unique_id", optional=True)
    return replace(
        gpu,
        uuid=f"GPU-{unique_id}" if unique_id and unique_id.strip("0") else None,
        memory_bytes=source.number(f"{folder}/mem_info_vram_total") or None,
        render_node=gpu.render_node or next(iter(renders), None),
        partitions=tuple(renders) if len(renders) > 1 else (),
    )


def _links(source: Source, owners: dict[int, str]) -> dict[str, list[GpuLink]]:
    # Every partition repeats its GPU's links, so take the fastest and not the sum.
    peers: dict[str, dict[str, tuple[int, int]]] = {address: {} for address in owners.values()}
    for node, address in owners.items():
        for target, rates in _direct_links(source, node):
            if (peer := owners.get(target, address)) != address:
                peers[address][peer] = max(rates, peers[address].get(peer, (0, 0)))
    return {
        address: [_xgmi(address, peer, *rates) for peer, rates in found.items()]
        for address, found in peers.items()
    }


def _xgmi(source: str, target: str, all_mb_s: int, each_mb_s: int) -> GpuLink:
    """kfd gives the rate of all of a pair's links, and of one. RCCL counts them this way too."""
    count = all_mb_s // each_mb_s if each_mb_s else None
    return GpuLink(source, target, "xgmi", all_mb_s * 8 / 1000 or None, count or None)


def _properties(source: Source, folder: str) -> dict[str, int]:
    """Empty for a GPU that this process's device cgroup forbids."""
    text = source.read(f"{folder}/properties", optional=True)
    return {name: int(value) for name, value in _PROPERTY.findall(text or "")}


def _address(properties: dict[str, int], gpus: Container[str]) -> str | None:
    location = properties.get("location_id")
    if location is None or properties.get("simd_count") == 0:  # unreadable, or a CPU's node
        return None
    slot = f"{properties.get('domain', 0):04x}:{location >> 8 & 255:02x}:{location >> 3 & 31:02x}"
    # The kernel puts a partition's number where the PCI function would be.
    return next((a for a in (f"{slot}.{location & 7}", f"{slot}.0") if a in gpus), None)


def _direct_links(source: Source, node: int) -> Iterator[tuple[int, tuple[int, int]]]:
    """The node at the far end, and the highest and lowest MB/s, or 0."""
    for folder in (f"{KFD}/{node}/io_links", f"{KFD}/{node}/p2p_links"):
        for number in source.numbered(folder, ""):
            link = _properties(source, f"{folder}/{number}")
            weight = link.get("weight", _ONE_HOP)
            direct = weight <= _ONE_HOP or weight == _ONE_HOP_BETWEEN_PARTITIONS
            if link.get("type") == _XGMI and direct and "node_to" in link:
                yield link["node_to"], (link.get("max_bandwidth", 0), link.get("min_bandwidth", 0))
