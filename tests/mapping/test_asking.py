import json
import os
import pty
import subprocess
import sys

import msgspec
import pytest

import carto
from carto.mapping import reorder
from carto.queries.snapshot import Snapshot
from tests.support.serving import carto_command, client_for
from tests.support.shared import EXAMPLES

GRID = {"cart": {"dims": [7, 5], "periods": [True, False], "weights": [1, 2]}}
TORUS = {"torus": {"dims": [3, 3, 2], "ranks_per_node": 2}}
TREE = {"tree": {"levels": [{"count": 6, "cost": 9}, {"count": 6, "cost": 1}]}}


@pytest.fixture(scope="module")
def snapshot():
    fabric = carto.load_fabric(EXAMPLES / "topology.conf")
    return Snapshot(loaded_host=carto.load(EXAMPLES / "server.json"), loaded_fabric=fabric)


@pytest.fixture(scope="module")
def client(snapshot):
    return client_for(snapshot)


@pytest.mark.parametrize(
    ("machine", "options"),
    [
        (TORUS, "--torus 3x3X2 --ranks-per-node 2"),
        (TREE | {"hosts": "a[1-6]"}, "--tree 6:9,6:1 --hosts a[1-6]"),
        ({"hosts": "n[03-11]", "ranks_per_host": 4}, "--hosts n[03-11] --ranks-per-host 4"),
        (
            {"hosts": "n[03-11]", "ranks_per_host": 4, "within_hosts": True},
            f"--hosts n[03-11] --ranks-per-host 4 --input {EXAMPLES}/server.json",
        ),
    ],
)
def test_python_http_and_the_command_agree(snapshot, client, machine, options):
    """HTTP answers in another process, so this also shows that the answer is always the same."""
    host = snapshot.host if "within_hosts" in machine else None
    answer = msgspec.to_builtins(carto.map_ranks(GRID, machine, fabric=snapshot.fabric, host=host))
    assert answer["cost"] < answer["identity_cost"]
    assert client.post("/v1/map", json={"processes": GRID, "machine": machine}).json() == answer
    options = f"map --cart 7x5 --periods 1,0 --weights 1,2 --json {options}".split()
    settings = {"CARTO_FABRIC": f"{EXAMPLES}/topology.conf", "CARTO_INPUT": "/not/for/mapping"}
    assert json.loads(carto_command(*options, env=settings).output) == answer


@pytest.mark.parametrize(
    ("processes", "machine", "status", "cause"),
    [
        (GRID, {"torus": {"dims": [34]}}, 409, "35 ranks do not fit in 34 slots"),
        (GRID, {"hosts": "n[01-02]", "ranks_per_host": 17}, 409, "do not fit in 34 slots"),
        ({"cart": {"dims": [1 << 20] * 2}}, TORUS, 413, "the limit for mapping is 2,097,152"),
        ({"cart": {"dims": [2] * 21}}, TORUS, 413, "ranks times dimensions"),
        (GRID, {"torus": {"dims": [1 << 20] * 2}}, 413, "the limit for mapping is 16,777,216"),
        (GRID, {"hosts": "n[1-99999999]"}, 413, "past the limit"),
        (GRID, {"hosts": "n01,x9"}, 404, "x9"),
        (GRID, {"hosts": "n01,N01", "ranks_per_host": 99}, 422, "'n01' more than once"),
        (GRID, {"hosts": ""}, 422, "empty"),
        (GRID, {}, 422, "must hold a torus, a tree or hosts"),
        (GRID, TORUS | TREE, 422, "not both"),
        (GRID, TORUS | {"hosts": "n[1-9]"}, 422, "each node of the torus"),
        (GRID, TREE | {"hosts": "n[1-5]"}, 422, "36 slots, which is not 5 hosts"),
        (GRID, TREE | {"within_hosts": True}, 422, "not a torus or a tree"),
        (GRID, {"tree": {"levels": []}}, 422, "at least one level"),
        (GRID, {"tree": {"levels": [{"count": 99, "cost": -1}]}}, 422, "levels[0].cost"),
        ({}, TORUS, 422, "exactly one of cart and graph"),
        ({"graph": {"index": [], "edges": []}}, TORUS, 422, "without nodes"),
        ({"graph": {"index": [1], "edges": [1]}}, TORUS, 422, "edges[0]"),
    ],
)
def test_refusals_name_the_cause(client, processes, machine, status, cause):
    reply = client.post("/v1/map", json={"processes": processes, "machine": machine})
    assert reply.status_code == status
    assert cause in reply.json()["detail"]


@pytest.mark.parametrize(
    "options",
    [
        "--torus 4",
        "--cart 4",
        "--cart 4y4 --torus 16",
        "--cart 4 --tree 4",
        "--cart 4 --periods maybe --torus 4",
        "--cart 4 --tree 4:1 --torus 4",
        "--cart 4 --tree 4:1 --wrap 0",
    ],
)
def test_wrong_usage(options):
    assert carto_command("map", *options.split()).exit_code == 2


@pytest.mark.parametrize("size", [8, 10, 16])
@pytest.mark.parametrize(
    ("route", "topology"),
    [
        ("cart", {"cart": {"dims": [8], "periods": [True]}}),
        ("process-graph", {"graph": {"index": [*range(1, 9)], "edges": [*range(1, 8), 0]}}),
    ],
)
def test_reordering_makes_the_neighbours_in_a_ring_adjacent(client, route, topology, size):
    mesh = {"dims": [4, 4], "wrap": False}
    ask = topology | {"size": size, "machine": {"torus": mesh}}

    def ranks(verb, **more):
        return client.post(f"/v1/{route}/{verb}", json=ask | more).json()["ranks"]

    new = ranks("map")
    assert new == ranks("create", reorder=True) == reorder(topology, carto.Torus(**mesh), size)
    assert (len(new), new.count(None)) == (size, size - 8)
    hops = [carto.Torus(**mesh).hops(new.index(r), new.index((r + 1) % 8)) for r in range(8)]
    assert hops == [1] * 8
    assert ranks("map", ranks=[5, 0]) == [new[5], new[0]]
    assert ranks("create") == [*range(8), *[None] * (size - 8)]
    assert client.post(f"/v1/{route}/map", json=ask | {"size": 7}).status_code == 422
    assert client.post(f"/v1/{route}/map", json=ask | {"size": 17}).status_code == 409


def test_mpich_order_leaves_no_slot_empty():
    output = carto_command("map", "--cart", "3x3", "--torus", "8x8", "-f", "mpich").output
    assert sorted(map(int, output.split(","))) == list(range(9))


def test_progress_shows_only_in_a_terminal():
    script = "from carto.cli import main, map; map._QUIET_S = 0; main()"
    command = [sys.executable, "-c", script, "map", "--cart", "7x9", "--torus", "8x8", "--json"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as process:
        shown = b""
        while b"100%" not in shown:
            shown += os.read(screen, 1 << 16)
        os.set_blocking(terminal, False)
        assert len(json.loads(process.stdout.read())["slots"]) == 63
    os.close(screen)
    os.close(terminal)
    assert b"Folding" in shown


def test_the_libraries_load_on_first_use():
    script = "import sys, carto.cli.map, carto.api.app; carto.map_ranks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pymetis"}.intersection(loaded)


@pytest.mark.parametrize(("file", "cost"), [("ring.graph", 5.5), ("traffic.mtx", 1.001)])
def test_the_command_reads_graph_files(file, cost):
    done = carto_command("map", "--graph", EXAMPLES / file, "--tree", "4:9,2:1", "--json")
    assert json.loads(done.output)["cost"] == pytest.approx(cost, abs=1e-3)
