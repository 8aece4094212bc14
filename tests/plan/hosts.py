"""Synthetic hosts for plans, built from records, and the rules that any plan must keep."""

from collections import Counter
from itertools import combinations

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp

from carto.cpuset import parse_list
from carto.graph.details import (
    CacheDetails,
    CoreDetails,
    GpuDetails,
    MemoryDetails,
    PciDetails,
    PortDetails,
    SocketDetails,
)
from carto.host.builder import build
from carto.host.inventory import CpuGroup, GpuLink, Inventory, MemoryNode, PciFunction, Port
from carto.host.plan.paths import class_rank


class Sketch:
    """`cores` is per NUMA node. A core's threads are numbered side by side."""

    def __init__(self, nodes=2, cores=4, threads=1, l3_cores=None, nodes_per_socket=1):
        cpus = range(nodes * cores * threads)
        self.inventory = Inventory(hostname="synthetic", cpus=frozenset(cpus), gpu_links=[])
        self._bridges = {}
        shapes = [(1, CoreDetails()), (l3_cores or cores, CacheDetails(level=3))]
        for size, details in [*shapes, (cores * nodes_per_socket, SocketDetails())]:
            for first in cpus[:: size * threads]:
                members = frozenset(cpus[first : first + size * threads])
                self.inventory.groups.append(CpuGroup(members, details))
        for node in range(nodes):
            socket = node // nodes_per_socket
            row = {n: 12 if n // nodes_per_socket == socket else 32 for n in range(nodes)}
            self.memory(node, cpus[node * cores * threads :][: cores * threads], row | {node: 10})

    def memory(self, node, cpus=(), distances=None, kind="dram"):
        details = MemoryDetails(kind=kind, distances=distances)
        self.inventory.memory.append(MemoryNode(node, frozenset(cpus), details))

    def gpu(self, node, below="", **facts):
        """Each letter of `below` is a bridge, from the root port down."""
        return self._function(node, below, GpuDetails(**{"vendor_id": "10de"} | facts))

    def nic(self, name, node, below="", gbps=400, type="infiniband", **facts):
        address = self._function(node, below, PciDetails())
        details = PortDetails(speed_gbps=gbps, **facts)
        self.inventory.ports.append(
            Port(name=name, type=type, functions=(address,), details=details)
        )

    def nvlink(self, one, other, gbps=200):
        self.inventory.gpu_links.append(GpuLink(one, other, "nvlink", gbps))

    def host(self):
        return build(self.inventory)

    def _function(self, node, below, details):
        if below and (node, below) not in self._bridges:
            self._bridges[node, below] = self._function(node, below[:-1], PciDetails())
        count = len(self.inventory.pci)
        function = PciFunction(
            address=f"0000:{count // 32:02x}:{count % 32:02x}.0",
            root=f"pci0000:{node}",
            parent=self._bridges.get((node, below)),
            numa=None if node is None else (node,),
            details=details,
        )
        self.inventory.pci.append(function)
        return function.address


@st.composite
def hosts(draw, least_gpus=0, least_nics=0):
    nodes, cores = draw(st.integers(1, 4)), draw(st.sampled_from([2, 4, 6, 8]))
    l3_cores = draw(st.sampled_from([cores // 2, cores, 2 * cores]))
    sketch = Sketch(nodes, cores, draw(st.integers(1, 2)), l3_cores, draw(st.integers(1, 2)))
    spots = st.tuples(
        st.integers(0, nodes - 1), st.sampled_from(["", "a", "bsa", "bsb", "bscsa", "bscsb", "csa"])
    )
    gpus = [sketch.gpu(*spot) for spot in draw(st.lists(spots, min_size=least_gpus, max_size=6))]
    for index, spot in enumerate(draw(st.lists(spots, min_size=least_nics, max_size=6))):
        sketch.nic(f"mlx5_{index}:1", *spot)
    for pair in combinations(gpus, 2):
        if gbps := draw(st.sampled_from([0, 0, 200, 400])):
            sketch.nvlink(*pair, gbps)
    return sketch.host()


def assert_valid(host, plan, ranks, cpus=None, gpus=None):
    """Whole cores as far as `cpus` allow, nothing given twice, and only what is usable."""
    assert [rank.rank for rank in plan.ranks] == list(range(ranks))
    cores = [parse_list(core.cpus) for core in host.nodes("core")]
    core_of = {cpu: core if cpus is None else core & cpus for core in cores for cpu in core}
    given, sizes = Counter(), set()
    for rank in plan.ranks:
        own = parse_list(rank.cpus)
        assert own
        assert own == frozenset().union(*(core_of[cpu] for cpu in own))
        assert rank.memory
        assert all(host.find_node(f"numa{node}").usable for node in rank.memory)
        nodes = {node for cpu in own for node in host.find_node(f"cpu{cpu}").numa or ()}
        assert {n for n in nodes if host.find_node(f"numa{n}").usable} <= set(rank.memory)
        assert all(host.find_node(name).usable for name in rank.nics)
        assert bool(rank.nics) == any(nic.usable for nic in host.nodes("nic"))
        assert gpus is None or set(rank.gpus) <= set(gpus)
        given.update([*own, *rank.gpus])
        sizes.add((len({core_of[cpu] for cpu in own}), len(rank.gpus)))
    assert max(given.values()) == 1
    assert len(sizes) == 1


def assert_nics_are_optimal(host, plan, nics, may_worsen=True):
    """No choice of as many of `nics` for each GPU is nearer in all and as even, by scipy.

    Evenness is the sum of the squares of the NICs' loads: a NIC's nth user adds 2n - 1.
    Without `may_worsen`, no GPU may pay for it with a worse class or a farther NUMA node.
    """
    ranks, count = plan.ranks, len(plan.ranks)
    routes = [(rank, host.distance(rank.gpus[0], nic)) for rank in ranks for nic in nics]
    distances = np.array([route.distance for _, route in routes])

    def reach(rank, nic):
        gpu, node = rank.gpus[0], host.find_node(nic).numa[0]
        return class_rank(host.distance(gpu, nic).path_class), host.distance(
            gpu, f"numa{node}"
        ).distance

    allowed = [may_worsen or reach(r, to.target) <= reach(r, r.nics[0]) for r, to in routes]
    planned = np.array([[nic in rank.nics for nic in nics] for rank in ranks], dtype=int)
    none = np.zeros((count, planned.size))
    per_rank = np.hstack([np.kron(np.eye(count), np.ones(len(nics))), none])
    per_nic = np.kron(np.ones(count), np.eye(len(nics)))
    squares = np.hstack([none[0], np.repeat(2 * np.arange(count) + 1, len(nics))])
    best = milp(
        np.hstack([distances, none[0]]),
        integrality=1,
        bounds=Bounds(0, np.hstack([allowed, none[0] + 1])),
        constraints=[
            LinearConstraint(per_rank, planned.sum(1), planned.sum(1)),
            LinearConstraint(np.hstack([per_nic, -per_nic]), 0, 0),
            LinearConstraint(squares, 0, (planned.sum(0) ** 2).sum()),
        ],
        options={"mip_rel_gap": 0},
    )
    assert distances @ planned.ravel() == round(best.fun)
