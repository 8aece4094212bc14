"""Reading the live /sys: carto.discover against libhwloc, and `carto show` against lstopo.

tests/rigs/guest-speed.sh runs this on a kernel with NUMA nodes, PCIe switches and RDMA.
"""

import ctypes
import os

import carto
from benchmarks.bench_discovery import hwloc_environment, hwloc_load
from benchmarks.measure import CARTO, Figure, command, medians, ms
from tests.support.machines import gpu_server


def run(scratch):
    library, host = ctypes.CDLL("libhwloc.so.15"), carto.discover()
    functions = len(os.listdir("/sys/bus/pci/devices"))
    what = f"discover {len(host.nodes('cpu'))} CPUs and {functions} PCI functions"
    ours, theirs = medians(carto.discover, lambda: hwloc_load(library, "/"))
    yield Figure(what, ms(ours), f"libhwloc {ms(theirs)}", f"{theirs / ours:.1f}x as fast", "2x")
    root = gpu_server(scratch / "server").root
    guarded, plain = medians(lambda: carto.discover(root), lambda: carto.load(root))
    what = "the synthetic server as if live, with the guard against stalls"
    yield Figure(what, ms(guarded), f"`load` {ms(plain)}", f"{guarded / plain:.2f}x as long")
    cached = {"PYTHONPYCACHEPREFIX": str(scratch), "PYTHONDONTWRITEBYTECODE": ""}
    ours, theirs = medians(
        command(CARTO, "show", env=os.environ | cached),
        command("lstopo-no-graphics", env=os.environ | hwloc_environment("/")),
        repeats=3,
    )
    yield Figure("`carto show`", ms(ours), f"lstopo {ms(theirs)}", f"{ours / theirs:.0f}x as long")
