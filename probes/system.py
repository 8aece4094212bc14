"""The versions of the kernel, the BIOS and the drivers, and whether this is a guest."""

import re

from carto.host.pci_types import AMD, NVIDIA, device_type
from carto.host.system import PeerMemory, System
from carto.probes.pci import PciBus
from carto.probes.source.base import Source

KERNEL = "proc/sys/kernel/osrelease"

_DMI = "sys/class/dmi/id"
_HYPERVISORS = re.compile(
    r"KVM|QEMU|OpenStack|KubeVirt|VMware|VirtualBox|Xen|Bochs|Parallels|BHYVE|Virtual Machine"
    r"|Google Compute Engine|Amazon EC2(?!.*\.metal)|Alibaba Cloud ECS"
)
# It begins with the word, and not with \b, which makes the search many times as fast.
_HYPERVISOR_FLAG = re.compile(r"hypervisor\b(?<!\whypervisor)")
_PEER_MEMORY: dict[str, PeerMemory] = {
    "sys/module/nvidia_peermem": "nvidia_peermem",
    "sys/kernel/mm/memory_peers/nv_mem": "nv_mem",
    "sys/kernel/mm/memory_peers/nv_mem_nc": "nv_mem",
    "sys/kernel/mm/memory_peers/amdkfd": "amdkfd",
}
_DMA_BUF_KERNEL = 5, 12


def describe_system(source: Source, bus: PciBus) -> System:
    def read(path: str) -> str | None:
        return source.read(path, optional=True) or None

    devices = [
        f.details for f in bus.functions.values() if device_type(f.details) not in (None, "nvme")
    ]
    modules = sorted({device.driver for device in devices if device.driver})
    vendors = {device.vendor_id for device in devices if device_type(device) == "gpu"}
    kernel, maker = read(KERNEL), source.read(f"{_DMI}/sys_vendor") or None
    guest = _HYPERVISORS.search(f"{maker} {read(f'{_DMI}/product_name')}") if maker else None
    if not guest and (vendors or not maker):
        told = f"{read('sys/hypervisor/type')} {read('proc/cpuinfo')}"
        guest = re.match("xen", told) or _HYPERVISOR_FLAG.search(told)
    return System(
        kernel=kernel,
        bios=read(f"{_DMI}/bios_version"),
        drivers={name: v for name in modules if (v := read(f"sys/module/{name}/version"))},
        peer_memory=_peer_memory(source, kernel, NVIDIA in vendors)
        if vendors & {NVIDIA, AMD}
        else None,
        guest=True if guest else False if maker else None,
    )


def _peer_memory(source: Source, kernel: str | None, nvidia: bool) -> PeerMemory | None:
    """AMD's driver may have it without showing that, so only NVIDIA's can be known to lack it."""
    for folder, name in _PEER_MEMORY.items():
        if source.read(f"{folder}/version", optional=True):
            return name
    taint = source.read("sys/module/nvidia/taint", optional=True) if nvidia else None
    version = re.match(r"([0-9]{1,3})\.([0-9]{1,3})", kernel or "")
    if taint is None or not (version or "P" in taint):
        return None
    # Only the open driver, which does not taint the kernel as proprietary, exports dma-buf.
    recent = version and tuple(map(int, version.groups())) >= _DMA_BUF_KERNEL
    return "dma-buf" if recent and "P" not in taint else "none"
