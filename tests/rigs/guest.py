"""The job for machine `a` of the QEMU rig. It takes devices away: never run it elsewhere."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import carto
from carto.probes.live.kernel_events import kernel_events
from tests.support.watching import get, polling, seconds_until

LIMIT_S = 2
CARTO = [sys.executable, "-m", "carto"]
CPU9, CARD = "/sys/devices/system/cpu/cpu9/online", "0000:c1:00.0"
STEPS = [  # the command, and what must then hold of the nodes
    (f"echo 0 > {CPU9}", lambda nodes: "cpu9" not in nodes),
    (f"echo 1 > {CPU9}", lambda nodes: "cpu9" in nodes),
    ("ip link set ens0 down", lambda n: not (n["ens0"]["usable"] or n["rxe0:1"]["usable"])),
    (f"echo 1 > /sys/bus/pci/devices/{CARD}/remove", lambda nodes: not ports_of_card(nodes)),
    ("echo 1 > /sys/bus/pci/rescan", lambda nodes: ports_of_card(nodes)),
]


def ports_of_card(nodes):
    return [n for n in nodes.values() if n["pci"] == CARD and n["details"].get("mac")]


@contextmanager
def server(*prefix, options=(), said=None):
    command = [*prefix, *CARTO, "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "serving on" in process.stderr.readline()
            yield process
        finally:
            process.terminate()
        assert process.wait() == 0
        lines = process.stderr.read().splitlines()
        assert (lines and all(said in line for line in lines)) if said else not lines, lines


def follow(steps):
    with polling("http://127.0.0.1:8000", pause=0.1) as graphs:
        for command, holds in steps:
            time.sleep(1.5)
            subprocess.run(command, shell=True, check=True)
            taken = seconds_until(lambda h=holds: h({n["name"]: n for n in graphs[-1]["nodes"]}))
            print(f"{taken:.2f} s after: {command}", flush=True)
            assert taken < LIMIT_S
    print(f"{len(graphs)} whole graphs, no error")


def as_a_pod():
    """With a network namespace of its own, to which the kernel sends no link events."""
    script = 'ip link set lo up; exec "$@"'
    os.makedirs("/host/sys")
    subprocess.run(["mount", "--bind", "/sys", "/host/sys"], check=True)
    ask = "curl -sf --unix-socket /tmp/carto localhost/v1/nodes/ens2"
    with server("unshare", "-n", "sh", "-c", script, "-", options=["--unix-socket", "/tmp/carto"]):
        time.sleep(12)  # until py-cpuinfo has ended
        subprocess.run("ip link set ens2 down", shell=True, check=True)
        taken = seconds_until(lambda: b'"usable":false' in subprocess.check_output(ask.split()))
    print(f"{taken:.2f} s after: ip link set ens2 down, seen from a pod")
    assert taken < LIMIT_S + 1  # emulation slows curl too


def after_an_overflow():
    """The server is stopped while events fill both its sockets. No poll reads an MTU."""
    flood = "for i in $(seq 400); do echo link set lo mtu $((60000 + i)); done | ip -batch -"
    with server(said="more events than fit") as process:
        time.sleep(12)  # until py-cpuinfo has ended
        process.send_signal(signal.SIGSTOP)
        for _ in range(2000):
            Path("/sys/class/net/lo/uevent").write_text("change")
        subprocess.run(f"{flood}; ip link set ens2 mtu 1400", shell=True, check=True)
        process.send_signal(signal.SIGCONT)
        url = "http://127.0.0.1:8000/v1/nodes/ens2"
        seconds_until(lambda: get(url)["details"]["mtu"] == 1400)
        time.sleep(3)
        subprocess.run("ip link set ens2 mtu 1300", shell=True, check=True)
        taken = seconds_until(lambda: get(url)["details"]["mtu"] == 1300)
    print(f"{taken:.2f} s after: ip link set ens2 mtu 1300, after an overflow")


def udev_hears():
    """The servers above had no libudev, which pyudev finds only through the linker's cache."""
    subprocess.run(["ldconfig", "-X"], check=True)
    with kernel_events() as (udev, _):
        assert "Monitor" in repr(udev.receive)
        subprocess.run(f"echo 0 > {CPU9}", shell=True, check=True)
        seconds_until(udev.consume)
    print("pyudev hears of a CPU without udevd")


def replay():
    subprocess.run("ip address add 10.1.2.3/24 dev ens2", shell=True, check=True)
    subprocess.run([*CARTO, "capture", "--keep-identifiers", "-o", "/out/a.tar.gz"], check=True)
    assert carto.load("/out/a.tar.gz").graph() == carto.discover().graph()
    print("the capture replays to the same graph")


if __name__ == "__main__":
    assert os.uname().nodename == "qemu-a", __doc__
    with server():
        seconds_until(lambda: get("http://127.0.0.1:8000/v1/host")["processor"], timeout_s=90)
        follow(STEPS)
    as_a_pod()
    udev_hears()
    after_an_overflow()
    replay()
