"""A real server whose synthetic machine changes under it."""

import shutil
import signal
import time
from urllib.request import urlopen

from tests.support.machines import CPU, Machine
from tests.support.serving import running_server
from tests.support.watching import get, next_event, polling, seconds_until


def test_changes_show_while_a_client_polls(tmp_path):
    machine = Machine(tmp_path, cores=4)
    port = machine.rdma("mlx5_0", machine.pci("00:01.0/01:00.0", "infiniband", 0))
    drive = machine.pci("00:02.0/02:00.0", "nvme", 0)

    def unplug():
        (tmp_path / "sys/bus/pci/devices" / drive).unlink()
        shutil.rmtree(tmp_path / machine.folders.pop(drive))

    steps = [
        (lambda: machine.write(CPU, online="0-2"), "removed", "cpu3"),
        (lambda: machine.write(f"{port}/ports/1", state="1: DOWN"), "changed", "mlx5_0:1"),
        (unplug, "removed", drive),
        (lambda: machine.pci("00:02.0/02:00.0", "nvme", 0), "added", drive),
    ]
    with (
        running_server("--input", tmp_path) as (process, url),
        urlopen(f"{url}/v1/events", timeout=20) as stream,
    ):
        assert next_event(stream) == {"generation": 1, "changes": [], "omitted": 0}
        with polling(url):
            for generation, (act, *expected) in enumerate(steps, 2):
                act()
                event = next_event(stream)
                assert expected in [[c["change"], c["node"]] for c in event["changes"]]
                assert event["generation"] == get(f"{url}/v1/host")["generation"] == generation
        assert get(f"{url}/v1/nearest?from=cpu0&type=nic") == {"nearest": []}
        process.terminate()
        assert stream.read().strip() == b""  # ended properly, not cut after the grace period
        assert (process.wait(10), process.stderr.read()) == (0, "")


def test_sighup_finds_what_no_poll_reads(tmp_path):
    machine = Machine(tmp_path)
    folder = machine.ethernet("eth0", machine.pci("00:01.0", "ethernet", 0))
    with running_server("--root", tmp_path) as (process, url):
        machine.write(folder, mtu=9000)
        time.sleep(0.3)
        assert get(f"{url}/v1/nodes/eth0")["details"]["mtu"] == 1500
        process.send_signal(signal.SIGHUP)
        seconds_until(lambda: get(f"{url}/v1/nodes/eth0")["details"]["mtu"] == 9000)
