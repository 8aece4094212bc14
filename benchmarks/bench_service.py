"""The sidecar, on the synthetic server, with and without NVSwitches."""

import os
import random
import re
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path
from urllib.request import urlopen

import psutil

import carto
from benchmarks.bench_discovery import hwloc_environment
from benchmarks.measure import Figure, command, medians, ms
from tests.support.machines import gpu_server
from tests.support.serving import running_server
from tests.support.shared import EXAMPLES

SWITCHED = EXAMPLES / "server.json"
NEAREST = "/v1/nearest?from=gpu0&type=nic"
EACH_LINE = """
local paths, index = {}, 0
function init() for line in io.lines("%s") do paths[#paths + 1] = wrk.format("GET", line) end end
function request() index = index %% #paths + 1; return paths[index] end
"""


def wrk(url, *options):
    """The number of requests made, and their rate."""
    arguments = ["wrk", "-t1", "-c16", "-d3s", *map(str, options), url]
    report = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    count, rate = re.search(r"(?s)(\d+) requests in.*Requests/sec:\s*([0-9.]+)", report).groups()
    return int(count), float(rate)


def cpu_seconds(pid):
    """Finer than the clock ticks that psutil reports."""
    stats = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in stats) / 1e9


def load(server, url, *options):
    """Requests per second, and the server's microseconds of CPU for each."""
    before = cpu_seconds(server.pid)
    count, rate = wrk(url, *options)
    return rate, (cpu_seconds(server.pid) - before) / count * 1e6


@contextmanager
def empty_server():
    """Yields the process and its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = (
        f"--port {port} --log-level error --lifespan off --no-proxy-headers --no-server-header"
    )
    uvicorn = [sys.executable, "-m", "uvicorn", "benchmarks.empty_app:app", "--no-date-header"]
    with subprocess.Popen([*uvicorn, "--no-access-log", *options.split()]) as process:
        try:
            time.sleep(2)
            yield process, f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def pair_scripts(root, scratch, rounds):
    """wrk scripts that each ask every pair of nodes, in an order of their own."""
    names = [node.name for node in carto.load(root).nodes()]
    paths = [f"/v1/distance?from={one}&to={other}" for one, other in permutations(names, 2)]
    random.Random(1).shuffle(paths)
    for index in range(rounds):
        (scratch / f"pairs{index}").write_text("\n".join(paths[index::rounds]))
        (scratch / f"{index}.lua").write_text(EACH_LINE % (scratch / f"pairs{index}"))
        yield scratch / f"{index}.lua"


def throughput(root, scratch, server, url, host=""):
    """The three loads take turns, so that all meet the same noise."""
    with empty_server() as empty:
        rounds = [
            (*load(*empty), *load(server, url + NEAREST), *load(server, url, "-s", script))
            for script in pair_scripts(root, scratch, 3)
        ]
    peer_rate, peer_cpu, *ours = map(statistics.median, zip(*rounds, strict=True))
    for what, (rate, cpu), goal in (
        ("repeated query", ours[:2], "0.7"),
        ("never-repeated pairs", ours[2:], "0.3"),
    ):
        peer = f"empty uvicorn {peer_rate:,.0f}/s"
        yield Figure(what + host, f"{rate:,.0f}/s", peer, f"{rate / peer_rate:.2f} of it", goal)
        peer, ratio = f"{peer_cpu:.1f} us", f"{peer_cpu / cpu:.2f} of its rate"
        yield Figure("  server CPU for each", f"{cpu:.1f} us", peer, ratio)


def one_question(root, url):
    environment = os.environ | hwloc_environment(root)
    curl, bare_curl, hwloc = medians(
        command("curl", "-sf", f"{url}/v1/nodes/gpu0"),
        command("curl", "--version"),
        command("hwloc-calc", "pci=0000:13:00.0", env=environment),
    )
    yield Figure(
        "one curl", ms(curl), f"hwloc-calc {ms(hwloc)}", f"{hwloc / curl:.1f}x as fast", "5x"
    )
    yield Figure("  of which curl's own start", ms(bare_curl))


def first_answer(root):
    start = time.perf_counter()
    with running_server("--input", root) as (_, url):
        urlopen(url + NEAREST).read()
        return time.perf_counter() - start


def run(scratch):
    root = gpu_server(scratch / "server").root
    start = statistics.median(first_answer(root) for _ in range(5))
    yield Figure("start to first answer", ms(start), goal="under 1 s")
    with running_server("--input", SWITCHED) as (server, url):
        yield from throughput(SWITCHED, scratch, server, url, ", with NVSwitches")
    with running_server("--input", root) as (server, url):
        yield from throughput(root, scratch, server, url)
        yield from one_question(root, url)
        process = psutil.Process(server.pid)
        memory = f"{process.memory_info().rss / 2**20:.0f} MiB"
        yield Figure("memory after that load", memory, goal="under 100 MiB")
