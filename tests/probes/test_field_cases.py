"""Machines on which other topology tools went wrong."""

import os
import shutil
import threading

import pytest

from carto import discover
from carto.probes.source import directory
from tests.support.machines import CPU, NODE, Machine
from tests.support.rules import assert_rules


def names(entries):
    return [entry.name for entry in entries]


def codes(host):
    return {warning.partition(":")[0] for warning in host.warnings}


@pytest.fixture
def machine(tmp_path):
    """Two sockets of one node and two cores each."""
    return Machine(tmp_path, sockets=2)


@pytest.mark.parametrize(
    ("sockets", "numa", "path_class"), [(2, None, "UNKNOWN"), (1, (0,), "NODE")]
)
def test_a_nic_without_a_node(tmp_path, sockets, numa, path_class):
    machine = Machine(tmp_path, sockets)
    machine.ethernet("eth0", machine.pci("00:01.0", "ethernet"))
    host = machine.load()
    assert host.find_node("eth0").numa == numa
    assert len(host.nearest("eth0", "cpu")) == 2 * sockets
    assert host.distance("cpu0", "eth0").path_class == path_class


def test_nodes_without_memory(tmp_path):
    machine = Machine(tmp_path, nodes=4)
    for node in (0, 3):
        machine.memory(node, machine.node_cpus[node], gib=0)
    host = machine.load()
    assert all(cpu.usable for cpu in host.nodes("cpu"))
    assert names(host.nearest("cpu0", "memory")) == ["numa1", "numa2"]


def test_gpu_memory_and_empty_nodes(tmp_path):
    machine = Machine(tmp_path, cores=72)
    for node in range(9):
        row = [10 if n == node else 80 if 0 in (n, node) else 255 for n in range(9)]
        machine.memory(node, machine.cpus if node == 0 else (), 96 if node < 2 else 0, row)
    gpu = machine.pci("0009:00:00.0/0009:01:00.0", "gpu")
    machine.write(f"proc/driver/nvidia/gpus/{gpu}", numa_status="Node: 1\nStatus: online")
    host = machine.load()
    assert [node.details.kind for node in host.nodes("memory")] == ["dram", "gpu"] + ["empty"] * 7
    assert [node.name for node in host.nodes("memory") if node.usable] == ["numa0"]
    assert host.find_node("gpu0").numa == (0,)


def test_sparse_node_ids(tmp_path):
    machine, ids = Machine(tmp_path), [0, 1, *range(3, 10), *range(11, 18)]
    for node in ids:
        row = [10 if other == node else 11 if other == 3 else 40 for other in ids]
        machine.memory(node, () if node else machine.cpus, distances=row)
    assert names(machine.load().distances("cpu0", "memory", 2)) == ["numa0", "numa3"]


@pytest.mark.parametrize("has_online_list", [True, False])
def test_offline_cpus(tmp_path, has_online_list):
    machine = Machine(tmp_path, cores=4, threads=2)
    for cpu in (2, 5):
        shutil.rmtree(tmp_path / CPU / f"cpu{cpu}")
        machine.write(f"{CPU}/cpu{cpu}", online=0)
        machine.link(f"{NODE}/node0/cpu{cpu}", f"{CPU}/cpu{cpu}")
    machine.write(CPU, online="0-1,3-4,6-7")
    if not has_online_list:
        (tmp_path / CPU / "online").unlink()
    host = machine.load()
    assert {n.name: n.cpus for n in host.nodes("core")} == {
        "core0": "0,4",
        "core1": "1",
        "core3": "3,7",
        "core6": "6",
    }
    assert [node.cpus for node in host.nodes("socket")] == ["0-1,3-4,6-7"]


def test_one_cache_over_two_nodes(tmp_path):
    host = Machine(tmp_path, nodes=2, cores=12, threads=2, l3_cores=24).load()
    assert [(n.numa, n.transit) for n in host.nodes("cache,socket")] == [((0, 1), False)] * 2
    assert host.distance("cpu0", "cpu12").path_class == "SYS"
    assert "conflicting-groups" not in codes(host)


def test_sockets_that_cut_across_nodes(machine):
    machine.memory(0, [0, 2])
    machine.memory(1, [1, 3])
    host = machine.load()
    assert (host.find_node("socket0").cpus, host.find_node("numa0").cpus) == ("0-1", "0,2")
    assert "conflicting-groups" in codes(host)
    assert_rules(host)


def test_the_readers_own_affinity_hides_nothing(machine):
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(before)])
    try:
        assert len(machine.load().nodes("cpu")) == 4
    finally:
        os.sched_setaffinity(0, before)


def test_a_drive_behind_vmd(machine):
    machine.pci("ae:05.5", "chipset", 1)
    folder = f"{machine.folders['0000:ae:05.5']}/pci10001:00/10001:00:02.0"
    machine._function("10001:00:02.0", folder, "bridge", 1)
    machine._function("10001:8a:00.0", f"{folder}/10001:8a:00.0", "nvme", 1)
    path = machine.load().distance("numa1", "10001:8a:00.0").path
    assert path == ["numa1", "pci0000:ae", "0000:ae:05.5", "10001:00:02.0", "10001:8a:00.0"]


def test_a_guest_with_a_flat_bus(machine):
    for slot in range(8):
        machine.pci(f"00:0{slot}.0/1{slot}:00.0", "gpu")
        machine.rdma(f"mlx5_{slot}", machine.pci(f"00:1{slot}.0/2{slot}:00.0", "infiniband"))
    host = machine.load()
    assert len(host.nearest("gpu0", "nic")) == 8
    assert "hidden-topology" in codes(host)


def test_a_virtual_function(machine):
    parent, virtual = (machine.pci(f"3a:00.0/3b:00.{f}", "infiniband", 0, (16, 16)) for f in (0, 2))
    machine.link(f"{machine.folders[virtual]}/physfn", machine.folders[parent])
    machine.rdma("mlx5_0", parent, 200)
    machine.rdma("mlx5_1", virtual, 200)
    host = machine.load()
    assert [n.details.physical_function for n in host.nodes("nic")] == [None, "0000:3b:00.0"]
    assert host.distance("cpu0", "mlx5_1").bandwidth_gbps == 200


@pytest.mark.parametrize("second_node", [0, 1])
def test_rdma_over_a_bond(machine, second_node):
    first = machine.pci("10:00.0/11:00.0", "ethernet", 0)
    machine.ethernet("eth0", first, 200)
    machine.ethernet("eth1", machine.pci("20:00.0/21:00.0", "ethernet", second_node), 200)
    machine.bond("bond1", ["eth0", "eth1"], 400)
    machine.rdma("mlx5_bond_1", first, 200, netdev="bond1")
    host = machine.load()
    for name in ("bond1", "mlx5_bond_1"):
        node = host.find_node(name)
        assert (node.details.speed_gbps, node.details.flow_gbps) == (400, 200)
        assert node.numa == tuple(sorted({0, second_node}))
    assert host.distance("cpu0", "cpu2").distance == 3340
    assert host.distance("eth0", "eth1").path_class == ("SYS" if second_node else "NODE")


def test_a_roce_port_that_is_down(machine):
    folder = machine.rdma("mlx5_0", machine.pci("10:00.0", "ethernet", 0), 100, "DOWN", "eth0")
    machine.write(f"{folder}/ports/1", lid=1)
    machine.rdma("mlx5_1", machine.pci("20:00.0", "infiniband", 1))
    host = machine.load()
    assert (host.find_node("mlx5_0").type, host.find_node("mlx5_0").usable) == ("rdma", False)
    assert names(host.nearest("cpu0", "rdma")) == ["mlx5_1:1"]


@pytest.mark.parametrize("fault", ["error", "unknown", "garbage", "pipe"])
def test_an_unreadable_speed(machine, fault):
    folder = machine.root / machine.ethernet("eth0", machine.pci("10:00.0", "ethernet", 0))
    (folder / "speed").unlink()
    {
        "error": (folder / "speed").mkdir,
        "unknown": lambda: (folder / "speed").write_text("-1\n"),
        "garbage": lambda: (folder / "speed").write_bytes(b"\xff fast"),
        "pipe": lambda: os.mkfifo(folder / "speed"),
    }[fault]()
    host = machine.load()
    assert (host.find_node("eth0").details.speed_gbps, host.find_node("eth0").details.mtu) == (
        None,
        1500,
    )
    assert ("unreadable" in codes(host)) == (fault != "unknown")


def test_a_stalled_read_costs_one_field(machine, monkeypatch):
    for port in range(2):
        machine.ethernet(f"eth{port}", machine.pci(f"1{port}:00.0", "ethernet", 0))
    released, read = threading.Event(), directory.read_file

    def driver(path, size):
        if path.endswith("eth0/speed"):
            released.wait()
        return read(path, size)

    monkeypatch.setattr(directory, "read_file", driver)
    host = discover(machine.root)
    released.set()
    assert [node.details.speed_gbps for node in host.nodes("nic")] == [None, 100]
    assert "eth0/speed: no answer in time" in host.warnings[0]


def test_software_rdma(machine):
    machine.rdma("siw_eth0", netdev="eth9", node_type="4: RNIC")
    host = machine.load()
    details = host.find_node("siw_eth0").details
    assert (details.software, details.protocol) == (True, "iwarp")
    assert_rules(host)


def test_a_sandbox_without_pci(machine):
    assert len(machine.load().nodes("cpu")) == 4
    assert codes(machine.load()) == {"pci-not-visible"}
    machine.pci("00:00.0", "chipset")
    assert codes(machine.load()) == set()


def test_a_container_with_its_own_network(machine):
    machine.pci("10:00.0", "ethernet", 0)
    machine.pci("20:00.0", "infiniband", 1)
    machine.ethernet("eth0")
    host = machine.load()
    assert [(n.name, n.type) for n in host.nodes("nic")] == [
        ("0000:10:00.0", "ethernet"),
        ("0000:20:00.0", "infiniband"),
    ]
    assert "/host/sys" in host.warnings[0]


def test_pcie_links(machine):
    machine.pci("10:00.0/11:00.0/12:00.0/13:00.0", "gpu", 0, (32, 16))
    for bridge in ("0000:10:00.0", "0000:11:00.0"):
        machine.pcie(bridge, 16, 8)
    machine.pci("20:00.0/21:00.0", "gpu", 0, (2.5, 16, 16, 16))
    odd = machine.pci("30:00.0", "nvme", 0)
    machine.write(machine.folders[odd], current_link_speed="Unknown speed", current_link_width=255)
    host = machine.load()
    assert host.distance("cpu0", "gpu0").bandwidth_gbps == 126.03
    assert host.distance("cpu0", odd).bandwidth_gbps is None
    # An idle GPU speeds up under load, so its idle speed is no upper bound.
    assert host.distance("cpu0", "gpu1").bandwidth_gbps == 252.06
    assert host.find_node("gpu1").details.link.speed_gts == 2.5


def test_gpus_are_numbered_by_address(tmp_path):
    machine = Machine(tmp_path, nodes=4)
    for index, node in enumerate([3, 3, 1, 1, 0, 0, 2, 2]):
        gpu = machine.pci(f"{index}0:00.0/{index}1:00.0", "gpu", node)
        information = f"GPU UUID: \t GPU-0{index}ab\nDevice Minor: \t {7 - index}"
        machine.write(f"proc/driver/nvidia/gpus/{gpu}", information=information)
    host = machine.load()
    assert names(host.nearest("cpu0", "gpu")) == ["gpu4", "gpu5"]
    assert (host.find_node("GPU-07ab").name, host.find_node("gpu7").details.minor) == ("gpu7", 0)


def test_a_namespace_numbered_unlike_its_controller(machine):
    for number in (0, 1):
        drive = machine.pci(f"1{number}:00.0", "nvme", 0)
        machine.write(f"{machine.folders[drive]}/nvme/nvme{number}")
    subsystem = "sys/devices/virtual/nvme-subsystem/nvme-subsys0"
    machine.write(f"{subsystem}/nvme0n1")
    machine.link(f"{subsystem}/nvme1", f"{machine.folders[drive]}/nvme/nvme1")
    assert machine.load().find_node("nvme0n1").name == "nvme1"


def test_two_ports_no_numa_and_no_package_ids(machine):
    shutil.rmtree(machine.root / NODE)
    for cpu in machine.cpus:
        machine.write(f"{CPU}/cpu{cpu}/topology", physical_package_id=-1, die_id=-1)
    machine.rdma("mlx4_0", machine.pci("10:00.0", "infiniband"), ports=2)
    host = machine.load()
    assert names(host.nodes("nic")) == ["mlx4_0:1", "mlx4_0:2"]
    assert host.find_node("mlx4_0").name == "0000:10:00.0"
    assert [node.cpus for node in host.nodes("socket,memory")] == ["0-1", "2-3", "0-3"]
