"""The environment variables that tell a rank its part of the plan, and hand it its GPUs.

None is NCCL's. It numbers NICs within each process's list and then merges the local ranks' views,
so lists that differ leave it with one NIC. Left alone, it gives each GPU the nearest.
"""

from collections.abc import Mapping, Sequence

from carto.cpuset import format_list
from carto.errors import Infeasible
from carto.host.pci_types import AMD, NVIDIA
from carto.host.plan.model import Device, Rank

Variables = dict[str, str | None]  # None unsets one

# HIP applies these on top of ROCR_VISIBLE_DEVICES, counting within what that leaves.
HIP_FILTERS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")


def of_rank(rank: Rank) -> Variables:
    return {
        "CARTO_RANK": str(rank.rank),
        "CARTO_CPUS": rank.cpus,
        "CARTO_MEMORY": format_list(rank.memory),
        "CARTO_GPUS": ",".join(rank.gpus),
        "CARTO_NICS": ",".join(rank.nics),
    }


def of_gpus(names: Sequence[str], devices: Mapping[str, Device]) -> Variables:
    """Show CUDA and ROCm just these GPUs, in this order."""
    variables: Variables = {}
    if amd := _selectors(names, devices, AMD):
        variables |= dict.fromkeys(HIP_FILTERS)
        variables["ROCR_VISIBLE_DEVICES"] = amd
    if nvidia := _selectors(names, devices, NVIDIA):
        variables |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": nvidia}
    return variables


def _selectors(names: Sequence[str], devices: Mapping[str, Device], vendor: str) -> str:
    found = []
    for name in names:
        device = devices[name]
        # NCCL's files leave out vendors.
        if (device.vendor_id or vendor) != vendor:
            continue
        if not (device.selector and device.vendor_id):
            raise Infeasible(
                f"{name} cannot be selected without the risk of getting another GPU: it is "
                "partitioned, or neither its UUID nor its runtime's number for it is known; "
                "with 0 GPUs per rank carto leaves the GPUs alone"
            )
        found.append(device.selector)
    return ",".join(found)
