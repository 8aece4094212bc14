import json
from contextlib import ExitStack

import pytest

from carto.api.background.kubernetes import mirror, watcher
from carto.api.state import State
from carto.queries.snapshot import Snapshot
from tests.support.clusters import pair
from tests.support.faults import small_server
from tests.support.kubernetes import ApiServer


@pytest.fixture(scope="session")
def kinds(tmp_path_factory):
    """Graphs of synthetic machines, by a word for each."""
    builds = {
        "server": small_server,
        "close": pair,
        "far": lambda root: pair(root, nic="far"),
        "no-ib": lambda root: pair(root, nic=None),
        "no-gpu": lambda root: pair(root, gpu=False),
        "narrow": lambda root: pair(root, gpu_lanes=2),
    }
    return {
        name: build(tmp_path_factory.mktemp("kind")).load().graph()
        for name, build in builds.items()
    }


@pytest.fixture
def api(tmp_path, monkeypatch):
    with ApiServer() as server:
        (tmp_path / "config").write_text(json.dumps(server.kubeconfig()))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(watcher, "STALE_CHECK_S", 0.05)
        monkeypatch.setattr(mirror, "FIRST_RETRY_S", 0.05)
        monkeypatch.setattr(mirror, "LONGEST_RETRY_S", 0.1)
        for name in ("n1", "n2", "n3"):
            server.put("nodes", name, {"labels": {"team": "a"}})
        yield server
        server.down = True
        server.shutdown()


@pytest.fixture
def watched(api):
    """Starts a watcher, and returns a function that gives its latest Snapshot."""
    with ExitStack() as stack:

        def start():
            state = State(Snapshot())
            stack.enter_context(watcher.Watcher(state).running())
            return lambda: state.snapshot

        yield start
