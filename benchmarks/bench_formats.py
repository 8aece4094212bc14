"""Reading hwloc XML: carto.load against libhwloc, both in this process. Then the exports."""

import ctypes
import os
import subprocess

import carto
from benchmarks.bench_discovery import KEEP_IMPORTANT
from benchmarks.measure import Figure, medians, ms
from carto.queries.export import graph
from tests.support.shared import CORPUS

# In formats 1 and 2, since libhwloc 2 does not read format 3.
REAL = ("flux-sierra", "flux-tuo.CPX", "mpibind-eas-tioga", "prrte-test-topo")
SYNTHETIC = {
    "384 CPUs": "pack:2 numa:4 l3:3 l2:8 l1:1 core:1 pu:2",
    "4,096 CPUs": "pack:32 numa:2 l3:4 l2:8 l1:1 core:1 pu:2",
}


def hwloc_load(library, path):
    topology = ctypes.c_void_p()
    library.hwloc_topology_init(ctypes.byref(topology))
    library.hwloc_topology_set_io_types_filter(topology, KEEP_IMPORTANT)
    assert library.hwloc_topology_set_xml(topology, bytes(path)) == 0
    assert library.hwloc_topology_load(topology) == 0
    library.hwloc_topology_destroy(topology)


def files(scratch):
    for name in REAL:
        path = CORPUS / "hwloc-xml" / f"{name}.xml"
        if path.exists():
            yield name, path
    for index, (name, shape) in enumerate(SYNTHETIC.items()):
        path = scratch / f"synthetic{index}.xml"
        subprocess.run(["lstopo-no-graphics", "--force", "-i", shape, path], check=True)
        yield f"synthetic, {name}", path


def run(scratch):
    for name in ("HWLOC_FSROOT", "HWLOC_COMPONENTS"):  # another benchmark sets them
        os.environ.pop(name, None)
    library = ctypes.CDLL("libhwloc.so.15")
    for name, path in files(scratch):
        ours, theirs = medians(
            lambda p=path: carto.load(p), lambda p=path: hwloc_load(library, p), repeats=7
        )
        ratio = f"{theirs / ours:.1f}x as fast"
        yield Figure(f"load hwloc XML, {name}", ms(ours), f"libhwloc {ms(theirs)}", ratio, "2x")

    whole, saved = carto.load(path).graph(), scratch / "graph.json"
    saved.write_bytes(graph.format("json").render(whole))
    (ours,) = medians(lambda: carto.load(saved), repeats=7)
    yield Figure(
        f"load carto's JSON, {name}",
        ms(ours),
        f"libhwloc, XML {ms(theirs)}",
        f"{theirs / ours:.1f}x as fast",
        "2x",
    )
    for format in ("json", "text", "dot", "graphml", "nccl"):
        (ours,) = medians(lambda f=format: graph.format(f).render(whole), repeats=5)
        yield Figure(f"export {format}, {name}", ms(ours))
