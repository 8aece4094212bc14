import os
import shutil

import pytest

import carto
from carto.probes import pci_ids
from tests.support.machines import CPU, NODE, Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path, sockets=2)


def test_which_functions_are_devices(machine):
    for slot, kind in enumerate(["vga", "amd-gpu", "accelerator", "chipset", "nvswitch", "gpu"]):
        machine.pci(f"00:0{slot}.0", kind, 0)
    host = machine.load()
    assert {n.name: n.pci for n in host.nodes("pci,gpu,accelerator,nvswitch")} == {
        "pci0000:00": None,
        "gpu0": "0000:00:01.0",
        "gpu1": "0000:00:05.0",
        "accel0": "0000:00:02.0",
        "nvswitch0": None,
    }
    assert any(warning.startswith("unknown-gpu-links") for warning in host.warnings)


def test_a_partitioned_gpu_is_one_node(machine):
    whole, part = (machine.pci(f"00:01.0/01:00.{f}", "gpu", 0) for f in (0, 4))
    machine.link(f"{machine.folders[part]}/physfn", machine.folders[whole])
    host = machine.load()
    assert [gpu.details.partitions for gpu in host.nodes("gpu")] == [(part,)]
    assert host.find_node(part).name == "gpu0"


@pytest.mark.parametrize("name", ["gpu0", "cpu0"])
def test_an_interface_hides_no_other_node(machine, name):
    machine.pci("00:01.0", "gpu", 0)
    machine.ethernet(name, machine.pci("00:02.0", "ethernet", 0))
    host = machine.load()
    assert host.find_node(name).type == name[:3]
    assert [node.name for node in host.nodes("nic")] == [f"ethernet:{name}"]


def test_an_interface_name_that_is_not_text(machine):
    machine.ethernet(os.fsdecode(b"eth\xff"), machine.pci("00:02.0", "ethernet", 0))
    assert machine.load().find_node("eth\\xff").details.speed_gbps == 100


def test_ipoib_is_an_alias_of_its_port(machine):
    card = machine.pci("00:02.0", "infiniband", 0)
    machine.rdma("mlx4_0", card, ports=2)
    machine.ethernet("ib1", card, type=32, dev_port=1)
    host = machine.load()
    assert host.find_node("ib1").name == "mlx4_0:2"
    assert host.nodes("ethernet") == []


def test_a_root_with_devices_of_two_nodes_is_split(machine):
    machine.pci("00:01.0", "gpu", 0)
    machine.pci("00:02.0", "gpu", 1)
    path = machine.load().distance("gpu0", "gpu1").path
    assert path == ["gpu0", "pci0000:00@numa0", "numa0", "numa1", "pci0000:00@numa1", "gpu1"]


def test_performance_and_efficiency_cores(machine):
    assert machine.load().find_node("cpu0").details.kind is None
    for cpu, capacity in enumerate([400, 1012, 1024, 850]):
        machine.write(f"{CPU}/cpu{cpu}", cpu_capacity=capacity)
    assert [n.details.kind[0] for n in machine.load().nodes("core")] == list("eppp")
    machine.write("sys/devices/cpu_atom", cpus="2-3")
    assert [n.details.kind[0] for n in machine.load().nodes("cpu")] == list("ppee")


def test_memory_kinds(machine):
    for node, mib_s in enumerate([100, 100, 400, 50, 50, 50]):
        machine.memory(node, machine.node_cpus.get(node, ()), distances=[10] * 6)
        machine.write(f"{NODE}/node{node}/access1/initiators", read_bandwidth=mib_s, node0="")
    for node, parent in ((3, "ndbus0/region0"), (4, "root0/decoder0.0/region0/dax_region0")):
        machine.write(f"sys/devices/platform/{parent}/dax{node}.0", target_node=node)
        machine.link(
            f"sys/bus/dax/devices/dax{node}.0", f"sys/devices/platform/{parent}/dax{node}.0"
        )
    kinds = [node.details.kind for node in machine.load().nodes("memory")]
    assert kinds == ["dram", "dram", "hbm", "pmem", "cxl", "unknown"]


def test_model_names(tmp_path, monkeypatch):
    (tmp_path / "pci.ids").write_text(
        "#\n0aa1  A\n\t0001  One\n# x\n\t0002  Two\n0aa2  B\n\t0003  3\n"
    )
    monkeypatch.setattr(pci_ids, "_PATHS", [str(tmp_path / "pci.ids")])
    found = [pci_ids.model("0aa1", device) for device in ("0002", "0003")]
    assert [*found, pci_ids.model("0aa3", "0001")] == ["Two", None, None]


def test_this_machine():
    host = carto.discover()
    assert {int(node.cpus) for node in host.nodes("cpu")} >= os.sched_getaffinity(0)
    assert host.hostname == os.uname().nodename


def test_a_copy_without_class_links_or_sibling_lists(tmp_path):
    machine = Machine(tmp_path, sockets=2, threads=2)
    machine.ethernet("eth0", machine.pci("00:01.0", "ethernet", 0))
    machine.rdma("mlx5_0", machine.pci("00:02.0", "infiniband", 1))
    whole = machine.load().graph()
    shutil.rmtree(tmp_path / "sys/class")
    for path in list(tmp_path.glob(f"{CPU}/cpu*/topology/*siblings*")):
        path.unlink()
    assert machine.load().graph() == whole


def test_software_rdma_is_no_faster_than_its_port_and_the_last_resort(machine):
    machine.ethernet("eth0", machine.pci("00:01.0", "ethernet", 0), gbps=1)
    machine.rdma("rxe0", gbps=100, netdev="eth0")
    host = machine.load()
    assert host.distance("cpu0", "rxe0").bandwidth_gbps == 1
    assert carto.plan(host, 1).ranks[0].nics == ["eth0"]
    assert carto.plan(host, 1, nic_type="rdma").ranks[0].nics == ["rxe0:1"]
