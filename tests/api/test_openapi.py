"""What clients do with /openapi.json: generate code from it, and run its examples."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from carto.api.middleware.access import AccessPolicy
from carto.queries.snapshot import Sources
from tests.support.machines import Machine
from tests.support.serving import client_for, running_server
from tests.support.shared import EXAMPLES, FIXTURES

USE_THE_CLIENT = """
import sys
from generated import Client
from generated.api.host import get_distance, get_nodes, get_nodes_name
from generated.api.plan import post_plan
from generated.models import Job

client = Client(sys.argv[1])
print(*{type(node.details).__name__ for node in get_nodes.sync(client=client, type_="gpu").nodes})
print(len(get_nodes.sync(client=client).nodes))
print(get_distance.sync(client=client, from_="gpu0", to="gpu1").class_)
print(get_nodes_name.sync("gpu9", client=client).type_)
rank = post_plan.sync(client=client, body=Job(ranks=8)).ranks[5]
print(*rank.gpus, *post_plan.sync(client=client, body=Job(1, memory=rank.memory)).ranks[0].memory)
"""


def test_a_generated_client_lists_nodes_and_plans(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # it formats its code with ruff
    run = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}
    with running_server("--input", EXAMPLES / "server.json") as (_, url):
        generate = ["openapi-python-client", "generate", "--url", f"{url}/openapi.json"]
        options = ["--meta", "none", "--output-path", "generated", "--fail-on-warning"]
        subprocess.run([*generate, *options], check=True, **run)
        output = subprocess.check_output([sys.executable, "-c", USE_THE_CLIENT, url], **run)
    unknown = "urn:carto:error:unknown-node"
    assert output.splitlines() == ["GpuDetails", "695", "NVL", unknown, "gpu5 5"]


def run_examples(client):
    """The status of each route's example, sent as Swagger UI sends it."""
    statuses = {}
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items() if path != "/v1/events" else ():
            given = [p for p in operation["parameters"] if p["required"] or "example" in p]
            url = path.format(**{p["name"]: p["example"] for p in given})
            query = {p["name"]: p["example"] for p in given if p["in"] == "query"}
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            reply = client.request(method, url, params=query, json=body and body["example"])
            statuses[path] = reply.status_code
    return statuses


def odd_machine(root):
    """One CPU, which is not cpu0, on a node that is not numa0, and no devices."""
    machine = Machine(root, sockets=2, cores=1, threads=1)
    machine.write("sys/devices/system/cpu", online="1")
    machine.write("sys/devices/system/node", online="1")
    return machine.root


@pytest.mark.parametrize("fabric", ["topology.conf", "torus:2x2", "torus:2:a[1-2]"])
@pytest.mark.parametrize("machine", ["server", "guest", "odd"])
def test_every_example_runs_as_given(tmp_path, machine, fabric):
    saved = {"server": EXAMPLES / "server.json", "guest": FIXTURES / "qemu-b.tar.gz"}
    source = saved.get(machine) or odd_machine(tmp_path / "odd")
    (tmp_path / "hosts").mkdir()
    shutil.copy(EXAMPLES / "server.json", tmp_path / "hosts/only.json")
    fabric = fabric if ":" in fabric else str(EXAMPLES / fabric)
    sources = Sources(input=str(source), fabric=(fabric,), hosts=str(tmp_path / "hosts"))
    statuses = run_examples(client_for(sources.read()))
    # A torus has no switches to export.
    expected = {"/v1/fabric/export": 409} if ":" in fabric else {}
    assert {path: status for path, status in statuses.items() if status != 200} == expected


def test_without_a_fabric_or_cluster_only_their_examples_are_refused():
    statuses = run_examples(client_for(Sources().read()))
    refused = {path.split("/")[2] for path, status in statuses.items() if status != 200}
    assert (refused, set(statuses.values())) == ({"fabric", "cluster"}, {200, 409})


def test_the_host_routes_come_first(client):
    document = client.get("/openapi.json").json()
    sections = [op["tags"][0] for path in document["paths"].values() for op in path.values()]
    assert list(dict.fromkeys(sections)) == [tag["name"] for tag in document["tags"]]
    assert (sections[0], next(iter(document["paths"]))) == ("host", "/v1/nodes")


def test_a_server_with_a_token_names_no_host_to_those_without_it(tmp_path):
    shutil.copy(EXAMPLES / "server.json", tmp_path / "secret1.json")
    snapshot = Sources(fabric=("torus:2:secret[1-2]",), hosts=str(tmp_path)).read()
    assert "secret1" in client_for(snapshot).get("/openapi.json").text
    assert "secret" not in client_for(snapshot, AccessPolicy("sesame")).get("/openapi.json").text
