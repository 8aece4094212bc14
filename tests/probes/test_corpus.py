"""Real machines, against what hwloc reports for them."""

import carto
from carto.cpuset import parse_list
from carto.host.pci_types import DEVICE_CLASSES
from tests.rules import assert_rules
from tests.shared import cpu_sets, each_file, hwloc_report


def assert_processors_agree(host, expected):
    assert {int(node.cpus) for node in host.nodes("cpu")} == parse_list(expected["cpus"])
    cores = cpu_sets(expected["cores"])
    assert cpu_sets(node.cpus for node in host.nodes("core")) == cores
    assert cpu_sets(node.cpus for node in host.nodes("socket")) == cpu_sets(expected["sockets"])
    # carto leaves out a cache that only one core uses.
    l3 = cpu_sets(node.cpus for node in host.nodes("cache") if node.details.level == 3)
    assert l3 == cpu_sets(expected["l3"]) - cores


def assert_memory_agrees(host, expected):
    for node_id, report in expected["numa"].items():
        node = host.find_node(f"numa{node_id}")
        assert (node.details.bytes or 0) == report["bytes"]  # hwloc writes 0 for unknown
        if node.cpus:  # for a node without CPUs, hwloc gives those nearest to it
            assert node.cpus == report["near_cpus"]
        if row := expected["numa_distances"].get(node_id):
            assert node.details.distances == {int(other): d for other, d in row.items()}


def assert_devices_agree(host, expected, parents=True, locality=True):
    for address, report in expected["pci"].items():
        if report["class"] not in DEVICE_CLASSES - {"0300", "0380", "0680"}:
            continue
        node = host.find_node(address)
        if locality:  # where it is unknown, hwloc says "all CPUs"
            assert (node.cpus or expected["cpus"]) == report["near_cpus"]
        if parents:
            above = host.distance(address, host.nodes("memory")[0].name).path[1]
            assert host.find_node(above).pci == report["parent"]
    for name, report in expected["ports"].items():
        assert host.find_node(name).pci == report["pci"]


@each_file("sysfs")
def test_a_capture_agrees_with_hwloc_and_obeys_the_rules(path):
    host = carto.load(path)
    assert_rules(host)
    if path.name.startswith("gpud"):  # a fragment without CPUs, which hwloc cannot read
        assert [node.details.speed_gbps for node in host.nodes("infiniband")] == [400] * 8
        assert [node.name for node in host.nodes("rdma")][8:] == ["mlx5_bond_0:1"]
        return
    expected = hwloc_report(path)
    assert_processors_agree(host, expected)
    assert_memory_agrees(host, expected)
    # These lack the `config` and `local_cpus` files, so hwloc sees no bridges and no locality;
    # the folders' nesting and `numa_node` still give both.
    reduced = path.name.startswith(("ghw", "openshift"))
    # A guest whose devices name one CPU of its only node: carto's locality is by node.
    narrower = "pcidomain32bits" in path.name
    assert_devices_agree(host, expected, not reduced, not (reduced or narrower))
    # Eight nodes each claim every CPU. hwloc drops seven; their memory exists, so carto does not.
    extra = 7 if "buggynuma" in path.name else 0
    assert len(host.nodes("memory")) == len(expected["numa"]) + extra


@each_file("sysfs", "openshift-master*")
def test_bridges_and_locality_that_hwloc_misses(path):
    route = carto.load(path).distance("numa1", "98:00.1")
    assert route.path == ["numa1", "pci0000:97", "0000:97:02.0", "0000:98:00.1"]
