import subprocess
import sys

import httpx2 as httpx
import pytest

from tests.support.machines import Machine
from tests.support.serving import carto_command, running_server
from tests.support.shared import EXAMPLES


@pytest.fixture(scope="module")
def url(server_root):
    with running_server("--input", server_root) as (_, url):
        yield url


@pytest.mark.parametrize(
    ("command", "route"),
    [
        ("show", "/v1/graph?"),
        ("find mlx5_0:1", "/v1/nodes/mlx5_0:1?"),
        ("find -t gpu", "/v1/nodes?type=gpu"),
        ("distance cpu0 gpu7", "/v1/distance?from=cpu0&to=gpu7"),
        ("distances gpu0 -t nic -n 3", "/v1/distances?from=gpu0&type=nic&limit=3"),
        ("nearest --cpus 0-30 -t gpu", "/v1/nearest?cpus=0-30&type=gpu"),
        ("matrix", "/v1/matrix?"),
    ],
)
def test_local_remote_and_http_agree(server_root, url, command, route):
    for flags, format in (([], "text"), (["--json"], "json")):
        served = httpx.get(f"{url}{route}&format={format}").text
        assert carto_command(*command.split(), *flags, "--input", server_root).output == served
        assert carto_command(*command.split(), *flags, "--url", url).output == served


def test_show_fits_one_screen(server_root):
    lines = carto_command("show", "--input", server_root).output.splitlines()
    assert len(lines) <= 24
    assert all(
        any(f"gpu{i} " in line and f"mlx5_{i}:1" in line for line in lines) for i in range(8)
    )


def test_the_matrix_reads_like_nvidia_smi(server_root):
    output = carto_command("matrix", "--columns", "gpu0,mlx5_0,eth0", "--input", server_root).output
    assert output.splitlines()[1].split() == ["gpu0", "X", "PIX", "NODE", "0-23,192-215", "0"]


@pytest.mark.parametrize(
    ("command", "status", "says"),
    [
        ("find gpu9", 1, "close matches"),
        ("nearest gpu0 -t accelerator", 1, "NAME"),
        ("nearest", 2, "exactly one"),
        ("distance gpu0", 2, "TO"),
        ("find gpu0 --input x", 2, "exclude each other"),
    ],
)
def test_exit_statuses(url, command, status, says):
    result = carto_command(*command.split(), "--url", url)
    assert (result.exit_code, says in result.output) == (status, True)


def test_a_typed_input_beats_a_url_from_the_environment(server_root):
    result = carto_command("find", "gpu0", "-i", server_root, env={"CARTO_URL": "unix:/missing"})
    assert result.exit_code == 0


def test_a_name_cannot_drive_the_terminal(tmp_path):
    machine = Machine(tmp_path)
    machine.ethernet("\x1b[2Jeth", machine.pci("00:01.0", "ethernet"))
    for command in ("show", "find"):
        assert "\\x1b[2Jeth" in carto_command(command, "--input", tmp_path).output


def test_help_and_url_load_nothing_heavy(url):
    for arguments in (["--help"], ["nearest", "gpu0", "--url", url], ["show", "--url", url]):
        command = [sys.executable, "-X", "importtime", "-m", "carto", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert not any(name in imports for name in ("networkx", "fastapi", "numpy", "psutil"))


def test_commands_on_a_host_with_nvswitches_load_nothing_heavy():
    script = """
import sys
from carto.cli import main
for words in sys.argv[2:]:
    main([*words.split(), sys.argv[1]], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""
    server = EXAMPLES / "server.json"
    asked = ["show", "find", "distance gpu0 gpu7", "distances nvswitch0", "nearest gpu0 -t nic"]
    asked += ["matrix", "plan 4", "check", "export -t gpu"]
    words = [*(f"{command} --input" for command in asked), "diff server.json"]
    command = [sys.executable, "-c", script, server, *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True, cwd=EXAMPLES)
    assert "nvswitch0" in done.stdout
    heavy = {"networkx", "numpy", "fastapi", "psutil", "tarfile", "gzip", "hashlib", "socket"}
    assert not heavy.intersection(done.stderr.split())


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("dist", "distances"),
        ("fabric sel", "select"),
        ("nearest --cp", "--cpus"),
        ("find -t gpu,in", "gpu,infiniband"),
    ],
)
def test_shell_completion(typed, offered):
    variables = {"COMP_WORDS": f"carto {typed}", "COMP_CWORD": str(len(typed.split()))}
    result = carto_command(prog_name="carto", env={"_CARTO_COMPLETE": "bash_complete", **variables})
    assert f"plain,{offered}" in result.output.splitlines()


def test_an_empty_input_variable_is_not_the_live_machine():
    assert "CARTO_INPUT is empty" in carto_command("check", env={"CARTO_INPUT": ""}).output


def test_a_url_can_name_one_host_of_a_cluster(server_root, tmp_path):
    carto_command("export", "-i", server_root, "-o", tmp_path / "n1.json")
    with running_server("--hosts", tmp_path) as (_, url):
        shown = carto_command("show", "--url", f"{url}/v1/cluster/hosts/n1").output
    assert "384 CPUs" in shown


def test_a_picture_is_not_silently_json(server_root, tmp_path):
    assert carto_command("export", "-i", server_root, "-o", tmp_path / "a.svg").exit_code == 2
