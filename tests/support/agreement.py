"""Comparing a host with what hwloc reports for it in corpus/expected."""

from carto.cpuset import parse_list
from carto.host.pci_types import DEVICE_CLASSES
from tests.support.shared import cpu_sets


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
