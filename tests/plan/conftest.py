import os
import subprocess

import pytest
from msgspec import json

from tests.plan.launching import CARTO, two_socket_host, variables


@pytest.fixture
def saved_host(tmp_path):
    (tmp_path / "host.json").write_bytes(json.encode(two_socket_host().graph()))
    return tmp_path / "host.json"


@pytest.fixture
def two_cpus():
    """The saved host has only these, so the launchers of a test must have no more."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {0, 1})
    yield
    os.sched_setaffinity(0, before)


@pytest.fixture
def run(saved_host):
    """Runs one rank on the saved host, with only these variables."""

    def run(environment, *command, options=(), before=(), cpus="0-1"):
        words = [*before, *CARTO, "run", "-i", saved_host, "--memory-policy", "none", *options]
        environment = {"PATH": os.environ["PATH"]} | variables(environment)
        words += ["--cpus", cpus] if cpus else []
        return subprocess.run([*words, *command], env=environment, capture_output=True, text=True)

    return run
