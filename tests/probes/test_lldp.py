"""A port's neighbour, from a stand-in for lldpcli. tests/rigs/lldp.sh runs the real one."""

import gzip
import json
import os
from functools import partial

import pytest

import carto
from carto.api.background import rescan
from carto.graph.details import LldpNeighbor
from carto.probes.capture import capture
from carto.probes.live import lldpd
from carto.probes.live.machine import read_live
from carto.queries.snapshot import Sources
from tests.support.gpu_hosts import below
from tests.support.lldp import cluster_of, roce_host
from tests.support.serving import carto_command
from tests.support.watching import seconds_until

LEAF = "0c:42:a1:00:00:01"


def heard(interface, name="leaf1", port="swp1", chassis=LEAF, can="Bridge", via="LLDP", **more):
    """One neighbour in the format json0. `more` replaces parts of its port."""
    system = {"id": [{"type": "mac", "value": chassis}]}
    system |= {"name": [{"value": name}]} if name else {}
    system |= {"capability": [{"type": can, "enabled": True}]} if can else {}
    far = {"id": [{"type": "ifname", "value": port}], "ttl": [{"value": "120"}]} | more
    return {"name": interface, "via": via, "rid": "1", "chassis": [system], "port": [far]}


@pytest.fixture
def machine(tmp_path):
    return roce_host(tmp_path / "host")


@pytest.fixture
def lldpcli(machine, tmp_path, monkeypatch):
    """Makes lldpd seem to run. Call it with the neighbours, or with a `script` for lldpcli."""
    machine.write("run", **{"lldpd.socket": ""})
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")

    def install(*neighbors, script=f"cat {tmp_path}/answer"):
        report = {"lldp": [{"interface": neighbors} if neighbors else {}]}
        (tmp_path / "answer").write_text(json.dumps(report))
        (tmp_path / "lldpcli").write_text(f"#!/bin/sh\necho >> {tmp_path}/calls\n{script}\n")
        (tmp_path / "lldpcli").chmod(0o755)

    return install


def switches(host):
    found = {port.name: port.details.neighbor for port in host.nodes("nic")}
    return {name: f"{far.switch} {far.port}" for name, far in found.items() if far}


def complaints(host):
    return [text for text in host.warnings if text.startswith("unknown-neighbors")]


def test_a_roce_port_has_the_neighbour_of_its_interface(machine, lldpcli):
    by_mac = {"id": [{"type": "mac", "value": "0c:42:a1:00:00:07"}], "descr": [{"value": "swp7"}]}
    lldpcli(heard("rail0", descr=[{"value": "to n1"}]), heard("rail1", None, **by_mac))
    host = carto.discover(machine.root)
    assert host.find_node("mlx5_0").details.neighbor == LldpNeighbor("leaf1", "swp1", LEAF)
    assert switches(host) == {
        **dict.fromkeys(["rail0", "mlx5_0:1"], "leaf1 swp1"),
        **dict.fromkeys(["rail1", "mlx5_1:1"], f"{LEAF} swp7"),
    }
    table = carto_command("find", "-t", "nic", "--root", machine.root).output.splitlines()
    assert table[0].endswith("NEIGHBOR")
    assert table[2].endswith("leaf1[swp1]")
    assert "leaf1" in carto_command("find", "rail0", "--root", machine.root).output
    assert "leaf1" not in carto_command("export", "-f", "html", "--root", machine.root).output


def test_lldpcli_is_not_run_without_lldpd_nor_by_ranks(machine, lldpcli, tmp_path):
    lldpcli(heard("rail0"))
    assert not switches(Sources(root=str(machine.root)).read_for_a_rank().host)
    (machine.root / "run/lldpd.socket").unlink()
    host = carto.discover(machine.root)
    assert not (switches(host))
    assert not (complaints(host))
    assert not ((tmp_path / "calls").exists())


OTHERS = {
    "firmware": lambda mac: heard("rail0", None, mac, mac, None),
    "own port": lambda _: heard("rail0", "synthetic.acme.example", "rail1", "02:11:11:11:11:11"),
    "dpu": lambda _: heard("rail0", "acme-dpu", "pf0hpf", "02:22:22:22:22:22", "Router"),
    "cdp": lambda _: heard("rail0", "leaf1(FOX123)", "Ethernet1/1", via="CDPv2"),
}


@pytest.mark.parametrize("other", OTHERS.values(), ids=OTHERS)
def test_what_is_no_switch_is_passed_over_also_in_a_capture(machine, lldpcli, tmp_path, other):
    intruder = other(machine.load().find_node("rail0").details.mac)
    for neighbors, expected in ([intruder], 0), ([intruder, heard("rail0", can="Station")], 2):
        lldpcli(*neighbors)
        (tmp_path / "saved").write_bytes(read_live(machine.root, capture))
        live = carto.discover(machine.root)
        assert list(switches(live).values()) == ["leaf1 swp1"] * expected
        assert len(switches(carto.load(tmp_path / "saved"))) == expected
        assert not complaints(live)


def test_a_switch_beats_hosts_but_two_switches_are_unknown(machine, lldpcli):
    station = heard("rail0", "n2", "rail0", "02:33:33:33:33:33", "Station")
    lldpcli(station, heard("rail0"), heard("rail1"), heard("rail1", "leaf2"))
    host = carto.discover(machine.root)
    assert switches(host) == {"rail0": "leaf1 swp1", "mlx5_0:1": "leaf1 swp1"}
    assert complaints(host)[0].endswith("could be the switch of rail1")


def test_bonds_vlans_virtual_functions_and_dead_ports(machine, lldpcli):
    machine.bond("bond0", ["rail0", "rail1"], 800)
    machine.write("sys/class/net/rail1/bonding_slave", perm_hwaddr="02:44:44:44:44:44")
    vlan = machine.ethernet("eth0.7", uevent="DEVTYPE=vlan")
    machine.link(f"{vlan}/lower_eth0", "sys/class/net/eth0")
    machine.rdma("rxe0", netdev="eth0.7")
    virtual = machine.pci(below(0, 1)[:-1] + "2", "ethernet", 0)
    machine.link(f"{machine.folders[virtual]}/physfn", machine.folders[virtual[:-1] + "0"])
    machine.ethernet("vf0", virtual)
    machine.ethernet("dead0", machine.pci("00:02.0/02:00.0", "ethernet", 0), state="down")
    firmware = heard("rail1", None, "x", "02:44:44:44:44:44", None)
    lldpcli(heard("rail0"), firmware, heard("eth0", "admin"), heard("dead0"), heard("bond0"))
    assert switches(carto.discover(machine.root)) == {
        **dict.fromkeys(["rail0", "mlx5_0:1", "vf0"], "leaf1 swp1"),
        **dict.fromkeys(["eth0", "rxe0:1"], "admin swp1"),
    }


def test_functions_that_feed_one_cable_share_its_neighbour(machine, lldpcli):
    for index in range(2):
        machine.write(f"sys/class/infiniband/mlx5_{index}", sys_image_guid="0c42:a103:0000:0001")
    lldpcli(heard("rail1"))
    host = carto.discover(machine.root)
    assert list(switches(host).values()) == ["leaf1 swp1"] * 4
    cables = carto.fabric_of(cluster_of({"n1": host.graph()})).cabling.cables
    assert [cable.one_end for cable in cables] == ["mlx5_0:1"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo unable to connect: Permission denied >&2; exit 1", "may not open lldpd's socket"),
        ("echo unable to connect: Connection refused >&2; exit 1", "has stopped"),
        ("exit 7", "status 7"),
        ("exec sleep 9", "no answer in 0.1 s"),
        ("echo '{\"lldp\": 3}'", "format json0"),
        ("printf '\\377['", "format json0"),
    ],
)
def test_a_failure_is_a_note_that_splits_no_hosts(machine, lldpcli, monkeypatch, script, cause):
    lldpcli(heard("rail0"))
    working = carto.discover(machine.root)
    lldpcli(script=script)
    if "sleep" in script:
        monkeypatch.setattr(lldpd, "TIMEOUT_S", 0.1)
    host = carto.discover(machine.root)
    (note,) = [found for found in carto.check(host) if found.code == "unknown-neighbors"]
    assert note.severity == "note"
    assert cause in note.message
    assert carto.health(host).verdict == "healthy"
    assert carto.diff(working, host) == []
    cluster = cluster_of({"n1": working.graph(), "n2": host.graph()})
    assert len({record.hardware for record in cluster.records}) == 1
    assert switches(cluster.host("n1")) == switches(working)
    assert complaints(cluster.host("n2")) == complaints(host)


def test_a_damaged_capture_keeps_its_verdict(machine):
    machine.write("carto-live/neighbors", rail0="[1")
    assert complaints(host := machine.load())
    assert carto.health(host).verdict == "healthy"


def test_a_capture_replays_neighbours_and_hides_their_names(machine, lldpcli, tmp_path):
    machine.ethernet("acme0", machine.pci("00:02.0/02:00.0", "ethernet", 0))
    lldpcli(
        heard("rail0", "acme-leaf", "Ethernet1/7"),
        heard("rail1", "acme-leaf", "acme uplink"),
        heard("acme0", None, chassis="10.77.0.1"),
    )
    for keep in True, False:
        saved = read_live(machine.root, partial(capture, keep_identifiers=keep))
        (tmp_path / f"{keep}").write_bytes(saved)
    assert carto.load(tmp_path / "True").graph() == carto.discover(machine.root).graph()
    content = gzip.decompress((tmp_path / "False").read_bytes())
    assert not [word for word in ("acme", LEAF, "10.77") if word.encode() in content]
    hidden = carto.load(tmp_path / "False")
    one, other = (hidden.find_node(name).details.neighbor for name in ("rail0", "rail1"))
    assert (one.switch, one.chassis, one.port) == (other.switch, other.chassis, "Ethernet1/7")
    assert len(switches(hidden)) == 5


def test_a_server_asks_again_once_switches_have_had_time_to_speak(machine, lldpcli, monkeypatch):
    monkeypatch.setattr(rescan, "_LLDP_S", 0.05)
    lldpcli()
    scanner = rescan.Rescanner(Sources(root=str(machine.root)))
    lldpcli(heard("rail0"))
    with scanner.running():
        seconds_until(lambda: switches(scanner.state.snapshot.host))
    assert scanner.state.snapshot.generation == 2
