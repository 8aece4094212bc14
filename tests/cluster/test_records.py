import gc
import os
import weakref

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import carto
from carto.api.background.hosts_folder import HostsFolderPoller
from carto.api.state import State
from carto.cluster.records import HardwareRegistry
from carto.inputs import cluster as inputs
from carto.queries.snapshot import Snapshot
from tests.support.clusters import individual, pair, save
from tests.support.faults import GPU, NIC, UPLINK, port_file, small_server, train
from tests.support.serving import running_server
from tests.support.shared import each_file
from tests.support.watching import get, seconds_until


def record(registry, graph):
    return registry.record(graph.hostname, graph, None)


@given(st.lists(st.integers(0, 9999), min_size=2, max_size=3))
def test_alike_hosts_share_hardware_and_keep_their_own_graphs(kinds, numbers):
    registry, graphs = (
        HardwareRegistry(),
        [individual(kinds["server"], number) for number in numbers],
    )
    records = [record(registry, graph) for graph in graphs]
    assert len({one.hardware for one in records}) == 1
    for one, graph in zip(records, graphs, strict=True):
        assert msgspec.json.encode(one.host().graph()) == msgspec.json.encode(graph)


@each_file("hwloc-xml", "*.xml")
def test_real_machines_come_back_exactly(path):
    graph = replace(carto.load(path).graph(), hostname="n1")
    assert record(HardwareRegistry(), graph).host().graph() == graph


def test_sharing_survives_noise_in_sysfs_but_no_fault(tmp_path):
    registry, machine = HardwareRegistry(), small_server(tmp_path)
    usual = record(registry, machine.load().graph())

    def shared():
        return record(registry, machine.load().graph()).hardware is usual.hardware

    train(machine, GPU, 2.5, 16)
    machine.memory(0, machine.node_cpus[0], gib=63.4)
    machine.write("sys/class/net/eth0", address="02:11:22:33:44:55")
    for old, new in (("nvme0", "nvme9"), ("nvme1", "nvme0"), ("nvme9", "nvme1")):
        (drive,) = tmp_path.glob(f"sys/devices/pci*/*/*/*/*/nvme/{old}")
        drive.rename(drive.with_name(new))
    assert machine.load().find_node("nvme1").pci == "0000:15:00.0"
    assert shared()
    for ends, speed, width in ((GPU, 32, 8), (NIC, 16, 16), (UPLINK, 16, 16)):
        train(machine, ends, speed, width)
        assert not shared()
        train(machine, ends, 32, 16)
    port_file(machine, 2, state="1: DOWN")
    assert not shared()
    port_file(machine, 2, state="4: ACTIVE")
    assert shared()
    machine.memory(0, machine.node_cpus[0], gib=48)
    assert not shared()


def test_hardware_goes_with_its_last_host(kinds):
    registry = HardwareRegistry()
    hardware = weakref.ref(record(registry, kinds["close"]).hardware)
    gc.collect()
    assert hardware() is None


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "empty"),
        (lambda data: bytes(len(data)), "line 1"),
        (lambda data: data.replace(b'"to":"core0"', b'"to":"core99"'), "unknown node 'core99'"),
        (lambda data: data.replace(b'"eth0"', b'"gpu0"'), "same name"),
        (lambda data: data.replace(b'"dram","bytes":', b'"dram","bytes":-'), "out of range"),
        (lambda data: data.replace(b'"format":1', b'"format":2'), "newer carto"),
        (lambda data: data.replace(b'"weight":3', b'"weight":' + b"9" * 30), "n2.json"),
        (lambda data: b"<topology><object", "n2.json"),
    ],
)
def test_a_corrupt_record_costs_only_its_host(tmp_path, kinds, spoil, cause):
    folder = inputs.HostsFolder(save(tmp_path, kinds["close"], 1, 2, 3))
    folder.refresh()  # so that its hardware is known
    (tmp_path / "n2.json").write_bytes(spoil((tmp_path / "n2.json").read_bytes()))
    folder.refresh()
    for cluster in (carto.Cluster(folder.entries), carto.load_cluster(tmp_path)):
        assert [one.name for one in cluster.records] == ["n1", "n3"]
        (broken,) = cluster.unreadable
        assert broken.host == "n2"
        assert cause in broken.message
        assert "internal" not in broken.message


def test_which_files_are_hosts(tmp_path, kinds):
    data = msgspec.json.encode(kinds["close"])
    hosts = {"n1.json": "n1", "N2.JSON": "N2", "n3": "n3", "n4.example.org.json": "n4.example.org"}
    hosts |= {"n5.lab.json": "n5.lab", "tmpnode0001.json": "tmpnode0001", "sedna0001": "sedna0001"}
    litter = [".n1.json.3f.tmp", "n1.json~", "#n1.json#", "n1.json.tmp", "n1.json.Xa81b", "4913"]
    litter += ["n1.tmp", "n1.tmp.json", "tmpk3_x9a1b", "n1.json.bak", "README.md", ".nfs0001"]
    litter += ["n1 (1).json", "n1(2).json", "n1 copy.json", "n1 - Copy.json", "Copy of n1.json"]
    litter += ["n1 2.json", "n1.sync-conflict-20260101-120000-ABCDEFG.json", "Thumbs.db"]
    for name in [*hosts, *litter]:
        (tmp_path / name).write_bytes(data)
    (tmp_path / "n6.json").write_bytes(b"\xef\xbb\xbf\r\n" + data + b"\r\n")
    (tmp_path / "old").mkdir()
    os.mkfifo(tmp_path / "pipe")
    assert set(carto.load_cluster(tmp_path).names) == {*hosts.values(), "n6"}

    (tmp_path / "n1.xml").write_text("<topology/>")
    cluster = carto.load_cluster(tmp_path)
    assert "n1.json and n1.xml" in cluster.unreadable[0].message
    assert cluster.host("n4").hostname == "n4.example.org"
    assert cluster.host("n2.example.org").hostname == "N2"
    with pytest.raises(carto.NotFound):
        cluster.host("n4.example.com")


def test_a_changed_file_is_the_only_one_read_and_an_outage_loses_nothing(
    tmp_path, kinds, monkeypatch
):
    folder, state = save(tmp_path / "hosts", kinds["close"], 1, 2, 3), State(Snapshot())
    follower, read = HostsFolderPoller(str(folder), state), []
    real = inputs.read_bytes
    monkeypatch.setattr(inputs, "read_bytes", lambda path, n: read.append(path) or real(path, n))
    snapshot = state.snapshot
    follower.refresh()
    assert state.snapshot is snapshot
    save(folder, kinds["narrow"], 2)
    (folder / "n3.json").unlink()
    follower.refresh()
    assert read == [str(folder / "n2.json")]
    assert [bool(one.errors) for one in state.snapshot.cluster.records] == [False, True]

    folder.rename(tmp_path / "away")
    follower.refresh()
    assert state.snapshot.cluster.names == ["n1", "n2"]
    assert "No such file" in state.snapshot.cluster.error
    (tmp_path / "away").rename(folder)
    follower.refresh()
    assert state.snapshot.cluster.error is None


def test_a_server_follows_its_folder(tmp_path, kinds):
    folder = save(tmp_path / "hosts", kinds["close"], 1)
    (folder / "n2.json").write_text('{"format": 1, "nod')
    with running_server("--hosts", folder, "--input", pair(tmp_path / "own").root) as (_, url):
        answer = get(f"{url}/v1/cluster/hosts")
        assert [one["name"] for one in answer["hosts"]] == ["n1"]
        assert [one["host"] for one in answer["unreadable"]] == ["n2"]
        assert get(f"{url}/v1/cluster/hosts/n1/host")["counts"]["gpu"] == 1
        save(folder, kinds["no-gpu"], 1, 2)
        seconds_until(lambda: len(get(f"{url}/v1/cluster/hosts")["hosts"]) == 2)
        seconds_until(lambda: "gpu" not in get(f"{url}/v1/cluster/hosts/n1/host")["counts"])


def test_a_port_without_an_address_makes_other_hardware(kinds):
    """A plan passes over that port, so the hosts must not share their plans."""
    host, registry = carto.Host.from_graph(kinds["close"]), HardwareRegistry()

    def with_addresses(*addresses):
        nodes = [
            replace(n, details=replace(n.details, addresses=addresses)) if n.name == "eth0" else n
            for n in host.nodes()
        ]
        return record(registry, replace(kinds["close"], nodes=nodes))

    one, other, bare = with_addresses("10.0.0.1"), with_addresses("10.0.0.2"), with_addresses()
    assert (one.hardware is other.hardware, one.hardware is bare.hardware) == (True, False)
