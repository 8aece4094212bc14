import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from http.client import HTTPConnection
from pathlib import Path

import psutil

from carto.api.state import State
from carto.api.workers import processes
from carto.api.workers.threads import ThreadPool
from carto.queries.snapshot import Snapshot
from tests.support.serving import client_for, code_of, running_server
from tests.support.shared import EXAMPLES

SERVER = EXAMPLES / "server.json"
QUICK = {"processes": {"cart": {"dims": [4]}}, "machine": {"torus": {"dims": [4]}}}
LONG = {
    "processes": {"cart": {"dims": [1009, 1013]}},
    "machine": {"torus": {"dims": [101, 101, 101]}},
}


def send(url, path, body=None):
    connection = HTTPConnection(url.removeprefix("http://"), timeout=60)
    connection.request("POST" if body else "GET", path, body and json.dumps(body))
    return connection


def receive(connection):
    try:
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def paused_workers(server, count):
    """Stopped, they stand for maps that take as long as a test needs."""

    def started():
        children = psutil.Process(server.pid).children()
        workers = [child for child in children if "carto.api.workers.child" in child.cmdline()]
        return len(workers) == count and workers

    workers = wait_for(started)
    for worker in workers:
        worker.suspend()
    return workers


def test_running_maps_stall_nothing_are_bounded_and_end_with_the_server():
    with running_server("--input", SERVER) as (server, url), ThreadPoolExecutor(80) as threads:
        waiting = [send(url, "/v1/map", LONG) for _ in range(processes.MAX_ISOLATED_QUERIES + 1)]
        workers = paused_workers(server, processes.MAX_WORKERS)
        replies = as_completed([threads.submit(receive, each) for each in waiting])
        status, problem = next(replies).result()
        assert (status, problem["type"]) == (429, "urn:carto:error:busy")
        assert receive(send(url, "/v1/distance?from=cpu0&to=gpu0"))[0] == 200
        assert receive(send(url, "/v1/plan", {"ranks": 2}))[0] == 200  # a slow query

        server.terminate()
        assert server.wait(30) == 0
        assert not any(worker.is_running() for worker in workers)
        outcomes = {(status, body["type"]) for status, body in (r.result() for r in replies)}
        assert outcomes == {(503, "urn:carto:error:shutting-down")}
        assert "Traceback" not in server.stderr.read()


def test_a_lost_worker_or_client_costs_only_its_own_request():
    with running_server("--input", SERVER) as (server, url):
        connection = send(url, "/v1/map", LONG)
        paused_workers(server, 1)[0].kill()
        status, problem = receive(connection)
        assert (status, problem["type"]) == (503, "urn:carto:error:worker-failed")
        assert "the worker process ended (Killed)" in problem["detail"]

        connection = send(url, "/v1/map", LONG)
        (worker,) = paused_workers(server, 1)
        connection.close()
        wait_for(lambda: not worker.is_running())
        assert receive(send(url, "/v1/map", QUICK))[1]["slots"] == [0, 1, 2, 3]
        assert "numpy" not in Path(f"/proc/{server.pid}/maps").read_text()


def test_an_idle_worker_ends(monkeypatch):
    monkeypatch.setattr(processes, "IDLE_S", 0.3)
    before = set(psutil.Process().children())
    assert client_for(Snapshot()).post("/v1/map", json=QUICK).status_code == 200
    wait_for(lambda: before.issuperset(psutil.Process().children()))


def test_a_large_body_is_answered_by_a_worker_from_the_latest_snapshot(server):
    state, body = State(Snapshot()), b'{"ranks": 2}'
    client = client_for(state)
    assert code_of(client.post("/v1/plan", content=body + b" " * (2 << 20))) == "no-host"
    state.update(loaded_host=server)
    answer = client.post("/v1/plan", content=body).content
    assert client.post("/v1/plan", content=body + b" " * (2 << 20)).content == answer


def test_a_crowd_with_one_slow_question_shares_one_answer():
    calls = []

    async def crowd():
        pool = ThreadPool()
        asking = (pool.run(lambda: calls.append(1) or "answer", "same") for _ in range(500))
        return await asyncio.gather(*asking)

    assert (asyncio.run(crowd()), calls) == (["answer"] * 500, [1])
