"""Each way in which a host's graph could go stale unnoticed, and what must cause no scan."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import threading

import msgspec
import pytest

from carto.api.background.rescan import Rescanner
from carto.api.routes.events import Broadcaster
from carto.probes import change_poller
from carto.probes.source.batch import Batch
from carto.queries.snapshot import Sources
from tests.support.faults import GPU, UPLINK, port_file, small_server, train
from tests.support.watching import seconds_until

POLLS_PER_TURN = 15


pytestmark = pytest.mark.usefixtures("hurry")


@pytest.fixture
def machine(tmp_path):
    return small_server(tmp_path / "machine")


@pytest.fixture
def scanner(machine):
    return Rescanner(Sources(input=str(machine.root)))


def usable(scanner, port):
    return scanner.state.snapshot.host.find_node(port).usable


def noticed(scanner):
    return any(scanner.changed() for _ in range(POLLS_PER_TURN))


def test_a_port_that_only_the_scan_saw_down_comes_back(machine, scanner):
    port_file(machine, 2, state="1: DOWN")
    scanner.scan()
    port_file(machine, 2, state="4: ACTIVE")
    with scanner.running():
        seconds_until(lambda: usable(scanner, "mlx5_2:1"))


def test_a_narrow_uplink_needs_no_timer(machine, scanner):
    with scanner.running():
        train(machine, UPLINK, 32, 4)
        seconds_until(lambda: scanner.state.snapshot.generation > 1)


def test_a_value_that_could_not_be_read_is_tried_again(machine, scanner):
    (mtu := machine.root / "sys/class/net/eth0/mtu").unlink()
    mtu.mkdir()
    scanner.scan()
    assert not noticed(scanner)
    mtu.rmdir()
    mtu.write_text("9000\n")
    assert noticed(scanner)


def test_a_hung_port_does_not_hold_up_the_others(machine, scanner, monkeypatch):
    hung, released, read = threading.Event(), threading.Event(), change_poller.read_file

    def read_file(path):
        if path.endswith("mlx5_0/ports/1/state"):
            hung.set()
            released.wait()
        return read(path)

    monkeypatch.setattr(change_poller, "read_file", read_file)
    try:
        with scanner.running():
            assert hung.wait(20)
            for state in ("1: DOWN", "4: ACTIVE"):
                port_file(machine, 5, state=state)
                seconds_until(lambda s=state: usable(scanner, "mlx5_5:1") == ("ACTIVE" in s))
    finally:
        released.set()


def test_a_hung_call_runs_once_and_its_late_result_counts():
    released, calls = threading.Event(), []

    def double(number):
        calls.append(number)
        if number == 2:
            released.wait()
        return 2 * number

    batch = Batch(double, 0.05)
    for _ in range(2):
        seconds_until(lambda: batch.results([1, 2, 3]) == {1: 2, 3: 6})
    released.set()
    seconds_until(lambda: batch.results([2]) == {2: 4})
    assert calls.count(2) == 1


def test_pods_and_idle_gpus_cause_no_scan_but_bonds_and_vlans_do(machine, scanner):
    machine.ethernet("veth1")
    machine.ethernet("cni0", uevent="DEVTYPE=bridge")
    train(machine, GPU, 2.5, 16)
    assert not noticed(scanner)
    (machine.root / "sys/class/net/veth1").unlink()
    assert not noticed(scanner)
    machine.bond("bond0", ["eth0"], 10)
    assert noticed(scanner)
    machine.ethernet("eth0.7", uevent="DEVTYPE=vlan")
    assert noticed(scanner)
    (machine.root / "sys/class/net/eth0").unlink()
    assert noticed(scanner)


# It runs in a network namespace of its own, so that its interfaces disturb no one.
KERNEL_EVENTS = """
import socket, subprocess, sys, time
from carto.api.background.rescan import Rescanner
from carto.probes.live.kernel_events import kernel_events
from carto.queries.snapshot import Sources
from tests.support.watching import seconds_until

def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\\n".join(commands), text=True, check=True)

def pod(n):
    return f"link add a{n} type veth peer name b{n}", f"address add 10.0.0.1/24 dev a{n}"

def set_buffers(size):
    for source in sockets:
        source.listening.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)

if sys.argv[2] == "without-libudev":
    sys.modules["pyudev"] = None
with kernel_events() as sockets:
    scanner, asked = Rescanner(Sources(root=sys.argv[1]), events=sockets), []
    scanner.request_rescan = lambda: asked.append(1)
    set_buffers(1)
    ip(*(command for n in range(10) for command in pod(n)))
    set_buffers(1 << 20)
    with scanner.running():
        seconds_until(lambda: len(asked) == 2)  # each socket has overflowed
        ip(*pod(200), "link set a200 up", "link delete a200")
        time.sleep(0.3)
        assert len(asked) == 2
        ip("link add eth0 type veth peer name other")  # the name of a port in the graph
        seconds_until(lambda: len(asked) > 2)
"""


@pytest.mark.parametrize("reader", ["with-libudev", "without-libudev"])
def test_events_go_on_after_an_overflow_and_a_veth_causes_no_scan(machine, reader):
    private = ["unshare", "--map-root-user", "--net"]
    trial = [*private, "ip", "link", "add", "type", "veth"]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("needs a network namespace with veth interfaces")
    command = [*private, sys.executable, "-c", KERNEL_EVENTS, machine.root, reader]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("more events than fit") == 2


@pytest.mark.parametrize("rest", ["", "\n", "# nothing\n"])
def test_an_emptied_input_keeps_the_graph(machine, tmp_path, rest):
    (path := tmp_path / "host.json").write_bytes(
        saved := msgspec.json.encode(machine.load().graph())
    )
    scanner = Rescanner(Sources(input=str(path)))
    host = scanner.state.snapshot.host
    path.write_text(rest)
    for _ in range(2):
        scanner.scan()
        assert scanner.state.snapshot.host is host
        assert "host.json" in scanner.state.snapshot.scan.error
    path.write_bytes(saved)
    scanner.scan()
    assert (scanner.state.snapshot.generation, scanner.state.snapshot.scan.error) == (1, None)


@pytest.mark.parametrize("emptied", ["topology.conf", "leaf.conf", "overlay.xml"])
def test_an_emptied_fabric_or_overlay_keeps_the_graph(machine, tmp_path, emptied):
    (conf := tmp_path / "topology.conf").write_text("SwitchName=a Nodes=n1\nInclude leaf.conf\n")
    (tmp_path / "leaf.conf").write_text("SwitchName=b Nodes=n2\n")
    cpu = f'<cpu numaid="0"><pci busid="{GPU[1]}" class="0x030200"/></cpu>'
    (overlay := tmp_path / "overlay.xml").write_text(f'<system version="1">{cpu}</system>')
    scanner = Rescanner(Sources(input=str(machine.root), overlay=str(overlay), fabric=(str(conf),)))
    with scanner.running():
        (tmp_path / emptied).write_text("")
        seconds_until(lambda: emptied in (scanner.state.snapshot.scan.error or ""))
    assert scanner.state.snapshot.generation == 1


def test_included_files_are_followed(machine, tmp_path):
    def hosts():
        return len(scanner.state.snapshot.fabric.nodes("host"))

    (conf := tmp_path / "topology.conf").write_text("Include leaf.conf\n")
    (tmp_path / "first").write_text("SwitchName=a Nodes=n1\n")
    (tmp_path / "second").write_text("SwitchName=a Nodes=n[1-3]\nInclude late.conf\n")
    (tmp_path / "leaf.conf").symlink_to("first")
    scanner = Rescanner(Sources(input=str(machine.root), fabric=(str(conf),)))
    with scanner.running():
        (tmp_path / "first").write_text("SwitchName=a Nodes=n[1-2]\n")
        seconds_until(lambda: hosts() == 2)
        (tmp_path / "new").symlink_to("second")  # as Kubernetes updates a ConfigMap
        os.replace(tmp_path / "new", tmp_path / "leaf.conf")
        seconds_until(lambda: "late.conf" in (scanner.state.snapshot.scan.error or ""))
        (tmp_path / "late.conf").write_text("SwitchName=b Nodes=n4\n")
        seconds_until(lambda: hosts() == 4)


def test_one_topology_of_a_yaml_file_is_followed(machine, tmp_path):
    text = "- topology: t\n  tree:\n    switches:\n      - switch: s\n        nodes: n[1-{}]\n"
    (path := tmp_path / "topology.yaml").write_text(text.format(2))
    scanner = Rescanner(Sources(input=str(machine.root), fabric=(f"{path}#t",)))
    path.write_text(text.format(30))
    scanner.scan()
    assert len(scanner.state.snapshot.fabric.nodes("host")) == 30


def test_event_streams_hear_when_scans_fail_and_recover(machine, scanner, tmp_path):
    broadcaster = Broadcaster(scanner.state)

    async def heard(stream):
        event = await stream.get()
        return event.event, bool(json.loads(event.raw_data).get("scan", {}).get("error"))

    async def scenario():
        with broadcaster.open_stream() as early:
            machine.root.rename(tmp_path / "away")
            scanner.scan()
            with broadcaster.open_stream() as late:
                assert await heard(late) == ("ready", True)
            scanner.scan()  # the same failure again is no event
            (tmp_path / "away").rename(machine.root)
            scanner.scan()
            return [await heard(early) for _ in range(3)]

    seen = asyncio.run(asyncio.wait_for(scenario(), 20))
    assert seen == [("ready", False), ("scan", True), ("scan", False)]
