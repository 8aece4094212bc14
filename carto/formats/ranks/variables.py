"""The environment variables that hand a rank its GPUs and NICs."""

from collections.abc import Mapping, Sequence

from carto.cpuset import format_list
from carto.errors import Infeasible, quoted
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


def of_nics(names: Sequence[str], devices: Mapping[str, Device]) -> Variables:
    """Ports without a selector are left out. `=` stops NCCL from matching by prefix."""
    rdma: list[str] = []
    sockets: list[str] = []
    for device in (devices[name] for name in names):
        if name := device.selector:
            if "," in name or name.startswith("^"):
                raise Infeasible(f"NCCL and UCX cannot be given a port called {quoted(name)}")
            (rdma if device.type != "ethernet" and ":" in name else sockets).append(name)
    variables: Variables = {}
    if rdma:
        variables["NCCL_IB_HCA"] = "=" + ",".join(rdma)
    if sockets:
        variables["NCCL_SOCKET_IFNAME"] = "=" + ",".join(sockets)
    if variables:
        variables["UCX_NET_DEVICES"] = ",".join(rdma + sockets)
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
