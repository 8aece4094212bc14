"""What to call a GPU so that its runtime cannot take it for another."""

from collections.abc import Iterable, Sequence

from carto.graph.model import Node, gpu_details
from carto.host.pci_types import NVIDIA
from carto.host.plan.gpus import vendor
from carto.host.plan.model import Device
from carto.host.plan.ports import has_address, kernel_name


def selectors(gpus: Sequence[Node], *, in_runtime_order: bool) -> dict[str, str]:
    """UUIDs for one vendor's GPUs, else indexes if these are just what the runtime counts."""
    whole = [
        gpu for gpu in gpus if not gpu_details(gpu).partitions
    ]  # the runtimes count partitions
    uuids = {gpu.name: uuid for gpu in whole if (uuid := gpu_details(gpu).uuid)}
    if len(set(uuids.values())) == len(whole):
        return uuids
    countable = in_runtime_order and len(whole) == len(gpus)
    return {gpu.name: str(index) for index, gpu in enumerate(gpus) if countable}


def describe(
    nodes: Iterable[Node], free: Sequence[Node], gpus: Sequence[Node]
) -> dict[str, Device]:
    """`free` is the part of the host's `gpus` that the job may use."""
    names: dict[str, str] = {}
    for maker in set(map(vendor, free)):
        own = [gpu for gpu in free if vendor(gpu) == maker]
        # CUDA can count in PCI order, but skips GPUs that a cgroup hides or another driver has.
        countable = maker == NVIDIA and own == [
            gpu
            for gpu in gpus
            if vendor(gpu) == maker and gpu_details(gpu).driver in (None, "nvidia")
        ]
        names |= selectors(own, in_runtime_order=countable)
    return {node.name: device(node, names) for node in nodes}


def device(node: Node, gpu_selectors: dict[str, str]) -> Device:
    port_name = kernel_name(node) if has_address(node) else None
    selector = gpu_selectors.get(node.name) if node.type == "gpu" else port_name
    return Device(type=node.type, pci=node.pci, vendor_id=vendor(node), selector=selector)
