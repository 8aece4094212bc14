"""Planning ranks, against hwloc-distrib, which hands out only CPUs."""

import carto
from benchmarks.bench_discovery import hwloc_environment
from benchmarks.measure import CARTO, Figure, command, medians, ms
from tests.support.machines import Machine, gpu_server


def many_nodes(root):
    """384 cores in 34 NUMA nodes: 32 with CPUs, and a NIC on every fourth; 2 of memory alone."""
    machine = Machine(root, sockets=2, nodes=16, cores=12, l3_cores=6)
    for node in range(34):
        row = [10 if n == node else 12 if n // 16 == node // 16 else 32 for n in range(34)]
        machine.memory(node, machine.node_cpus.get(node, ()), distances=row)
    for index in range(8):
        card = machine.pci(f"{index + 1:x}0:01.0/{index + 1:x}1:00.0", "infiniband", 4 * index)
        machine.rdma(f"mlx5_{index}", card)
    return machine


def run(scratch):
    jobs = (
        ("34 NUMA nodes", many_nodes(scratch / "nodes").root, 384, "50 ms"),
        ("8 GPUs", gpu_server(scratch / "gpus").root, 8, ""),
    )
    for name, root, ranks, goal in jobs:
        what = f"plan {ranks} ranks on 384 CPUs and {name}"
        graph = carto.load(root).graph()
        # A new Host each time, so that no path is remembered.
        (alone,) = medians(lambda g=graph, n=ranks: carto.plan(carto.Host.from_graph(g), n))
        yield Figure(f"{what}, graph loaded", ms(alone), goal=goal)

        distrib = command("hwloc-distrib", ranks, env=hwloc_environment(root))
        in_python, as_command, theirs = medians(
            lambda r=root, n=ranks: carto.plan(carto.load(r), n),
            command(CARTO, "plan", ranks, "--input", root),
            distrib,
            repeats=7,
        )
        for way, ours in (("Python", in_python), ("command", as_command)):
            result = f"{theirs / ours:.1f}x as fast"
            yield Figure(
                f"{what}, from sysfs, {way}", ms(ours), f"hwloc-distrib {ms(theirs)}", result, "2x"
            )
