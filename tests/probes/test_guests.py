"""A real kernel's view of two synthetic machines, against how they were configured."""

import pytest

import carto
from tests.support.rules import assert_rules
from tests.support.shared import FIXTURES


@pytest.fixture(scope="module")
def a():
    return carto.load(FIXTURES / "qemu-a.tar.gz")


@pytest.fixture(scope="module")
def b():
    return carto.load(FIXTURES / "qemu-b.tar.gz")


def cpus(host, type):
    return [node.cpus for node in host.nodes(type)]


def rows(host):
    return [list(node.details.distances.values()) for node in host.nodes("memory")]


def devices(host):
    return {
        node.name: (node.pci and node.pci[5:], node.numa, getattr(node.details, "speed_gbps", None))
        for node in host.nodes("nic,nvme,gpu")
    }


def test_the_rules_hold(a, b):
    assert_rules(a)
    assert_rules(b)


def test_a_processors_and_memory(a):
    assert cpus(a, "core") == ["0-1", "2-3", "4-5", "6", "8-9", "10-11", "12-13", "14-15"]
    assert cpus(a, "socket") == cpus(a, "cache") == ["0-6", "8-15"]
    assert cpus(a, "memory") == ["0-6", "8-11", "12-15", ""]
    assert rows(a) == [[10, 21, 21, 17], [21, 10, 12, 28], [21, 12, 10, 28], [17, 28, 28, 10]]
    assert [node.details.kind for node in a.nodes("memory")] == ["dram", "dram", "empty", "unknown"]
    far = a.find_node("numa3").details
    assert (far.access.initiators, far.access.read_latency_ns) == ((0,), 250)
    assert (far.access.read_bandwidth_mib_s, far.side_cache_bytes) == (20 << 10, 64 << 20)
    assert [entry.name for entry in a.nearest("cpu12", "memory")] == ["numa1"]


def test_a_devices(a):
    assert devices(a) == {
        "bond0": (None, (0,), 1),
        "ens0": ("43:00.0", (0,), 1),
        "ens1": ("44:00.0", (0,), 1),
        "ens2": ("81:00.0", (1,), 100),
        "ens3": ("c1:00.0", (2,), None),
        "rxe0:1": ("43:00.0", (0,), 1),
        "rxe1:1": ("81:00.0", (1,), 100),
        "nvme1": ("45:00.0", (0,), None),
        "nvme0": ("82:00.0", (1,), None),
    }
    assert a.find_node("bond0.100").details.bond_mode == "active-backup"
    assert a.find_node("rxe1").details.software
    assert a.find_node("ens2").details.driver == "virtio-pci"
    assert a.distance("ens0", "nvme1").path_class == "PIX"
    assert a.distance("ens2", "nvme0").path_class == "PHB"
    assert [entry.name for entry in a.nearest("cpu12", "ethernet")] == ["ens2"]  # ens3 is down
    assert a.warnings == []


def test_b_processors_and_memory(b):
    assert cpus(b, "socket") == ["0-3,5", "6-10"]
    assert cpus(b, "cache") == cpus(b, "memory") == ["0-2", "3,5", "6-8", "9-10"]
    assert rows(b) == [[10, 12, 32, 32], [12, 10, 32, 32], [30, 30, 10, 12], [30, 30, 12, 10]]
    assert b.distance("cpu0", "cpu6").distance == b.distance("cpu6", "cpu0").distance + 20


def test_b_devices(b):
    assert devices(b) == {
        "bond0": (None, (1, 3), 50),
        "eno1": ("01:00.0", None, 1),
        "ens1": ("25:00.0", (1,), 25),
        "ens2": ("a1:00.0", (3,), 25),
        "rxe0:1": (None, (1, 3), 50),
        "nvme1": ("26:00.0", (1,), None),
        "nvme0": ("a2:00.0", (3,), None),
    }
    assert b.find_node("eno1.42").name == "eno1"
    assert b.distance("ens1", "ens2").path_class == "SYS"
    (namespace,) = b.find_node("nvme0").details.namespaces
    with pytest.raises(carto.BadInput, match=r"ambiguous.*nvme1, nvme0"):
        b.find_node(namespace)
