"""Where a process may run, where its memory is, and which GPUs it uses."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from carto.cpuset import format_list
from carto.errors import Infeasible, NotFound
from carto.graph.model import Node, gpu_details
from carto.host.host import Host

if TYPE_CHECKING:
    import psutil


def affinity(pid: int) -> str:
    with _process(pid, "affinity") as process:
        return format_list(process.cpu_affinity())


def memory_by_node(pid: int) -> Counter[int]:
    """The bytes of its own data. Libraries lie wherever their first user read them."""
    sizes: Counter[int] = Counter()
    with _process(pid, "memory"), suppress(FileNotFoundError):  # a kernel without NUMA
        with open(f"/proc/{pid}/numa_maps", "rb") as file:
            lines = file.readlines()
        for line in lines:
            if b" anon=" in line and (page := re.search(rb"kernelpagesize_kB=([0-9]+)", line)):
                for node, pages in re.findall(rb" N([0-9]+)=([0-9]+)", line):
                    sizes[int(node)] += int(pages) * int(page[1]) << 10
    return sizes


def gpus_of(pid: int, host: Host) -> list[Node]:
    """Its local rank's GPU, or else all that it has open, or else all that its variables name."""
    from carto.probes.live.launcher import TORCH_RANK
    from carto.probes.live.visible_gpus import VisibleGpus, with_cuda_order

    with _process(pid, "environment") as process:
        environment, opened = process.environ(), set(_open_devices(pid))
    try:
        visible = VisibleGpus(host, with_cuda_order(host, environment), saved=True)
        names = visible.names()
    except Infeasible:  # its variables name a GPU that is not here
        return [gpu for gpu in host.nodes("gpu") if not opened.isdisjoint(_device_files(gpu))]
    named = any(re.fullmatch(r"\w+_VISIBLE_\w+|ZE_AFFINITY_MASK", name) for name in environment)
    rank = environment.get(TORCH_RANK, "")
    if len(names) > 1 and rank in map(str, range(len(names))):
        return [host.find_node(visible.in_runtime_order()[int(rank)])]
    gpus = list({gpu.name: gpu for gpu in map(host.find_node, names)}.values())
    in_use = [gpu for gpu in gpus if not opened.isdisjoint(_device_files(gpu))]
    return in_use or (gpus if named else [])


def _open_devices(pid: int) -> Iterator[str]:
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            yield os.path.basename(os.readlink(f"/proc/{pid}/fd/{descriptor}"))


def _device_files(gpu: Node) -> list[str | None]:
    details = gpu_details(gpu)
    return [f"nvidia{details.minor}", details.render_node, *details.partitions]


@contextmanager
def _process(pid: int, what: str) -> "Iterator[psutil.Process]":
    import psutil

    try:
        yield psutil.Process(pid)
    except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        raise NotFound(f"no process {pid} is visible in carto's PID namespace") from None
    except (psutil.AccessDenied, PermissionError):
        raise Infeasible(f"carto may not read the {what} of process {pid}") from None
