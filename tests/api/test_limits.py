"""No request may take the server's memory, or make a scheduler wait."""

import asyncio
import json
import threading
import tracemalloc
from contextlib import ExitStack, closing
from select import select

import httpx2 as httpx
import psutil
import pytest

import carto
from benchmarks.costly_requests import costly_requests
from carto.api.memory import MemoryBudget, cgroup_limit
from carto.api.workers.threads import MAX_THREADS, ThreadPool
from carto.cluster.names import NEEDS_ANNOTATION
from carto.queries.snapshot import Snapshot, Sources
from tests.api.test_workers import LONG, paused_workers, receive, send, wait_for
from tests.support.serving import client_for, code_of, running_python
from tests.support.shared import EXAMPLES, ROOT

MIB = 1 << 20
SERVER = """
from carto.api import memory
from carto.cli import main
memory.cgroup_limit = lambda: %r
main(["serve", "--port", "0", "--input", "examples/server.json", "--fabric", "torus:128x128x64"])
"""
NEEDY_POD = {"metadata": {"name": "p", "annotations": {NEEDS_ANNOTATION: "{}"}}}


def server_under(limit):
    return running_python("-c", SERVER % limit, cwd=ROOT)


def peak_memory(server):
    with open(f"/proc/{server.pid}/status") as lines:
        return next(int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM"))


@pytest.mark.parametrize(
    ("cgroup", "files", "limit"),
    [
        ("0::/", {"memory.max": 256}, 256),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 512, "a/b/memory.high": 600}, 512),
        ("0::/a", {"a/memory.max": "max"}, None),
        ("4:memory:/docker/x\n0::/", {"memory/memory.limit_in_bytes": 256}, 256),
        ("4:cpu,memory:/a", {"memory/a/memory.limit_in_bytes": 9223372036854771712}, None),
        ("", {}, None),
    ],
)
def test_the_limit_comes_from_the_cgroup(tmp_path, cgroup, files, limit):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": cgroup}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_limit(tmp_path) == limit


def test_without_a_limit_workers_have_no_cap():
    assert (MemoryBudget(None).workers(), MemoryBudget(None).bodies) == (None, 64 * MIB)


def test_every_route_has_a_costly_request():
    paths = client_for(Snapshot()).get("/openapi.json").json()["paths"]
    assert {request.route for request in costly_requests()} == set(paths)


def test_a_query_past_the_cap_fails_alone():
    with server_under(256 * MIB) as (server, url), httpx.Client(base_url=url, timeout=60) as http:
        refusal = http.post("/v1/cart/get", json={"cart": {"dims": [2048, 1024, 1, 1]}})
        assert (refusal.status_code, code_of(refusal)) == (413, "out-of-memory")
        assert "128 MiB" in refusal.json()["detail"]
        small = {"processes": {"cart": {"dims": [4, 4]}}, "machine": {"torus": {"dims": [1 << 24]}}}
        assert http.post("/v1/map", json=small).status_code == 200
        assert code_of(http.post("/v1/plan", content=b" " * (17 * MIB))) == "too-large"
        assert peak_memory(server) < 100 * MIB


def test_a_query_that_outgrows_its_share_gets_all_the_memory():
    with server_under(720 * MIB) as (server, url):
        cart = {"cart": {"dims": [2048, 1024, 1, 1]}}
        answer = httpx.post(f"{url}/v1/cart/coords", json=cart, timeout=60)
        assert answer.content.endswith(b"[2047,1022,0,0],[2047,1023,0,0]]}\n")
        assert peak_memory(server) < 80 * MIB  # the 28 MiB of the answer only passed through


def test_a_streamed_answer_has_an_etag():
    client = client_for(Sources(fabric=("torus:32x32x32",)).read(host=False))
    answer = client.get("/v1/fabric/nodes")
    assert (len(answer.content) > 2 * MIB, len(answer.json()["nodes"])) == (True, 32**3)
    again = client.get("/v1/fabric/nodes", headers={"if-none-match": answer.headers["etag"]})
    assert (again.status_code, again.content) == (304, b"")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/cart/get", {"cart": {"dims": [512, 512]}}),
        ("/v1/cart/coords", {"cart": {"dims": [512, 512]}}),
        ("/v1/cart/shift", {"cart": {"dims": [512, 512]}, "direction": 0}),
        ("/v1/cart/sub", {"cart": {"dims": [512, 512]}, "remain_dims": [False, False]}),
        ("/v1/cart/create", {"cart": {"dims": [512, 512]}, "size": 1 << 18}),
        ("/v1/torus/coords", {"torus": {"dims": [512, 512]}}),
        ("/v1/folding/topology", {"lens": [1 << 18], "ranks": [0]}),
        ("/v1/folding/peel", {"lens": [2] * 17}),
        ("/v1/folding/peel-permutations", {"lens": [2, 3, 5, 7, 11, 13, 17]}),
        ("/v1/folding/find", {"lens": [], "shapes": [[]] * 200_000}),
        ("/v1/fabric/select", {"count": 100_000}),
        ("/v1/cluster/fit", {"candidates": "x[1-100000]"}),
        ("/v1/fabric/check?hosts=x[1-200000]", None),
        ("/v1/fabric/nodes", None),
        ("/v1/fabric/distances?from=node0", None),
    ],
)
def test_large_answers_are_not_built_in_the_server(large_client, path, body):
    content = body and json.dumps(body).encode()
    tracemalloc.start()
    try:
        answer = large_client.request("POST" if body else "GET", path, content=content)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert answer.status_code == 200
    assert peak < 2 * MIB + 3 * len(answer.content)  # the test's own client holds copies


@pytest.fixture(scope="module")
def large_client(tmp_path_factory):
    hosts = tmp_path_factory.mktemp("hosts")
    (hosts / "n01.json").write_bytes((EXAMPLES / "server.json").read_bytes())
    client = client_for(Sources(fabric=("torus:50x50x40",), hosts=str(hosts)).read(host=False))
    client.get("/healthz")
    return client


def test_a_small_map_on_a_long_ring_takes_little_memory():
    carto.map_ranks(carto.Cart([2]), carto.Torus([2]))  # which imports numpy
    tracemalloc.start()
    try:
        mapping = carto.map_ranks(carto.Cart([4, 4]), carto.Torus([1 << 24]))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 16 * MIB
    assert mapping.cost == carto.map_ranks(carto.Cart([4, 4]), carto.Torus([1 << 10])).cost


def test_abandoned_arithmetic_is_dropped_and_never_delays_a_scheduler():
    peel = {"lens": [2, 3, 5, 7, 11, 13, 17, 19]}
    with server_under(None) as (server, url):
        with ExitStack() as stack:
            for _ in range(70):
                stack.enter_context(closing(send(url, "/v1/folding/peel-permutations", peel)))
            paused_workers(server, 2)
            assert receive(send(url, "/v1/check"))[0] == 200
            assert receive(send(url, "/filter", {"Pod": NEEDY_POD, "NodeNames": ["a"]}))[0] == 200
        wait_for(lambda: not psutil.Process(server.pid).children())
        assert receive(send(url, "/v1/folding/peel", {"lens": [2] * 14}))[0] == 200


@pytest.mark.parametrize(("limit", "workers"), [(None, 2), (256 * MIB, 1)])
def test_a_large_question_of_a_scheduler_does_not_wait_for_maps(limit, workers):
    names = [f"n{number}" for number in range(150_000)]
    with server_under(limit) as (server, url), ExitStack() as stack:
        for _ in range(3):
            stack.enter_context(closing(send(url, "/v1/map", LONG)))
        paused_workers(server, workers)
        status, answer = receive(send(url, "/filter", {"Pod": {}, "NodeNames": names}))
        assert (status, answer["NodeNames"]) == (200, names)


def test_a_preempted_query_runs_again():
    with server_under(256 * MIB) as (server, url):
        peeling = send(url, "/v1/folding/peel", {"lens": [2] * 16})
        paused_workers(server, 1)
        assert receive(send(url, "/filter", {"Pod": {}, "NodeNames": ["n"] * 60_000}))[0] == 200
        assert len(receive(peeling)[1]["shapes"]) == 1 << 15


def test_a_query_that_is_displaced_too_often_is_told_to_come_back():
    with server_under(256 * MIB) as (_, url):
        mapping, urgent = send(url, "/v1/map", LONG), {"Pod": {}, "NodeNames": ["n"] * 60_000}
        wait_for(
            lambda: receive(send(url, "/filter", urgent)) and select([mapping.sock], [], [], 0)[0]
        )
        assert receive(mapping)[0] == 429


def test_queued_work_is_dropped_with_its_last_caller():
    ran, proceed = [], threading.Event()

    async def scenario():
        pool = ThreadPool()
        busy = [asyncio.create_task(pool.run(proceed.wait, n + 1)) for n in range(MAX_THREADS)]
        callers = [
            asyncio.create_task(pool.run(lambda key=key: ran.append(key), key))
            for key in ("left", "shared", "shared")
        ]
        await asyncio.sleep(0.01)
        callers[0].cancel()
        callers[1].cancel()
        await asyncio.sleep(0.01)
        proceed.set()
        await asyncio.gather(*busy, callers[2])

    asyncio.run(scenario())
    assert ran == ["shared"]
