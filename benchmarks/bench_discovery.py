"""Reading a machine: carto.load against libhwloc, both in this process."""

import ctypes
import os
import tarfile

import carto
from benchmarks.measure import Figure, medians, ms
from tests.support.machines import gpu_server
from tests.support.shared import CORPUS

KEEP_IMPORTANT = 3  # the I/O filter that lstopo uses
MORE_WITH_PCI = ("openshift-worker2", "ghw-xeon-L5640", "hwloc-32em64t-2n8c+dax+nvme+mic+dimms")


def hwloc_environment(root):
    return {"HWLOC_FSROOT": str(root), "HWLOC_COMPONENTS": "linux,stop", "HWLOC_HIDE_ERRORS": "2"}


def hwloc_load(library, root):
    os.environ.update(hwloc_environment(root))
    topology = ctypes.c_void_p()
    library.hwloc_topology_init(ctypes.byref(topology))
    library.hwloc_topology_set_io_types_filter(topology, KEEP_IMPORTANT)
    assert library.hwloc_topology_load(topology) == 0
    library.hwloc_topology_destroy(topology)


def unpacked(path, scratch):
    with tarfile.open(path) as archive:
        archive.extractall(folder := scratch / path.name.partition(".tar")[0], filter="data")
    return folder


def machines(scratch):
    yield "synthetic server", gpu_server(scratch / "server").root
    for path in sorted((CORPUS / "sysfs").glob("*")):
        name = path.name.partition(".tar")[0]
        if name in MORE_WITH_PCI or len(carto.load(path).nodes("cpu")) >= 80:
            yield name, next(unpacked(path, scratch).glob("**/sys/devices")).parents[1]


def run(scratch):
    library = ctypes.CDLL("libhwloc.so.15")
    for name, root in machines(scratch):
        ours, theirs = medians(lambda r=root: carto.load(r), lambda r=root: hwloc_load(library, r))
        functions = len(list(root.glob("sys/bus/pci/devices/*")))
        what = f"load {name}, {len(carto.load(root).nodes('cpu'))} CPUs, {functions} PCI functions"
        yield Figure(
            what, ms(ours), f"libhwloc {ms(theirs)}", f"{theirs / ours:.1f}x as fast", "2x"
        )
