"""carto in processes that cannot import the libraries of the `map` extra."""

import os
import subprocess
import sys

import httpx2
import pytest

from tests.support.serving import carto_command, running_server
from tests.support.shared import EXAMPLES

ADVICE = "pip install 'carto-hw[map]'"
CART, MACHINE = {"dims": [2, 2]}, {"torus": {"dims": [4]}}
SERVER, TREE = EXAMPLES / "server.json", EXAMPLES / "topology.conf"


@pytest.fixture
def without(tmp_path):
    """Makes an environment that blocks these modules, in a server's workers too."""

    def environment(modules=("numpy", "pymetis", "scipy")):
        blocker = f"import sys\nsys.modules.update(dict.fromkeys({modules!r}))\n"
        (tmp_path / "sitecustomize.py").write_text(blocker)
        return {**os.environ, "PYTHONPATH": str(tmp_path)}

    return environment


def python(environment, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("module", ["numpy", "pymetis"])
def test_the_command_says_in_one_line_what_to_install(without, module):
    done = python(without([module]), "-m", "carto", "map", "--cart", "2x2", "--torus", "4")
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert module in line
    assert ADVICE in line


def test_python_raises_an_error_with_a_code(without):
    script = """
import carto
try:
    carto.map_ranks(carto.Cart([4]), carto.Torus([4]))
except carto.CartoError as error:
    print(error.code)
"""
    assert python(without(), "-c", script).stdout == "missing-extra\n"


def test_only_the_methods_of_mapping_import_the_libraries(without):
    script = """
import importlib, pkgutil, carto
for name in carto.__all__:
    getattr(carto, name)
for module in pkgutil.walk_packages(carto.__path__, "carto."):
    if not module.name.startswith(("carto.mapping.", "carto.__main__")):
        importlib.import_module(module.name)
"""
    done = python(without(), "-c", script)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["fabric", "select", 7, "--candidates", "n[01-03,05,09-12,14]", "--fabric", TREE],
        ["fabric", "select", 5, "--candidates", "node[0-3,9,20-30]", "--fabric", "torus:4x4x4"],
        ["fabric", "export", "--fabric", EXAMPLES / "fabric.ibnetdiscover"],
        ["export", "--format", "graphml", "--input", SERVER],
        ["matrix", "--input", EXAMPLES / "board.carto"],
        ["plan", 8, "--input", SERVER],
    ],
    ids=lambda arguments: " ".join(map(str, arguments[:2])),
)
def test_other_commands_answer_as_they_do_with_the_extra(without, arguments):
    done = python(without(), "-m", "carto", *arguments)
    assert (done.returncode, done.stdout) == (0, carto_command(*arguments).stdout)


def test_the_help_of_map_needs_no_extra(without):
    assert "--cart" in python(without(), "-m", "carto", "map", "--help").stdout


def test_a_server_refuses_only_to_map(without):
    with (
        running_server("--input", SERVER, env=without()) as (_, url),
        httpx2.Client(base_url=url, timeout=60) as client,
    ):
        assert "/v1/map" in client.get("/openapi.json").json()["paths"]
        group = {"cart": CART, "size": 4}
        in_order = client.post("/v1/cart/create", json={**group, "machine": MACHINE})
        assert in_order.json() == {"ranks": [0, 1, 2, 3]}
        for path, body in ("/v1/map", {"processes": {"cart": CART}}), ("/v1/cart/map", group):
            reply = client.post(path, json={**body, "machine": MACHINE})
            assert reply.status_code == 409
            assert "retry-after" not in reply.headers
            assert ADVICE in reply.json()["detail"]
