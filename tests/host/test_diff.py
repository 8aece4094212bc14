import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import carto
from carto.graph.details import MemoryDetails
from carto.graph.model import Node, both_ways
from carto.host.diff import profile
from carto.text.differences import differences
from tests.support.faults import GPU, NIC, UPLINK, port_file, small_server, train, unplug
from tests.support.machines import CPU, NODE
from tests.support.shared import CORPUS, needs_programs, needs_shared


@pytest.fixture
def machine(tmp_path):
    return small_server(tmp_path / "machine")


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    return small_server(tmp_path_factory.mktemp("healthy")).load()


def told(a, b):
    return differences(carto.diff(a, b)).splitlines()


def test_identity_and_noise_do_not_count(healthy, machine):
    machine.write("proc/sys/kernel", hostname="another")
    machine.write("sys/class/infiniband/mlx5_0", node_guid="0200:0000:ffff:0000")
    machine.write("sys/class/net/eth0", address="02:00:00:00:ff:ff")
    (machine.root / "sys/class/net/eth0").rename(machine.root / "sys/class/net/enx02000000ffff")
    machine.memory(0, machine.node_cpus[0], 63.3)
    train(machine, GPU, 2.5, 16)
    assert told(healthy, machine.load()) == ["no differences"]


def test_alike_hosts_share_a_profile(healthy, machine):
    machine.write("proc/sys/kernel", hostname="another")
    machine.memory(0, machine.node_cpus[0], 63.99)
    assert len({profile(healthy), profile(machine.load())}) == 1


def test_a_missing_gpu_is_one_line(healthy, machine):
    unplug(machine, GPU[1])
    [lost] = carto.diff(healthy, machine.load())
    assert (lost.change, lost.key, lost.node) == ("missing", GPU[1], "gpu2")
    [gained] = carto.diff(machine.load(), healthy)
    assert (gained.change, gained.key) == ("added", GPU[1])


def test_a_missing_card_takes_its_port_and_link_along(healthy, machine):
    unplug(machine, NIC[1])
    [line] = told(healthy, machine.load())
    assert line.startswith(f"- mlx5_2:1 ({NIC[1]}")


def test_a_card_in_another_slot_has_moved(healthy, machine):
    unplug(machine, GPU[1])
    machine.pci("0a:01.0/0b:00.0", "gpu", 0, (32, 16))
    [moved] = carto.diff(healthy, machine.load())
    assert (moved.change, moved.before, moved.after) == ("moved", GPU[1], "0000:0b:00.0")


def test_each_cause_is_one_line(healthy, machine):
    train(machine, UPLINK, 16, 4)
    machine.memory(1, machine.node_cpus[1], 48)
    port_file(machine, 0, state="1: DOWN", rate="10 Gb/sec (4X SDR)")
    for index in (5, 6):
        port_file(machine, index, rate="200 Gb/sec (2X NDR)")
    assert told(healthy, machine.load()) == [
        "~ numa1: memory 64 GiB -> 48 GiB",
        "~ port mlx5_0:1 (0000:14:00.0): state up -> down",
        "~ port mlx5_5:1 (0000:64:00.0): speed 400 Gb/s -> 200 Gb/s; likewise mlx5_6:1",
        "~ PCIe switch 0000:31:00.0 (above gpu2, mlx5_2:1, nvme2): "
        "PCIe link 32 GT/s x16 -> 16 GT/s x4",
    ]


def test_offline_cpus_do_not_repeat_for_each_node(healthy, machine):
    machine.write(CPU, online="0-1")
    assert told(healthy, machine.load()) == ["~ the processors: online CPUs 0-3 -> 0-1"]


def test_a_new_memory_node_does_not_repeat_in_each_distance_row(healthy, machine):
    machine.memory(2, distances=[20, 20, 10])
    machine.write(f"{NODE}/node0", distance="10 32 20")
    machine.write(f"{NODE}/node1", distance="32 10 20")
    assert told(healthy, machine.load()) == ["+ numa2 is new"]


def test_what_cannot_be_seen_is_not_missing(healthy, machine):
    for member in list(machine.root.glob("sys/class/*/*")):
        shutil.rmtree(member.resolve())
        member.unlink()
    assert told(healthy, machine.load()) == ["~ ports are visible only on the first"]
    shutil.rmtree(machine.root / "sys/bus")
    assert told(healthy, machine.load()) == ["~ PCI is visible only on the first"]


def test_virtual_functions_are_a_count(healthy, machine):
    for index in range(1, 8):
        address = machine.pci(f"00:01.0/01:00.{index}", "ethernet", 0)
        machine.link(f"{machine.folders[address]}/physfn", machine.folders["0000:01:00.0"])
        machine.ethernet(f"eth0v{index}", address)
    [one] = carto.diff(healthy, machine.load())
    assert (one.node, one.fact, one.before, one.after) == ("eth0", "virtual_functions", 0, 7)


@given(st.sets(st.integers(0, 7)), st.sets(st.integers(0, 7)))
def test_exactly_the_absent_gpus_are_named(healthy, first, second):
    def without(numbers):
        names = {f"gpu{number}" for number in numbers}
        links = [link for link in healthy.links if not names & {link.source, link.target}]
        return carto.Host([node for node in healthy.nodes() if node.name not in names], links)

    def addresses(numbers):
        return {healthy.find_node(f"gpu{number}").pci for number in numbers}

    found = carto.diff(without(first), without(second))
    assert {one.key for one in found if one.change != "added"} == addresses(second - first)
    arrived = {one.after or one.key for one in found if one.change != "missing"}
    assert arrived == addresses(first - second)


def test_authored_graphs_compare_by_name_and_weight():
    nodes = [Node("a", "eth"), Node("b", "slot")]
    one, other = (carto.Host(nodes, both_ways("a", "b", w, "edge"), free_form=True) for w in (1, 2))
    assert told(one, other) == ["~ the link from a to b: weight 1 -> 2; likewise b"]


@needs_programs("lstopo-no-graphics")
def test_a_capture_equals_hwlocs_file_of_it_until_a_link_is_cut(healthy, machine, tmp_path):
    def through_hwloc():
        environment = {"HWLOC_FSROOT": str(machine.root), "HWLOC_COMPONENTS": "linux,stop"}
        command = ["lstopo-no-graphics", "--force", tmp_path / "machine.xml"]
        subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
        return carto.load(tmp_path / "machine.xml")

    assert told(healthy, through_hwloc()) == ["no differences"]
    train(machine, UPLINK, 32, 4)
    cut = through_hwloc()
    assert [(d.node, d.before, d.after) for d in carto.diff(healthy, cut)] == [
        (UPLINK[1], 504, 126)
    ]
    assert UPLINK[1] in {finding.node for finding in carto.check(cut)}


@needs_shared
def test_a_dgx2_that_lost_one_nvlink():
    host = carto.load(CORPUS / "hwloc-xml/hwloc-nvidiaDGX2.xml")
    ends = {"gpu3", "nvswitch0"}
    links = [
        replace(link, bandwidth_gbps=1000.0) if {link.source, link.target} == ends else link
        for link in host.links
    ]
    [line] = told(host, carto.Host(host.nodes(), links))
    assert line.startswith("~ NVLink from gpu3")
    assert line.endswith("speed 1200 Gb/s -> 1000 Gb/s")


def test_the_order_of_a_distance_row_is_no_difference():
    def host(row):
        node = Node("numa0", "memory", numa=(0,), details=MemoryDetails(distances=row))
        return carto.Host([node], [])

    assert carto.diff(host({0: 10, 1: 21}), host({1: 21, 0: 10})) == []
    assert carto.diff(host({0: 10, 1: 21}), host({1: 10, 0: 21}))
