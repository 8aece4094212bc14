"""The environment variables that tell a rank its part of the plan, and hand it its GPUs.

None is NCCL's. It numbers NICs within each process's list and then merges the local ranks' views,
so lists that differ leave it with one NIC. Left alone, it gives each GPU the nearest.
"""

from collections.abc import Mapping, Sequence

from carto.cpuset import format_list
from carto.errors import Infeasible
from carto.host.pci_types import AMD, HABANA, INTEL, NVIDIA, TENSTORRENT
from carto.host.plan.model import Device, GpuIds, Rank

Variables = dict[str, str | None]  # None unsets one

TORCH_PORT = 29500  # where torchrun has its store by default

# HIP applies these on top of ROCR_VISIBLE_DEVICES, counting within what that leaves.
HIP_FILTERS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
_OF_ACCELERATORS = {HABANA: "HABANA_VISIBLE_MODULES", TENSTORRENT: "TT_VISIBLE_DEVICES"}


def of_rank(rank: Rank, devices: Mapping[str, Device]) -> Variables:
    return {
        "CARTO_RANK": str(rank.rank),
        "CARTO_CPUS": rank.cpus,
        "CARTO_MEMORY": format_list(rank.memory),
        "CARTO_GPUS": ",".join(rank.gpus),
        "CARTO_GPU_ADDRESSES": ",".join(devices[name].pci or "" for name in rank.gpus),
        "CARTO_NICS": ",".join(rank.nics),
    }


def of_gpus(names: Sequence[str], devices: Mapping[str, Device], ids: GpuIds) -> Variables:
    """Show the runtimes just these GPUs, in this order."""
    variables: Variables = {}
    if amd := _selectors(names, devices, AMD):
        variables |= dict.fromkeys([*HIP_FILTERS, "ROCR_VISIBLE_DEVICES"])
        # Ray refuses to start if ROCR's variable is set, and vLLM if the other two differ.
        variables |= dict.fromkeys(
            HIP_FILTERS[:2] if ids == "index" else ["ROCR_VISIBLE_DEVICES"], amd
        )
    if nvidia := _selectors(names, devices, NVIDIA):
        variables |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": nvidia}
    if intel := _selectors(names, devices, INTEL):
        # Without the other two, the same mask counts tiles on some cards, and in another order.
        variables["ZE_AFFINITY_MASK"] = intel
        variables |= {"ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1", "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}
    for vendor, variable in _OF_ACCELERATORS.items():
        own = [devices[name].selector for name in names if devices[name].vendor_id == vendor]
        if own and all(own):
            variables[variable] = ",".join(filter(None, own))
    return variables


def _selectors(names: Sequence[str], devices: Mapping[str, Device], vendor: str) -> str:
    found = []
    for name in names:
        device = devices[name]
        # NCCL's files leave out vendors.
        if device.type != "gpu" or (device.vendor_id or vendor) != vendor:
            continue
        if not (device.selector and device.vendor_id):
            raise Infeasible(
                f"{name} cannot be selected without the risk of getting another GPU: neither a "
                "UUID that may be used nor its runtime's number for it is known; plan on the "
                "machine itself, or with 0 GPUs per rank to leave the GPUs alone"
            )
        found.append(device.selector)
    return ",".join(found)
