"""Load, port changes and rescans for ten minutes, or SOAK_SECONDS: memory must stay flat."""

import os
import signal
import statistics
import threading
import time
from urllib.request import urlopen

import psutil

from benchmarks.bench_service import pair_scripts, wrk
from benchmarks.measure import Figure, ms
from tests.support.machines import gpu_server
from tests.support.serving import running_server
from tests.support.watching import get, seconds_until


def mebibytes(process):
    return psutil.Process(process.pid).memory_info().rss / 2**20


def run(scratch):
    machine, seconds = gpu_server(scratch / "server"), float(os.environ.get("SOAK_SECONDS", 600))
    scripts = list(pair_scripts(machine.root, scratch, 16))
    end, sizes, delays, rates = time.monotonic() + seconds, [], [], []
    with (
        running_server("--input", machine.root) as (server, url),
        urlopen(f"{url}/v1/events") as stream,
    ):

        def load():
            while time.monotonic() < end:
                _, rate = wrk(url, "-s", scripts[len(rates) % len(scripts)])
                rates.append(rate)

        reader, loader = (threading.Thread(target=job, daemon=True) for job in (stream.read, load))
        reader.start()
        loader.start()
        while time.monotonic() < end:
            # A port, unlike a CPU, can go down without making any of the load's names unknown.
            state = ("1: DOWN", "4: ACTIVE")[len(delays) % 2]
            machine.write("sys/class/infiniband/mlx5_0/ports/1", state=state)
            delays.append(
                seconds_until(lambda: get(f"{url}/v1/host")["generation"] == len(delays) + 2)
            )
            server.send_signal(signal.SIGHUP)
            for path in ("/metrics", "/v1/graph", "/v1/matrix?rows=cpu&columns=gpu"):
                urlopen(url + path).read()
            time.sleep(2)
            sizes.append(mebibytes(server))
        loader.join()
        assert len(rates) >= seconds // 5, "the load failed"
        server.terminate()  # which ends the stream
        reader.join()
    fifth = max(len(sizes) // 5, 1)  # the first is left out: the caches fill
    early, late = max(sizes[fifth : 2 * fifth]), max(sizes[-fifth:])
    what = f"memory over {seconds:.0f} s at {statistics.median(rates):,.0f} requests/s"
    yield Figure(what, f"{early:.0f} to {late:.0f} MiB", goal="flat, under 100 MiB")
    what = f"a port's change shows under that load ({len(delays)} changes)"
    delay = f"{ms(statistics.median(delays))}, at worst {ms(max(delays))}"
    yield Figure(what, delay, goal="2 s")
