"""HTTP and the command line give Python's answers."""

import json
import subprocess
import sys

import msgspec
import pytest

import carto
from carto.queries.snapshot import Snapshot
from tests.support.serving import carto_command, client_for, running_server
from tests.support.shared import EXAMPLES

DUMP = EXAMPLES / "fabric.ibnetdiscover"
FABRIC = carto.load_fabric(DUMP)

QUESTIONS = [
    ("find -t switch", "nodes?type=switch", {"nodes": FABRIC.nodes("switch")}),
    ("find N02", "nodes/N02", FABRIC.find_node("n02")),
    ("distance n01 n05", "distance?from=n01&to=n05", FABRIC.distance("n01", "n05")),
    (
        "distances n01 -t host -n 4",
        "distances?from=n01&type=host&limit=4",
        {"from": "n01", "distances": FABRIC.distances("n01", "host", 4)},
    ),
    (
        "select 2 --candidates n[01-05]",
        {"count": 2, "candidates": "n[01-05]"},
        {"hosts": "n[01-02]", "names": FABRIC.select(2, "n[01-05]"), "max_cables": 2, "faulty": []}
        | {"ranks": 1, "groups": []},
    ),
    ("export", "export", FABRIC.hierarchy()),
    ("check --hosts n[09-10]", "check?hosts=n[09-10]", {"findings": FABRIC.check("n[09-10]")}),
]


def asked(client, request):
    if isinstance(request, dict):
        return client.post("/v1/fabric/select", json=request)
    return client.get(f"/v1/fabric/{request}")


@pytest.fixture(scope="module")
def served(server):
    return client_for(Snapshot(loaded_host=server, loaded_fabric=FABRIC))


@pytest.fixture(scope="module")
def url():
    with running_server("--input", DUMP.with_name("server.json"), "--fabric", DUMP) as (_, url):
        yield url


@pytest.mark.parametrize(("command", "request_", "answer"), QUESTIONS)
def test_all_ways_agree(served, url, command, request_, answer):
    expected, words = json.loads(msgspec.json.encode(answer)), ["fabric", *command.split()]
    assert asked(served, request_).json() == expected
    assert json.loads(carto_command(*words, "--fabric", DUMP, "--json").stdout) == expected
    local, remote = carto_command(*words, "--fabric", DUMP), carto_command(*words, "--url", url)
    assert local.stdout == remote.stdout != ""
    assert local.exit_code == remote.exit_code == command.startswith("check")


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ("nodes/n1", 404, "close matches: n01"),
        ("nodes?type=gpu", 422, "host, switch"),
        ({"count": 10}, 409, "only 9"),
        ({"count": 1, "candidates": ""}, 409, "only 0"),
        ({"count": 1, "candidates": []}, 409, "only 0"),
        ({"count": 0}, 422, "count"),
        ({"count": 1, "candidates": "n[1-"}, 422, "bracket"),
        ({"count": 1, "candidates": "n[1-999999999]"}, 413, "limit of 1,048,576"),
    ],
)
def test_errors(served, request_, status, cause):
    response = asked(served, request_)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True)


@pytest.mark.parametrize("request_", [request_ for _, request_, _ in QUESTIONS])
def test_without_a_fabric(client, request_):
    response = asked(client, request_)
    assert (response.status_code, "--fabric" in response.json()["detail"]) == (409, True)


def test_no_free_hosts_is_not_all_hosts():
    assert carto_command("fabric", "select", 1, "--candidates", "", "--fabric", DUMP).exit_code == 1


def test_candidates_from_a_pipe():
    command = [
        sys.executable,
        "-m",
        "carto",
        "fabric",
        "select",
        "2",
        "--candidates=-",
        "--fabric",
        DUMP,
    ]
    assert subprocess.check_output(command, input=b"n01\nn07\r\nn09\n") == b"n[07,09]\n"


def test_export_spares_its_source(save):
    path = save(DUMP.read_text())
    assert carto_command("fabric", "export", "--fabric", path, "-o", path).exit_code == 2
    assert path.read_text() == DUMP.read_text()


def test_an_unreachable_host_is_a_negative_answer(save):
    path = save("SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2")
    done = carto_command("fabric", "distance", "n1", "n2", "--fabric", path)
    assert (done.exit_code, "unreachable" in done.stdout) == (1, True)
