"""Real machines, against what hwloc reports for them."""

import carto
from tests.support.agreement import (
    assert_devices_agree,
    assert_memory_agrees,
    assert_processors_agree,
)
from tests.support.rules import assert_rules
from tests.support.shared import each_file, hwloc_report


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
