"""The GPUs that this process can use: those it may open, less those its variables hide."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from carto.errors import Infeasible, quoted
from carto.formats.ranks.variables import HIP_FILTERS
from carto.graph.model import Node, gpu_details
from carto.host.host import Host
from carto.host.pci_types import AMD, NVIDIA
from carto.host.plan.gpus import vendor
from carto.host.plan.model import Device
from carto.host.plan.selectors import device, selectors

_KFD_NODES = "sys/class/kfd/kfd/topology/nodes"


class VisibleGpus:
    """`root` holds `dev/` and `sys/`. If the graph is `saved`, they may know nothing of it."""

    def __init__(
        self, host: Host, environment: Mapping[str, str], *, saved: bool = False, root: str = "/"
    ) -> None:
        self._environment = environment
        self._root = Path(root)
        self._saved = saved
        gpus = host.nodes("gpu")
        self._nvidia = self._reachable_nvidia([gpu for gpu in gpus if vendor(gpu) == NVIDIA])
        self._amd, self._amd_in_order = self._reachable_amd([g for g in gpus if vendor(g) == AMD])
        self._others = [gpu for gpu in gpus if vendor(gpu) not in (NVIDIA, AMD)]

    def devices(self) -> dict[str, Device]:
        """Every GPU that may be opened. The runtimes' indexes count only these."""
        names = selectors(self._nvidia, in_runtime_order=True)
        names |= selectors(self._amd, in_runtime_order=self._amd_in_order)
        return {gpu.name: device(gpu, names) for gpu in (*self._nvidia, *self._amd, *self._others)}

    def names(self) -> list[str]:
        by_bus = self._environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        nvidia, _ = self._filter("CUDA_VISIBLE_DEVICES", self._nvidia, by_bus)
        amd, in_order = self._filter("ROCR_VISIBLE_DEVICES", self._amd, self._amd_in_order)
        if second := next((name for name in HIP_FILTERS if name in self._environment), None):
            amd, _ = self._filter(second, amd, in_order)
        return [gpu.name for gpu in (*nvidia, *amd, *self._others)]

    def _filter(
        self, variable: str, gpus: Sequence[Node], in_order: bool
    ) -> tuple[Sequence[Node], bool]:
        """What the variable leaves, and whether the runtime's order of that is known."""
        if variable not in self._environment or not gpus:
            return gpus, in_order
        value = self._environment[variable]
        chosen: dict[str, Node] = {}
        guessed = False
        for word in map(str.strip, value.split(",")):
            if word.upper().startswith(("GPU-", "MIG-")):
                found = [
                    g for g in gpus if (gpu_details(g).uuid or "").lower().startswith(word.lower())
                ]
                if len(found) != 1:
                    raise Infeasible(
                        f"{variable} names {quoted(word)}, which is not the UUID of one whole "
                        "GPU that carto sees; name the free GPUs with --gpus, or give "
                        "--gpus-per-rank 0"
                    )
            elif re.fullmatch(r"[0-9]{1,9}", word) and int(word) < len(gpus):
                found = [gpus[int(word)]]
                guessed |= not in_order or any(gpu_details(gpu).partitions for gpu in gpus)
            else:
                break  # the runtimes stop at the first entry that is no GPU, such as -1
            chosen[found[0].name] = found[0]
        if guessed and len(chosen) < len(gpus):
            fix = ", set CUDA_DEVICE_ORDER=PCI_BUS_ID" if vendor(gpus[0]) == NVIDIA else ""
            raise Infeasible(
                f"{variable}={quoted(value)} counts GPUs in the runtime's own order, which need "
                f"not be PCI order; put UUIDs in it{fix} or name the free GPUs with --gpus"
            )
        return list(chosen.values()), not guessed

    def _reachable_nvidia(self, gpus: list[Node]) -> list[Node]:
        if not gpus or not self._may_open("nvidiactl"):
            return gpus if self._saved else []
        # A container is told only the minor numbers of its own GPUs.
        if any(gpu_details(gpu).minor is not None for gpu in gpus):
            return [gpu for gpu in gpus if self._may_open(f"nvidia{gpu_details(gpu).minor}")]
        count = sum(self._may_open(path.name) for path in self._root.glob("dev/nvidia[0-9]*"))
        if 0 < count < len(gpus):
            raise Infeasible(
                f"this process may open {count} of the {len(gpus)} NVIDIA GPUs, and the driver "
                "does not tell which; give --gpus-per-rank 0 to leave them alone"
            )
        return gpus if count else []

    def _reachable_amd(self, gpus: list[Node]) -> tuple[list[Node], bool]:
        """Also whether they are in ROCm's order, which is that of the driver's topology."""
        if not gpus or not self._may_open("kfd"):
            return gpus if self._saved else [], False
        order = []
        for path in sorted(self._root.glob(f"{_KFD_NODES}/[0-9]*"), key=lambda p: int(p.name)):
            try:
                minor = re.search(rb"drm_render_minor ([0-9]+)", (path / "properties").read_bytes())
            except OSError:  # a device cgroup hides it
                continue
            if minor and self._may_open(f"dri/renderD{int(minor[1])}"):
                order.append(f"renderD{int(minor[1])}")
        reachable = {gpu_details(g).render_node: g for g in gpus if self._may_open(_render_path(g))}
        if set(order) != set(reachable):
            return list(reachable.values()), False
        return [reachable[name] for name in order], True

    def _may_open(self, name: str) -> bool:
        """access(2) consults the device cgroup too, and wakes no GPU."""
        return os.access(self._root / "dev" / name, os.R_OK | os.W_OK)


def _render_path(gpu: Node) -> str:
    return f"dri/{gpu_details(gpu).render_node}"
