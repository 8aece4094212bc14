"""No command writes over its input, or loses output without saying so."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.machines import Machine
from tests.support.serving import carto_command
from tests.support.shared import FIXTURES

SERVER = Path(__file__).parents[2] / "examples/server.json"
EXPORT = [sys.executable, "-m", "carto", "export", "-i", SERVER]


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SERVER, "host.json")
    shutil.copy(FIXTURES / "qemu-a.tar.gz", "host.tar.gz")
    Machine(tmp_path / "wrapper/machine")
    carto_command("export", "-i", "host.tar.gz", "-f", "nccl", "-o", "overlay.xml")
    Path("graph").write_text("2 1\n2\n1\n")
    Path("topology.conf").write_text("Include leaves.conf\n")
    Path("leaves.conf").write_text("SwitchName=a Nodes=n[1-2]\n")
    Path("topology.yaml").write_text("- {topology: t, tree: {switches: [{switch: a, nodes: n1}]}}")


@pytest.mark.parametrize("reach", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("export -i host.json", "host.json"),
        ("export -i host.tar.gz", "host.tar.gz"),
        ("plan 1 -i host.json", "host.json"),
        ("export -i host.tar.gz --overlay overlay.xml", "overlay.xml"),
        ("map --graph graph --torus 2", "graph"),
        ("map --cart 2 --fabric topology.conf --hosts n[1-2]", "topology.conf"),
        ("fabric export --fabric topology.conf", "leaves.conf"),
        ("fabric export --fabric topology.yaml#t", "topology.yaml"),
    ],
)
def test_an_input_is_not_overwritten(inputs, command, path, reach):
    before = Path(path).read_bytes()
    if reach:
        reach(path, "other")
    result = carto_command(*command.split(), "-o", "other" if reach else path)
    assert (result.exit_code, "its own input" in result.output) == (1, True), result.output
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize("source", ["--input=wrapper", "--root=wrapper/machine"])
@pytest.mark.parametrize("command", ["export", "capture"])
def test_only_the_scanned_part_of_a_folder_is_an_input(inputs, command, source):
    scanned = "wrapper/machine/sys/devices/system/cpu/online"
    assert "its own input" in carto_command(command, source, "-o", scanned).output
    for _ in range(2):
        assert carto_command(command, source, "-o", "wrapper/machine/out").exit_code == 0


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "/dev/stderr"])
@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_descriptor_is_written_where_it_stands(tmp_path, path, mode):
    with open(tmp_path / "log", mode, buffering=1) as log:
        log.write("before\n")
        subprocess.run([*EXPORT, "-o", path], stdout=log, stderr=log, check=True)
        log.write("after\n")
    exported = carto_command(*EXPORT[3:]).output
    assert (tmp_path / "log").read_text() == f"before\n{exported}after\n"


def test_another_processs_descriptor_is_appended_to(tmp_path):
    with open(tmp_path / "log", "a", buffering=1) as log:
        log.write("before\n")
        subprocess.run([*EXPORT, "-o", f"/proc/{os.getpid()}/fd/{log.fileno()}"], check=True)
    assert (tmp_path / "log").read_text().startswith("before\n{")


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", [EXPORT, [*EXPORT[:3], "--help"]])
def test_output_that_is_cut_short_is_an_error(tmp_path, command, unbuffered):
    with open(tmp_path / "out", "w") as out:
        done = subprocess.run(
            command,
            stdout=out,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert (done.returncode, done.stderr) == (1, b"Error: standard output: File too large\n")


def test_a_closed_standard_output_is_an_error():
    done = subprocess.run(EXPORT, stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (1, b"Error: standard output: Bad file descriptor\n")


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_a_closed_pipe_is_quiet(output):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*EXPORT, "-o", output], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_pipe_that_does_not_block_gets_everything():
    done = subprocess.run(EXPORT, capture_output=True, preexec_fn=lambda: os.set_blocking(1, False))
    assert (done.returncode, done.stdout) == (0, carto_command(*EXPORT[3:]).stdout_bytes)
