"""NVLink and xGMI, against synthetic drivers."""

import threading

import pytest

import carto
from carto.probes.amd import KFD
from carto.probes.live import machine as live
from tests.support import nvml
from tests.support.machines import Machine
from tests.support.nvml import CPU, GPU, HIDDEN, SWITCH, Library, link
from tests.support.rules import assert_rules

A, B, C = "0000:1a:00.0", "0000:2b:00.0", "0000:3c:00.0"
PEER = "00000000:2B:00.0"


def with_gpus(root, kind, addresses=(A, B)):
    machine = Machine(root, sockets=2)
    for index, address in enumerate(addresses):
        machine.pci(address, kind, index % 2)
    return machine


def between(host, one="gpu0", other="gpu1"):
    route = host.distance(one, other)
    return route.path_class, route.bandwidth_gbps


def unknown(host):
    return [warning for warning in host.warnings if warning.startswith("unknown-gpu-links")]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([link(GPU, PEER, 4, 25000)] * 4 + [link(active=False)], [], ("NVL", 800)),
        ([link(None, PEER, 1)] * 2 + [link(CPU, "00000004:00:00.0", 1)], [], ("NVL", 320)),
        ([link(GPU, PEER, 5, 14062)] * 4, [], ("NVL", 449.98)),
        ([link(GPU, PEER, 7)], [], ("NVL", None)),
        ([link(None, "00000000:C0:00.0", 2, 25781)] * 6, None, ("NVL", 1200)),
        ([link(SWITCH, None, 7, 26562)] * 18, None, ("NVL", 3600)),
        ([link(None, HIDDEN, 7, 53125)] * 18, None, ("NVL", 7200)),
        (nvml.UNSUPPORTED, None, ("SYS", None)),
    ],
)
def test_nvlink(tmp_path, monkeypatch, first, second, expected):
    with_gpus(tmp_path, "gpu").pci("c0:00.0", "nvswitch", 0)
    library = Library(monkeypatch, {A: first, B: first if second is None else second})
    host = carto.discover(tmp_path)
    assert (between(host), unknown(host), library.open) == (expected, [], 0)
    assert_rules(host)


def test_nvml_names_gpus_and_their_partitions(tmp_path, monkeypatch):
    with_gpus(tmp_path, "gpu")
    Library(monkeypatch, {A: [], B: []}, mig=(0, 2))
    gpu = carto.discover(tmp_path).find_node(nvml.uuid(102, "MIG"))
    details = gpu.details
    assert (gpu.name, details.uuid, details.minor) == ("gpu0", nvml.uuid(0), 1)
    assert (details.memory_bytes, len(details.partitions)) == (80 << 30, 2)


@pytest.mark.parametrize("seen", [{A: []}, {A: [], B: nvml.LOST}, {A: [], B: [link()]}])
def test_links_that_nvml_hides_are_unknown(tmp_path, monkeypatch, seen):
    with_gpus(tmp_path, "gpu")
    Library(monkeypatch, seen)
    (warning,) = unknown(carto.discover(tmp_path))
    assert (B in warning, A in warning) == (True, False)


def test_without_the_library_links_are_unknown(tmp_path):
    with_gpus(tmp_path, "gpu", ("00ff:1a:00.0", "00ff:2b:00.0"))
    assert unknown(carto.discover(tmp_path))


def test_a_hung_driver_costs_only_its_facts(tmp_path, monkeypatch):
    with_gpus(tmp_path, "gpu")
    library, released = Library(monkeypatch, {}), threading.Event()
    library.InitWithFlags = lambda flags: released.wait() and nvml.LOST
    monkeypatch.setattr(live, "NVML_TIMEOUT_S", 0.05)
    try:
        host = carto.discover(tmp_path)
    finally:
        released.set()
        for thread in threading.enumerate():
            if thread.name == "carto-read":
                thread.join(1)
    assert (host.counts()["gpu"], bool(unknown(host))) == (2, True)
    assert "nvml: no answer in time" in host.warnings[0]


def kfd_node(machine, node, address=None, partition=0, links=()):
    """`links` are (type, node, weight, MB/s)."""
    location = int(address[5:7], 16) << 8 | partition if address else 0
    minor = 128 + node if address else 0
    text = f"simd_count {304 if address else 0}\nlocation_id {location}\ndomain 0\n"
    machine.write(f"{KFD}/{node}", properties=f"{text}drm_render_minor {minor}")
    for number, (type, to, weight, mb_s) in enumerate(links):
        text = f"type {type}\nnode_from {node}\nnode_to {to}\nweight {weight}\nmax_bandwidth {mb_s}"
        machine.write(f"{KFD}/{node}/io_links/{number}", properties=text)


def test_only_direct_xgmi_links_between_gpus_count(tmp_path):
    machine = with_gpus(tmp_path, "amd-gpu", (A, B, C))
    kfd_node(machine, 0)
    kfd_node(machine, 1, A, links=[(11, 0, 15, 50000), (11, 2, 15, 200000), (11, 3, 30, 0)])
    kfd_node(machine, 2, B, links=[(11, 1, 15, 200000), (2, 3, 15, 64000)])
    kfd_node(machine, 3, C, links=[(11, 1, 30, 0)])
    host = machine.load()
    assert (between(host), unknown(host)) == (("NVL", 1600), [])
    assert (between(host, "gpu0", "gpu2")[0], between(host, "gpu1", "gpu2")[0]) == ("NODE", "SYS")
    assert_rules(host)


@pytest.mark.parametrize(("each_mb_s", "counts"), [(50000, {"gpu1": 4}), (0, None)])
def test_xgmi_links_are_counted_by_their_rates(tmp_path, each_mb_s, counts):
    machine = with_gpus(tmp_path, "amd-gpu")
    for node, address, peer in ((1, A, 2), (2, B, 1)):
        kfd_node(machine, node, address)
        text = f"type 11\nnode_to {peer}\nmin_bandwidth {each_mb_s}\nmax_bandwidth 200000"
        machine.write(f"{KFD}/{node}/io_links/0", properties=text)
    assert machine.load().find_node("gpu0").details.link_counts == counts


def test_partitions_fold_into_their_gpu(tmp_path):
    machine = with_gpus(tmp_path, "amd-gpu")
    for node in range(16):
        peers = [(11, n, 13 if n // 8 == node // 8 else 41, 64000) for n in range(16) if n != node]
        kfd_node(machine, node, (A, B)[node // 8], node % 8, peers)
    host = machine.load()
    gpu = host.find_node("renderD139")
    assert (host.counts()["gpu"], gpu.name, len(gpu.details.partitions)) == (2, "gpu1", 8)
    assert between(host) == ("NVL", 512)


def test_a_gpu_that_the_cgroup_forbids_has_unknown_links(tmp_path):
    machine = with_gpus(tmp_path, "amd-gpu")
    kfd_node(machine, 1, A, links=[(11, 2, 15, 64000)])
    machine.write(f"{KFD}/2/properties")  # a folder is unreadable even to root
    host = machine.load()
    assert (host.warnings, B in host.warnings[0]) == (unknown(host), True)
