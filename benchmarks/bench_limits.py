"""Every route's costliest requests, alone and in crowds, under a memory cap, with /healthz polled.

It needs root, to make a cgroup below its own, and ends with an error if a goal is missed.
"""

import os
import resource
import socket
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import msgspec

import carto
from benchmarks.costly_requests import FABRIC, HOSTS, Request, costly_requests
from benchmarks.measure import Figure, ms
from carto.api.memory import MemoryBudget
from tests.support.clusters import save
from tests.support.machines import gpu_server
from tests.support.serving import running_server

MIB = 1 << 20
AGENT_CAP, UNIT_CAP = 256 * MIB, 2048 * MIB  # as in deploy/
SERVER_GOAL = 200 * MIB
HEALTH_GOAL_S = 1  # the kubelet's default timeout
CROWD_PATIENCE_S = 3
MILLION_RANKS = {
    "processes": {"cart": {"dims": [1009, 1013]}},
    "machine": {"torus": {"dims": [101, 101, 101]}},
}
LARGE_JOBS = [
    Request("", "/v1/map", msgspec.json.encode(MILLION_RANKS)),
    Request("", "/v1/cart/get", b'{"cart": {"dims": [2048, 1024, 1, 1]}}'),
    Request("", "/v1/fabric/nodes"),
]


class Cgroup:
    """Version 1 if the memory controller is mounted that way, or else version 2."""

    def __init__(self):
        lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
        paths = {controllers: path for _, controllers, path in lines}
        self._v1 = "memory" in paths
        own = f"memory{paths['memory']}" if self._v1 else paths[""].lstrip("/")
        self.folder = Path("/sys/fs/cgroup", own, f"carto-bench-{os.getpid()}")

    @contextmanager
    def capped(self, cap):
        self.folder.mkdir()
        try:
            self._file("memory.limit_in_bytes", "memory.max").write_text(str(cap))
            yield self
        finally:
            while (self.folder / "cgroup.procs").read_text():
                time.sleep(0.1)
            self.folder.rmdir()

    def enter(self):
        (self.folder / "cgroup.procs").write_text("0")

    def peak(self):
        return int(self._file("memory.max_usage_in_bytes", "memory.peak").read_text())

    def kills(self):
        words = self._file("memory.oom_control", "memory.events").read_text().split()
        return int(words[words.index("oom_kill") + 1])

    def _file(self, v1, v2):
        return self.folder / (v1 if self._v1 else v2)


class Watched:
    """A server whose /healthz is polled, on a new connection each time as a kubelet does."""

    def __init__(self, server, url):
        self._server, self._address = server, url.removeprefix("http://")
        self._waits = []
        self.worst_s, self.health = 0, Counter()

    def poll(self, stop):
        while not stop.wait(0.02):
            start = time.perf_counter()
            self.health[self.ask(Request("", "/healthz"))] += 1
            self._waits.append(time.perf_counter() - start)

    def ask(self, request, patience_s=300):
        with closing(HTTPConnection(self._address, timeout=patience_s)) as connection:
            try:
                connection.request("POST" if request.body else "GET", request.url, request.body)
                response = connection.getresponse()
                if response.status != 200:
                    code = msgspec.json.decode(response.read())["type"].rpartition(":")[2]
                    return f"{response.status} {code}"
                while request.route != "/v1/events" and response.read(MIB):
                    pass
                return "cut short" if response.length else "200"
            except (OSError, HTTPException) as error:
                return "abandoned" if isinstance(error, TimeoutError) else "disconnected"

    def crowd(self, requests, clients, patience_s=CROWD_PATIENCE_S):
        with ThreadPoolExecutor(clients) as threads:
            return Counter(threads.map(lambda each: self.ask(each, patience_s), requests))

    def hold(self, count, sent):
        """Connections that send this and then neither send nor read."""
        host, _, port = self._address.rpartition(":")
        with ExitStack() as stack:
            for _ in range(count):
                with suppress(OSError):
                    stack.enter_context(socket.create_connection((host, port), 5)).sendall(sent)
            time.sleep(CROWD_PATIENCE_S)
        return Counter({"held": count})

    def paths(self):
        with closing(HTTPConnection(self._address)) as connection:
            connection.request("GET", "/openapi.json")
            return set(msgspec.json.decode(connection.getresponse().read())["paths"])

    def peak(self):
        words = Path(f"/proc/{self._server.pid}/status").read_text().split()
        return int(words[words.index("VmHWM:") + 1]) << 10

    def figure(self, what, outcomes, start):
        took = time.perf_counter() - start
        seen = len(self._waits)
        while len(self._waits) == seen:  # a poll that was held up counts for this row
            time.sleep(0.005)
        worst, self._waits = max(self._waits), []
        self.worst_s = max(self.worst_s, worst)
        counts = ", ".join(f"{count} x {outcome}" for outcome, count in outcomes.items())
        measured = f"{ms(took)}; /healthz {ms(worst)}; server's peak {self.peak() // MIB} MiB"
        return Figure(what, measured, result=counts)


def crowds(server, requests, cap):
    def post(size):
        return b"POST /v1/plan HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % size

    get = b"GET /v1/graph HTTP/1.1\r\nHost: localhost\r\n"
    small = [request for request in requests if len(request.body or "") < MIB]
    largest = MemoryBudget(cap).bodies
    upload = Request("", "/v1/cart/rank", b'{"coords":[' + b"[]," * (largest // 3 - 10))
    cart = b'{"cart": {"dims": [400, 400]}}'
    unread = post(len(cart)).replace(b"plan", b"cart/coords") + cart
    hosts = [
        Request("", f"/v1/cluster/hosts/n{number}/nearest?cpus=0-383")
        for number in range(1, HOSTS + 1)
    ]
    return {
        "all small requests twice, from 100 impatient clients": lambda: server.crowd(
            small * 2, 100
        ),
        f"40 bodies of {largest // MIB} MiB at once": lambda: server.crowd([upload] * 40, 40),
        "60 clients that never read 1.5 MB": lambda: server.hold(60, unread * 4),
        "a search from every CPU of every host": lambda: server.crowd(hosts, 4, 300),
        "6,000 silent connections": lambda: server.hold(6000, b""),
        "4,000 unfinished heads of 59 KB": lambda: server.hold(4000, get + b"X: " + b"y" * 59_000),
        "1,000 unfinished heads of 490 lines": lambda: server.hold(1000, get + b"X:y\r\n" * 490),
        "4,000 unfinished bodies": lambda: server.hold(4000, post(16_384) + b" " * 16_000),
        "100 clients that pipeline and never read": lambda: server.hold(
            100, (get + b"\r\n") * 1000
        ),
    }


def run(scratch):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    machine, requests = gpu_server(scratch / "server"), list(costly_requests())
    hosts = save(scratch / "hosts", carto.load(machine.root).graph(), *range(1, HOSTS + 1))
    options = "--input", machine.root, "--fabric", FABRIC, "--hosts", hosts
    yield from under_cap(AGENT_CAP, options, requests, requests, ("200", "4"))
    yield from under_cap(UNIT_CAP, options, requests, LARGE_JOBS, ("200",))


def under_cap(cap, options, requests, singles, expected):
    yield Figure(f"**Under {cap // MIB:,} MiB**", "")
    with ExitStack() as stack:
        cgroup = stack.enter_context(Cgroup().capped(cap))
        server = Watched(*stack.enter_context(running_server(*options, preexec_fn=cgroup.enter)))
        if missing := server.paths() - {request.route for request in requests}:
            sys.exit(f"costly_requests.py has nothing for {sorted(missing)}")
        stop = threading.Event()
        (poller := threading.Thread(target=server.poll, args=[stop])).start()
        stack.callback(poller.join)
        stack.callback(stop.set)
        unclear = 0
        for request in singles:
            start, what = time.perf_counter(), f"{request.url[:60]} {len(request.body or ''):,} B"
            outcome = server.ask(request)
            unclear += not outcome.startswith(expected)
            yield server.figure(what, Counter([outcome]), start)
        for what, crowd in crowds(server, requests, cap).items():
            start = time.perf_counter()
            yield server.figure(what, crowd(), start)
        failed = server.health.total() - server.health["200"]
        goals = [
            ("the server's peak memory, MiB", server.peak() / MIB, SERVER_GOAL / MIB),
            ("the cgroup's peak memory, MiB", cgroup.peak() / MIB, cap / MIB),
            ("processes that the kernel killed", cgroup.kills(), 0),
            ("single requests with an unexpected status", unclear, 0),
            ("the slowest /healthz, ms", server.worst_s * 1000, HEALTH_GOAL_S * 1000),
            (f"failures among {server.health.total():,} polls", failed, 0),
        ]
    for what, value, goal in goals:
        yield Figure(what, f"{value:,.0f}", goal=f"at most {goal:,.0f}")
    if missed := [what for what, value, goal in goals if value > goal]:
        sys.exit(f"missed: {'; '.join(missed)}")
