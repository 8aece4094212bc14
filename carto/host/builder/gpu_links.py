"""NVLink, NVSwitch and xGMI."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from carto.graph.details import GpuDetails, NvSwitchDetails
from carto.graph.model import Link, Node
from carto.host import weights
from carto.host.builder.draft import Draft
from carto.host.builder.pci_tree import PciTree
from carto.host.inventory import NVSWITCH, GpuLink
from carto.host.pci_types import device_type
from carto.host.warning import HostWarning

_FABRIC = "nvswitch0"


def add_gpu_links(
    draft: Draft, links: Sequence[GpuLink] | None, cards: Mapping[str, Node], tree: PciTree
) -> None:
    gpus = {address: node.name for address, node in cards.items() if node.type == "gpu"}
    chips = tuple(a for a, f in tree.functions.items() if device_type(f.details) == "nvswitch")
    ends = gpus | dict.fromkeys([NVSWITCH, *chips], _FABRIC)

    parallel: dict[tuple[str, str], list[GpuLink]] = defaultdict(list)
    for link in links or ():
        if link.source in gpus and link.target in ends and link.source != link.target:
            parallel[gpus[link.source], ends[link.target]].append(link)
    if chips or any(target == _FABRIC for _, target in parallel):
        details = NvSwitchDetails(chips=chips)
        draft.add(Node(_FABRIC, "nvswitch", chips, transit=True, details=details))
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for (source, target), group in parallel.items():
        counts[source][target] = sum(link.count or 0 for link in group)
        counts[target].setdefault(source, counts[source][target])
        speeds = [link.bandwidth_gbps for link in group if link.bandwidth_gbps]
        bandwidth = round(sum(speeds), 2) if len(speeds) == len(group) else None
        if target == _FABRIC:
            draft.join(source, target, weights.NVSWITCH, group[0].kind, bandwidth)
        else:
            draft.links.append(Link(source, target, weights.GPU_PEER, group[0].kind, bandwidth))
            if (target, source) not in parallel:  # a source may list each link at one end only
                draft.links.append(Link(target, source, weights.GPU_PEER, group[0].kind, bandwidth))

    counted = links is not None and all(link.count for g in parallel.values() for link in g)
    for node in map(draft.nodes.__getitem__, gpus.values() if counted else ()):
        if isinstance(node.details, GpuDetails):
            draft.add(replace(node, details=replace(node.details, link_counts=counts[node.name])))
    if links is None and len(gpus) > 1:
        draft.warnings.append(
            HostWarning(
                "unknown-gpu-links",
                f"the NVLink or xGMI links between the {len(gpus)} GPUs are "
                "unknown, so their distances and classes are those over PCIe",
            )
        )
