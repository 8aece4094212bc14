import gzip
import io
import os
import random
import re
import tarfile

import msgspec
import pytest

import carto
from carto.host.builder import build
from carto.probes.amd import KFD
from carto.probes.capture import capture
from carto.probes.scan import scan
from carto.probes.source.saved import open_capture
from tests.support import nvml
from tests.support.machines import Machine
from tests.support.serving import carto_command
from tests.support.shared import FIXTURES, each_file


def captured(path, *arguments):
    assert carto_command("capture", "-o", path, *arguments).exit_code == 0
    return path


def identifiers(host):
    found = {host.hostname}
    for node in host.nodes():
        found.update(getattr(node.details, f, None) for f in ("mac", "guid", "node_guid", "uuid"))
        found.update(getattr(node.details, "addresses", None) or ())
        found.update(p for p in getattr(node.details, "partitions", ()) if p.startswith("MIG"))
        found.update(re.findall(r"enx[0-9a-f]{12}", node.name))
    return {value for value in found if value and value.strip("0:")}


def masked(host):
    """The graph with its identifiers numbered in the order in which they first occur."""
    text, numbers = msgspec.json.encode(host.graph()).decode(), {}
    known = "|".join(map(re.escape, identifiers(host))) or "$^"
    return re.sub(f'"({known})"', lambda m: str(numbers.setdefault(m[1], len(numbers))), text)


def assert_round_trip(path, scratch):
    source = open_capture(str(path))
    original = build(scan(source))
    (scratch / "kept").write_bytes(capture(source, keep_identifiers=True))
    assert carto.load(scratch / "kept").graph() == original.graph()
    (scratch / "replaced").write_bytes(capture(source))
    replayed = carto.load(scratch / "replaced")
    assert masked(replayed) == masked(original)
    assert identifiers(original).isdisjoint(identifiers(replayed))


@each_file("sysfs")
def test_the_corpus_replays(path, tmp_path):
    assert_round_trip(path, tmp_path)


@pytest.mark.parametrize("name", ["qemu-a.tar.gz", "qemu-b.tar.gz"])
def test_the_guests_replay(name, tmp_path):
    assert_round_trip(FIXTURES / name, tmp_path)


def test_this_machine_replays(tmp_path):
    host = carto.discover()
    assert masked(carto.load(captured(tmp_path / "a.tar.gz"))) == masked(host)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """It has every kind of identifier, and each holds 5e1f."""
    machine = Machine(tmp_path / "machine")
    machine.write("proc/sys/kernel", hostname="node5e1f")
    card = machine.pci("00:01.0", "ethernet", 0)
    for mac in ("0c:42:5e:1f:00:02", "0c:42:5e:1f:00:0a"):
        name = f"enx{mac.replace(':', '')}"
        machine.ethernet(name, card, address=mac, uevent=f"INTERFACE={name}")
    machine.bond("bond0", [name], 100)
    machine.rdma("mlx5_1", card, netdev=name, node_guid="0c42:5e1f:0000:0001")
    card = machine.pci("00:02.0", "infiniband", 0)
    folder = machine.rdma("mlx5_0", card, node_guid="b83f:5e1f:0000:0010")
    machine.write(f"{folder}/ports/1/gids", **{"0": "fe80:0000:0000:0000:b83f:5e1f:0000:0011"})
    ipoib = "00:00:10:49:fe:80:00:00:00:00:00:00:b8:3f:5e:1f:00:00:00:11"
    machine.ethernet("ib0", type=32, address=ipoib)
    gpus = [machine.pci(f"0{bus}:00.0", "gpu", 0) for bus in (3, 4, 5)]
    nvml.Library(monkeypatch, {a: [nvml.link(nvml.SWITCH, None, 4)] for a in gpus[:2]}, mig=[1])
    information = f"GPU UUID: \t {nvml.uuid(9)}\nGPU PDI: 0x5e1f0077\nSerial Number: 15e1f"
    machine.write(f"proc/driver/nvidia/gpus/{gpus[2]}", information=information)
    machine.write(machine.folders[machine.pci("06:00.0", "amd-gpu", 0)], unique_id="5e1f5e1f5e1f")
    machine.write(f"{KFD}/1", properties="location_id 1536\nhive_id 7654321\nunique_id 7654321")
    return machine


def test_no_identifier_is_left_in_the_archive(machine, tmp_path):
    path = captured(tmp_path / "a.tar.gz", "--root", machine.root)
    content = gzip.decompress(path.read_bytes())
    assert re.findall(rb"(?i).{0,20}(?:5e:?1f|7654321)", content) == []
    replayed = carto.load(path)
    assert masked(replayed) == masked(carto.discover(machine.root))
    assert replayed.find_node("ib0").name == "mlx5_0:1"
    assert replayed.distance("gpu0", "gpu1").path_class == "NVL"


def test_the_subnet_prefix_is_not_kept(machine, tmp_path):
    folder = machine.rdma("mlx5_2", machine.pci("00:07.0", "infiniband", 0), ports=2)
    for port, guid in ((1, "b83f:0000:0000:0021"), (2, "0000:0000:0000:0000")):
        machine.write(f"{folder}/ports/{port}/gids", **{"0": f"fec0:0000:0000:5e1f:{guid}"})
    ipoib = "00:00:5e:1f:fe:c0:00:00:00:00:5e:1f:b8:3f:00:00:00:00:00:21"
    machine.ethernet("ib2", type=32, address=ipoib)
    path = captured(tmp_path / "a.tar.gz", "--root", machine.root)
    assert re.findall(rb"5e:?1f|fe:?c0", gzip.decompress(path.read_bytes())) == []
    assert carto.load(path).find_node("ib2").name == "mlx5_2:1"


@pytest.mark.parametrize("seed", range(12))
def test_a_sites_names_are_replaced_and_the_graph_keeps_its_shape(seed, tmp_path):
    rng, machine = random.Random(seed), Machine(tmp_path / "machine")
    heads = ["", "0", "A", "br-", "en", "eth0", "eth0.", "eth1-", "ib", "mlx5_0", "mlx5_0_", "z"]
    own = [f"{head}acme{rng.choice(['', '2', '10', '.7'])}" for head in rng.sample(heads, 7)]
    first, second, bond, vlan, bridge, roce, soft = own
    cards = [machine.pci(f"00:0{slot}.0", "ethernet", 0) for slot in range(1, 7)]
    for name, card in zip([first, second, "eth0", "eth1", "enp1s0f0np0"], cards, strict=False):
        folder = machine.ethernet(name, card, uevent=f"INTERFACE={name}\nOF_NAME=acme")
        machine.link(f"{folder}/upper_{bridge}", f"sys/devices/virtual/net/{bridge}")
    machine.ethernet(bridge, uevent="DEVTYPE=bridge")
    machine.bond(bond, [first, "eth1"], 200)
    folder = machine.ethernet(vlan, uevent="DEVTYPE=vlan")
    machine.link(f"{folder}/lower_{second}", f"sys/class/net/{second}")
    machine.rdma(f"{roce}_bond", cards[0], netdev=first)
    machine.rdma(soft, netdev=second, parent=second)
    machine.rdma("mlx5_0", cards[5])

    path = captured(tmp_path / "a.tar.gz", "-i", machine.root)
    assert b"acme" not in gzip.decompress(path.read_bytes())
    original, replayed = machine.load(), carto.load(path)
    nodes = zip(original.nodes(), replayed.nodes(), strict=True)
    renamed = {new.name: old.name for old, new in nodes}
    renamed |= {new: vlan for node in replayed.nodes("ethernet") for new in node.details.vlans}
    assert all(new == old for new, old in renamed.items() if "acme" not in old)
    restored = re.sub(r'"([^"]*)"', lambda m: f'"{renamed.get(m[1], m[1])}"', masked(replayed))
    # An RDMA device's name is also an alias of its only port.
    assert re.sub(r'"[^":]*anon[^":]*"', '"-"', restored) == re.sub(
        f'"({re.escape(roce)}_bond|{re.escape(soft)})"', '"-"', masked(original)
    )


@pytest.mark.parametrize("name", ["device", "net", "0", "caf\udce9"])
def test_an_odd_name_harms_no_other_path(name, tmp_path):
    machine = Machine(tmp_path / "machine")
    machine.ethernet(name, machine.pci("00:01.0", "ethernet", 0))
    (port,) = carto.load(captured(tmp_path / "a", "-i", machine.root)).nodes("ethernet")
    assert (port.name, port.pci, port.details.mtu) == ("anon1", "0000:00:01.0", 1500)


def test_a_capture_is_the_same_every_time_and_names_no_owner(machine, tmp_path):
    first = captured(tmp_path / "a", "--root", machine.root).read_bytes()
    machine.write("sys/devices/system/node/node0", meminfo="Node 0 MemTotal: 67108864 kB\nFree: 1")
    assert captured(tmp_path / "b", "--root", machine.root).read_bytes() == first
    assert first[3:8] == bytes(5)  # no name and no time in gzip's header
    with tarfile.open(fileobj=io.BytesIO(first)) as archive:
        assert {(m.uname, m.gname, m.uid, m.gid, m.mtime) for m in archive} == {("", "", 0, 0, 0)}


def test_failed_reads_and_odd_links_replay_also_when_unpacked(tmp_path):
    machine = Machine(tmp_path / "machine")
    folder = machine.ethernet("eth\udcff", machine.pci("00:01.0", "ethernet", 0))
    (machine.root / folder / "speed").unlink()
    (machine.root / folder / "speed").mkdir()
    (machine.root / folder / "device").unlink()
    (machine.root / folder / "device").symlink_to("/sys/devices/pci0000:00/0000:00:01.0")
    original = machine.load()
    assert "speed: Is a directory" in original.warnings[0]
    path = captured(tmp_path / "a", "-i", machine.root, "--keep-identifiers")
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    assert carto.load(path).graph() == carto.load(tmp_path / "unpacked").graph() == original.graph()


def test_a_folder_that_could_not_be_listed_replays_as_such(tmp_path, monkeypatch):
    machine, listdir = Machine(tmp_path / "root"), os.listdir
    machine.rdma("mlx5_0", machine.pci("00:01.0", "infiniband", 0))

    def refuse_ports(path):
        if path.endswith("/ports"):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", refuse_ports)
        live = machine.load()
        (tmp_path / "first").write_bytes(capture(open_capture(str(machine.root))))
    (tmp_path / "second").write_bytes(capture(open_capture(str(tmp_path / "first"))))
    assert any(warning.endswith("/ports: Permission denied") for warning in live.warnings)
    for name in ("first", "second"):
        assert carto.load(tmp_path / name).warnings == live.warnings


def test_no_file_is_lost_or_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "host.xml").write_text("<topology/>")
    assert carto_command("capture", "-i", FIXTURES / "qemu-a.tar.gz").exit_code == 0
    for arguments, cause in [
        ([], "exists"),
        (["-i", "carto-capture.tar.gz", "-o", "./carto-capture.tar.gz"], "its own input"),
        (["-i", "host.xml", "-o", "a"], "neither a directory nor a tar archive"),
        (["-o", "missing/a"], "missing/a"),
    ]:
        result = carto_command("capture", *arguments)
        assert (result.exit_code, cause in result.output) == (1, True), result.output
    assert sorted(os.listdir()) == ["carto-capture.tar.gz", "host.xml"]
