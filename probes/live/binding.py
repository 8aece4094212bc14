"""Binding this process to CPUs and memory. Both last through exec."""

import ctypes
import errno
import os
import platform
from collections.abc import Collection, Set

from carto.cpuset import format_list
from carto.errors import Infeasible

POLICIES = {"bind": (2,), "preferred": (5, 1), "none": ()}  # MPOL_BIND; _PREFERRED_MANY, _PREFERRED

# The C library has no wrapper for set_mempolicy, and libnuma is often not installed.
_SET_MEMPOLICY = {
    "x86_64": 238,
    "aarch64": 237,
    "riscv64": 237,
    "loongarch64": 237,
    "ppc64le": 261,
    "ppc64": 261,
    "s390x": 270,
}


def bind_cpus(cpus: Set[int]) -> None:
    try:
        os.sched_setaffinity(0, cpus)
        refused = cpus - os.sched_getaffinity(0)
    except OSError:
        refused = cpus
    if refused:
        raise Infeasible(f"CPUs {format_list(refused)} are offline or outside this job's cpuset")


def bind_memory(nodes: Collection[int], policy: str) -> str | None:
    """Returns why it could not be done. The kernel then still allocates near the CPUs."""
    number = _SET_MEMPOLICY.get(platform.machine())
    if not nodes or not POLICIES[policy]:
        return None
    if number is None:
        return f"carto does not know the system call on {platform.machine()}"
    mask = (ctypes.c_uint64 * (max(nodes) // 64 + 1))()
    for node in nodes:
        mask[node // 64] |= 1 << node % 64
    libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_long
    for mode in POLICIES[policy]:  # kernels before 5.15 prefer one node only
        # The kernel reads one bit less than it is told to.
        if libc.syscall(word(number), word(mode), mask, word(64 * len(mask) + 1)) == 0:
            return None
    cause = ctypes.get_errno()
    return None if cause == errno.ENOSYS else os.strerror(cause)  # a kernel without NUMA
