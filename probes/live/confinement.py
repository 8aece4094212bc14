"""The CPUs and memory that this process's cgroup allows, whatever a launcher bound it to."""

import os
import re
import threading
from collections.abc import Set
from pathlib import Path, PurePosixPath

from carto.cpuset import parse_list
from carto.files import decode
from carto.host.host import Host
from carto.host.plan.model import SlotUnit

_MAX_CPUS = 8192
_CPU = "sys/devices/system/cpu"


class Confinement:
    """`root` holds `proc/` and `sys/`."""

    def __init__(self, root: str = "/") -> None:
        self._root = Path(root)

    def cpuset(self) -> frozenset[int] | None:
        """None if all CPUs are allowed. The kernel trims any wider affinity to the cpuset."""
        allowed: set[int] = set()

        def widen() -> None:
            os.sched_setaffinity(0, range(_MAX_CPUS))
            allowed.update(os.sched_getaffinity(0))

        # On a thread of its own, as other ranks may be reading this one's binding.
        thread = threading.Thread(target=widen)
        thread.start()
        thread.join()
        return None if allowed == self._ids(f"{_CPU}/online") else frozenset(allowed)

    def general_cpus(self) -> frozenset[int]:
        """The online CPUs, without those that `isolcpus` keeps for other work."""
        return self._ids(f"{_CPU}/online") - self._ids(f"{_CPU}/isolated")

    def memory(self) -> str | None:
        """None if all NUMA nodes are allowed."""
        allowed = self._status("self", "Mems_allowed_list")
        every = self._ids("sys/devices/system/node/has_memory")
        return allowed if allowed and not parse_list(allowed) >= every else None

    def task_cgroup(self, rank_variable: str) -> str | None:
        """This rank's cgroup, if it allows fewer CPUs than the one that all ranks share."""
        own = self._cgroup("self")
        if rank_variable.startswith("SLURM_"):  # its daemon lives beside the step, not above it
            shared = re.sub(r"/task_[0-9]+(/.*)?$", "", own)
        else:
            shared = os.path.commonpath([own, self._cgroup(str(self.launcher(rank_variable)))])
        return own if self._cpus_of(own) < self._cpus_of(shared) else None

    def slot_unit(self, host: Host, cpuset: Set[int] | None) -> SlotUnit:
        """What Open MPI will count here.

        Where each thread claims its own L1 cache, as in QEMU's guests, hwloc puts a core with one
        thread online at another depth than the rest. Open MPI then finds no cores.
        """
        cores = [parse_list(core.cpus or "") for core in host.nodes("core")]
        cores = [cpus for cpus in cores if cpuset is None or cpus & cpuset]
        widest = max(cores, key=len, default=frozenset())
        if len(widest) < 2 or all(len(cpus) > 1 for cpus in cores):
            return "core"
        sharing = self._ids(f"{_CPU}/cpu{min(widest)}/cache/index0/shared_cpu_list")
        return "thread" if len(sharing) == 1 else "core"

    def launcher(self, rank_variable: str) -> int:
        """The nearest ancestor that is not itself part of a rank; 0 if a container hides it."""
        pid = self._status("self", "PPid")
        while f"\0{rank_variable}=" in "\0" + self._read(f"proc/{pid}/environ"):
            pid = self._status(pid, "PPid")
        return int(pid or 0)

    def command_line(self, pid: int) -> list[str]:
        return self._read(f"proc/{pid}/cmdline").split("\0")

    def _cgroup(self, pid: str) -> str:
        """Its path under cgroup v1's cpuset controller, or else under v2."""
        text = self._read(f"proc/{pid}/cgroup")
        match = re.search(r"^\d+:(?:[^:]*,)?cpuset(?:,[^:]*)?:(/.*)$", text, re.MULTILINE)
        match = match or re.search(r"^0::(/.*)$", text, re.MULTILINE)
        return match[1] if match else "/"

    def _cpus_of(self, cgroup: str) -> frozenset[int]:
        for folder in (PurePosixPath(cgroup), *PurePosixPath(cgroup).parents):
            for file in (
                f"{folder}/cpuset.cpus.effective",
                f"cpuset{folder}/cpuset.effective_cpus",
            ):
                if cpus := self._ids(f"sys/fs/cgroup/{file}"):
                    return cpus
        return frozenset()

    def _status(self, pid: str, field: str) -> str:
        match = re.search(rf"^{field}:\s*(\S+)", self._read(f"proc/{pid}/status"), re.MULTILINE)
        return match[1] if match else ""

    def _ids(self, path: str) -> frozenset[int]:
        return parse_list(self._read(path).replace("(null)", ""))

    def _read(self, path: str) -> str:
        try:
            return decode((self._root / path).read_bytes())
        except OSError:
            return ""
