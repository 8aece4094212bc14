"""1,000 connections, slow clients, large matrices, maps and rescans, all at once for 15 s."""

import asyncio
import json
import random
import resource
import signal
import statistics
import time
from collections import Counter
from urllib.parse import urlsplit

import psutil

from benchmarks.measure import Figure, ms
from tests.support.machines import gpu_server
from tests.support.serving import running_server

SECONDS = 15
MAP = {"processes": {"cart": {"dims": [48, 32, 32]}}, "machine": {"torus": {"dims": [37, 37, 37]}}}


def request(path, body=None):
    content = json.dumps(body) if body else ""
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    return f"{head}Content-Length: {len(content)}\r\n\r\n{content}".encode()


class Crowd:
    def __init__(self, url, server):
        self.address = urlsplit(url).hostname, urlsplit(url).port
        self.server = psutil.Process(server.pid)
        self.end = time.monotonic() + SECONDS
        self.random = random.Random(1)
        self.outcomes, self.waits, self.sizes = {}, {}, []

    async def ask(self, kind, make_request, pause):
        outcomes = self.outcomes.setdefault(kind, Counter())
        await asyncio.sleep(self.random.random() * pause)
        reader, writer = await asyncio.open_connection(*self.address)
        while time.monotonic() < self.end:
            start = time.perf_counter()
            writer.write(make_request())
            try:
                head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), SECONDS)
                await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            except (OSError, EOFError) as error:
                outcomes[type(error).__name__] += 1
                break
            outcomes[int(head.split()[1])] += 1
            self.waits.setdefault(kind, []).append(time.perf_counter() - start)
            await asyncio.sleep(pause)
        writer.close()

    async def stall(self, sent):
        _, writer = await asyncio.open_connection(*self.address, limit=1024)
        writer.write(sent)
        await asyncio.sleep(SECONDS)
        writer.close()

    async def rescan(self, machine):
        while time.monotonic() < self.end:
            state = ("1: DOWN", "4: ACTIVE")[len(self.sizes) % 2]
            machine.write("sys/class/infiniband/mlx5_0/ports/1", state=state)
            self.server.send_signal(signal.SIGHUP)
            self.sizes.append(self.server.memory_info().rss)
            await asyncio.sleep(1)

    async def run(self, machine):
        def cpu():
            return self.random.randrange(384)

        simple = [
            lambda: request(f"/v1/distance?from=cpu{cpu()}&to=cpu{cpu()}"),
            lambda: request(f"/v1/nearest?cpus={cpu()}&type=nic"),
            lambda: request(f"/v1/distances?from=cpu{cpu()}&type=gpu"),
        ]
        large = "/v1/matrix?rows=cpu,core&columns=cpu,core,cpu"
        await asyncio.gather(
            self.rescan(machine),
            *(self.ask("simple queries", simple[index % 3], 1) for index in range(1000)),
            *(self.ask("whole graphs", lambda: request("/v1/graph"), 2) for _ in range(100)),
            *(self.ask("large matrices", lambda: request(f"{large}{cpu()}"), 1) for _ in range(8)),
            *(self.ask("maps", lambda: request("/v1/map", MAP), 1) for _ in range(12)),
            *(self.stall(b"GET /v1/nodes HTTP/1.1\r\nHo") for _ in range(200)),
            *(self.stall(request("/v1/graph") * 40) for _ in range(50)),
        )


def run(scratch):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    machine = gpu_server(scratch / "server")
    with running_server("--input", machine.root) as (server, url):
        crowd = Crowd(url, server)
        asyncio.run(crowd.run(machine))
    for kind, outcomes in crowd.outcomes.items():
        waits = crowd.waits.get(kind, [SECONDS]) * 2  # quantiles need two
        tail = statistics.quantiles(waits, n=100, method="inclusive")[-1]
        counts = ", ".join(f"{count:,} x {outcome}" for outcome, count in outcomes.items())
        took = f"median {ms(statistics.median(waits))}, 99% {ms(tail)}"
        yield Figure(kind, took, result=counts, goal="200 or 429")
    yield Figure("the server's peak memory", f"{max(crowd.sizes) / 2**20:.0f} MiB")
