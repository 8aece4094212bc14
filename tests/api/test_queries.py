import os
import re

import msgspec
import psutil
import pytest

from carto.api import state
from carto.queries.snapshot import Snapshot
from tests.support.rules import shortest_paths
from tests.support.serving import client_for


def as_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def test_http_gives_the_python_answers(client, server):
    expected = {
        "/v1/nodes?type=gpu": {"nodes": server.nodes("gpu")},
        "/v1/nodes/mlx5_0": server.find_node("mlx5_0"),
        "/v1/distance?from=cpu0&to=mlx5_3%3A1": server.distance("cpu0", "mlx5_3"),
        "/v1/distances?from=GPU0&type=nic&limit=3": {
            "from": "gpu0",
            "distances": server.distances("gpu0", "nic", 3),
        },
        "/v1/nearest?cpus=0-7&type=nic": {"nearest": server.nearest(type="nic", cpus="0-7")},
        "/v1/matrix?rows=gpu&columns=eth0,memory": server.matrix("gpu", "eth0,memory"),
        "/v1/graph?type=gpu&routes=false": server.graph("gpu", routes=False),
        "/v1/graph?type=&format=": server.graph(),
    }
    for url, answer in expected.items():
        assert client.get(url).json() == as_json(answer), url


def test_the_fixed_names(client):
    assert client.get("/healthz").status_code == 200
    host = client.get("/v1/host").json()
    assert (host["hostname"], host["counts"]["cpu"], host["generation"]) == ("synthetic", 384, 1)
    route = client.get("/v1/distance?from=gpu0&to=gpu0").json()
    assert route == {
        "from": "gpu0",
        "to": "gpu0",
        "distance": 0,
        "class": "SELF",
        "bandwidth_gbps": None,
        "path": ["gpu0"],
        "usable": True,
        "reason": None,
    }


def test_served_distances_follow_from_the_export(client):
    export = client.get("/v1/graph").json()
    for source in ("cpu0", "gpu3", "eth0", "socket1"):
        served = client.get(f"/v1/distances?from={source}").json()["distances"]
        assert {e["name"]: e["distance"] for e in served} | {source: 0} == shortest_paths(
            export, source
        )


@pytest.mark.parametrize(
    ("url", "status", "detail"),
    [
        ("/v1/nodes/gpu9", 404, "close matches: gpu"),
        ("/v1/nodes/a/%ff%00", 404, "no node"),
        ("/v1/nodes?type=gpus", 422, "valid types are cpu, .*nic"),
        ("/v1/nodes?typ=gpu", 422, "'typ'; valid ones are type, format"),
        ("/v1/nodes?typ=", 422, "'typ'"),
        ("/v1/nodes?type=gpu&type=nic", 422, "twice"),
        ("/v1/nodes?format=xml", 422, "json, text"),
        ("/v1/distance?from=cpu0", 422, "'to' is missing"),
        ("/v1/distances?from=cpu0&limit=-1", 422, "limit: .*>= 0"),
        ("/v1/nearest?from=cpu0&cpus=1", 422, "exactly one"),
        ("/v1/nearest?cpus=0-999999999", 413, "highest id"),
        ("/v1/nearest?pid=1", 409, "live machine"),
        ("/v1/matrix?rows=gpus", 422, "valid types"),
        ("/v1/matrix?rows=gpu9", 404, "close matches"),
        ("/v1/distanse", 404, "/v1/distance"),
    ],
)
def test_errors_name_their_cause(client, url, status, detail):
    response = client.get(url)
    assert (response.status_code, response.headers["content-type"]) == (
        status,
        "application/problem+json",
    )
    assert re.search(detail, response.json()["detail"])


def test_methods(client):
    assert client.head("/v1/host").status_code == 200
    assert client.post("/v1/host").json()["status"] == 405


def test_etags(client):
    tag = client.get("/v1/nodes").headers["etag"]
    assert client.get("/v1/nodes", headers={"If-None-Match": tag}).status_code == 304
    assert client.get("/v1/nodes?type=gpu", headers={"If-None-Match": tag}).status_code == 200


def test_text_tables(client):
    response = client.get("/v1/nearest?from=gpu0&type=nic&format=text")
    assert response.headers["content-type"].startswith("text/plain")
    assert response.text.splitlines()[1].split() == ["mlx5_0:1", "infiniband", "43", "PIX", "400"]


def test_the_cache_is_bounded_in_bytes(server, monkeypatch):
    monkeypatch.setattr(state, "CACHE_BYTES", 20_000)
    served = state.State(Snapshot(loaded_host=server))
    client = client_for(served)
    for cpu in range(100):
        assert client.get(f"/v1/distance?from=cpu0&to=cpu{cpu}").json()["to"] == f"cpu{cpu}"
    assert 0 < len(served.cache.responses) < 25


def test_openapi_is_typed_and_the_docs_need_no_internet(client):
    document = client.get("/openapi.json").json()
    operation = document["paths"]["/v1/distance"]["get"]
    assert [p["name"] for p in operation["parameters"]] == ["from", "to", "format"]
    assert operation["parameters"][0]["schema"]["examples"] == ["cpu0"]
    assert "class" in document["components"]["schemas"]["Route"]["required"]
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert links
    assert all(url.startswith("/") and client.get(url).status_code == 200 for url in links)


def test_a_large_matrix_comes_from_a_worker_process(client, server):
    response = client.get("/v1/matrix?rows=cpu,core")
    assert response.json() == as_json(server.matrix("cpu,core"))
    assert "etag" in response.headers


def test_a_process_that_moves_gets_a_new_answer(server, monkeypatch):
    client = client_for(Snapshot(loaded_host=server, live=True))

    def nearest_memory(cpu):
        monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda process: [cpu])
        return client.get(f"/v1/nearest?pid={os.getpid()}&type=memory").json()["nearest"]

    for cpu in (0, 24):
        assert nearest_memory(cpu) == as_json(server.nearest(f"cpu{cpu}", "memory"))
