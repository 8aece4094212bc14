"""A cluster's view must follow its store, or say that it does not."""

import fcntl
import json
import os
import signal
import threading
import time
from contextlib import contextmanager
from itertools import pairwise

import pytest
from lightkube import Client

import carto
from carto.api.background import hosts_folder
from carto.api.background.hosts_folder import HostsFolderPoller
from carto.api.background.kubernetes import mirror
from carto.api.background.kubernetes.client import connect, jittered
from carto.api.background.kubernetes.publisher import BEATS_PER_AUDIT, Publisher
from carto.api.state import State
from carto.formats.host.packed_graph import unpack
from carto.queries.snapshot import Snapshot
from tests.support.clusters import save
from tests.support.faults import GPU, small_server, train
from tests.support.kubernetes import state_of
from tests.support.serving import carto_command, client_for, running_server
from tests.support.watching import get, seconds_until

DAY = 86400


@pytest.fixture
def folder(tmp_path, kinds, monkeypatch):
    monkeypatch.setattr(hosts_folder, "POLL_S", 0.02)
    return save(tmp_path / "hosts", kinds["close"], 1, 2, 3)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(hosts_folder, "TIMEOUT_S", 0.3, raising=False)


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


@contextmanager
def hanging(path):
    """While a write lease is held on a file, the kernel blocks whoever opens it."""
    handler = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with open(path, "r+") as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield
    signal.signal(signal.SIGIO, handler)


@pytest.mark.usefixtures("impatient")
def test_a_hung_file_shows_and_holds_up_no_other(folder, kinds, tmp_path):
    state = State(Snapshot())
    client = client_for(state)
    with HostsFolderPoller(str(folder), state).running():
        new = save(tmp_path / "new", kinds["close"], 2) / "n2.json"
        with hanging(new):
            new.rename(folder / "n2.json")
            seconds_until(lambda: "n2.json" in (state.snapshot.cluster.error or ""))
            save(folder, kinds["close"], 4)
            seconds_until(
                lambda: [r.name for r in state.snapshot.cluster.records] == ["n1", "n3", "n4"]
            )
            fit = client.post("/v1/cluster/fit", json={}).json()
            assert list(fit["refused"]) == ["n2"]
            for answer in (fit, client.get("/v1/cluster/outliers").json()):
                assert "no answer in time" in answer["error"]
        seconds_until(lambda: not state.snapshot.cluster.error)
    assert len(state.snapshot.cluster.records) == 4


@pytest.mark.parametrize("call", ["listdir", "stat"])
@pytest.mark.usefixtures("impatient")
def test_a_hung_folder_keeps_the_view_and_is_never_an_empty_cluster(folder, monkeypatch, call):
    state, late, released, real = (
        State(Snapshot()),
        State(Snapshot()),
        threading.Event(),
        getattr(os, call),
    )

    def hang(path, **options):
        if str(path).startswith(str(folder)):
            released.wait()
        return real(path, **options)

    with HostsFolderPoller(str(folder), state).running():
        seconds_until(lambda: state.snapshot.loaded_cluster and not state.snapshot.cluster.error)
        monkeypatch.setattr(os, call, hang)
        try:
            seconds_until(lambda: "no answer in time" in (state.snapshot.cluster.error or ""))
            assert len(state.snapshot.cluster.records) == 3
            HostsFolderPoller(str(folder), late)
            assert late.snapshot.cluster_awaited or len(late.snapshot.cluster.unreadable) == 3
        finally:
            released.set()
        seconds_until(lambda: not state.snapshot.cluster.error)


def test_an_unmounted_folder_keeps_the_view_and_an_emptied_one_does_not(folder, kinds):
    state = State(Snapshot())
    poller, client = HostsFolderPoller(str(folder), state), client_for(state)
    folder.rename(folder.with_name("unmounted"))
    folder.mkdir()
    for _ in range(2):
        poller.refresh()
        assert "mounted" in state.snapshot.cluster.error
        assert len(state.snapshot.cluster.records) == 3
    unknown = client.get("/v1/cluster/hosts/n9")
    assert (unknown.status_code, unknown.headers["carto-out-of-date"]) == (404, "cluster")

    save(folder, kinds["close"], 9)
    poller.refresh()
    assert (len(state.snapshot.cluster.records), state.snapshot.cluster.error) == (1, None)
    (folder / "n9.json").unlink()
    poller.refresh()
    assert (state.snapshot.cluster.records, state.snapshot.cluster.error) == ([], None)


def test_a_server_takes_an_old_file_for_silence(folder, monkeypatch):
    age(folder / "n1.json", 200 * DAY)
    age(folder / "n2.json", -200 * DAY)
    state = State(Snapshot())
    poller, client = HostsFolderPoller(str(folder), state), client_for(state)
    assert "--stale-after" in client.post("/v1/cluster/fit", json={}).json()["refused"]["n1"]
    assert "stopped" in client.get("/v1/cluster/hosts/n1/host").json()["scan"]["error"]
    assert client.get("/v1/cluster/outliers").json()["stale"] == ["n1", "n2"]
    assert client.get("/v1/cluster/distance?from=n3/gpu0&to=n2").json()["stale"] == ["n2"]

    age(folder / "n1.json", DAY / 2)
    poller.refresh()
    assert state.snapshot.cluster.stale == {"n2"}
    tomorrow = time.time() + DAY * 0.75
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    poller.refresh()
    assert state.snapshot.cluster.stale == {"n1", "n2"}


def test_a_command_takes_a_folder_that_was_saved_long_ago(folder):
    for file in folder.iterdir():
        age(file, 200 * DAY)
    assert not carto.load_cluster(folder).stale
    age(folder / "n1.json", 400 * DAY)
    age(folder / "n2.json", 0)
    assert carto.load_cluster(folder).stale == {"n1"}
    assert carto.load_cluster(folder, stale_after=DAY).stale == {"n1", "n3"}
    assert not carto.load_cluster(folder, stale_after=0).stale


def test_the_limit_is_an_option_and_each_answer_tells_of_a_stale_host(folder):
    age(folder / "n1.json", 7200)
    fit = "cluster", "fit", "--hosts", folder
    assert carto_command(*fit).stdout.startswith("n[1-3]")
    assert carto_command(*fit, "--stale-after", 3600).stdout.startswith("n[2-3]")
    with running_server("--hosts", folder, "--stale-after", 3600) as (_, url):
        hosts = f"{url}/v1/cluster/hosts"
        for name, stale in (("n1", True), ("n2", False)):
            codes = [finding["code"] for finding in get(f"{hosts}/{name}/check")["findings"]]
            assert ("out-of-date" in codes) == stale
            said = carto_command("plan", 1, "--url", f"{hosts}/{name}").stderr
            assert ("out of date" in said) == stale


def test_a_record_follows_findings_at_once_and_other_details_at_the_audit(api, tmp_path):
    machine = small_server(tmp_path / "machine")
    state = state_of(machine.load().graph())
    publisher = Publisher("n1", state)

    def published(speed, beats):
        train(machine, GPU, speed, 16)
        state.update(loaded_host=machine.load())
        for _ in range(beats):
            publisher.beat()
        record = unpack(api.objects["hostgraphs"]["n1"]["spec"]["graph"])
        return carto.Host.from_graph(record).find_node("gpu2").details.link.speed_gts

    steps = [(32, 1), (16, 1), (32, 1), (2.5, 1), (2.5, BEATS_PER_AUDIT)]
    assert [published(*step) for step in steps] == [32, 16, 32, 32, 2.5]


def test_a_quiet_watch_resumes_from_its_bookmark(api, watched, monkeypatch):
    def of_pods():
        return [query for _, kind, query in api.requests if kind == "pods"]

    monkeypatch.setattr(mirror, "WATCH_S", 1)
    snapshot = watched()
    seconds_until(lambda: snapshot().loaded_cluster)
    version = api.put("nodes", "n4")["metadata"]["resourceVersion"]
    seconds_until(lambda: of_pods()[-1].get("resourceVersion") == version)
    assert sum("watch" not in query for query in of_pods()) == 1


def test_retry_after_is_heeded(api, watched, kinds):
    def times(last):
        return [at for at, part, _ in api.requests if part == last]

    api.retry_after = 1
    watched()
    with Publisher("n1", state_of(kinds["close"]), 0.1).running():
        seconds_until(lambda: len(times("pods")) > 1 and len(times("n1")) > 1)
        gaps = [b - a for last in ("pods", "n1") for a, b in pairwise(times(last))]
    assert min(gaps) >= 1


def test_jitter_never_makes_a_heartbeat_late():
    pauses = {jittered(30) for _ in range(100)}
    assert len(pauses) > 50
    assert 24 <= min(pauses) < max(pauses) <= 30


def test_kubeconfig_may_be_a_list(api, tmp_path, monkeypatch):
    whole = api.kubeconfig()
    (tmp_path / "users").mkdir()
    (tmp_path / "users/token").write_text("synthetic")
    other = [{"name": "c", "context": {"cluster": "absent", "user": "u"}}]
    files = {
        "first": {key: whole[key] for key in ("current-context", "contexts")},
        "users/second": {"users": [{"name": "u", "user": {"tokenFile": "token"}}]},
        "empty": None,
        "last": {"current-context": "absent", "clusters": whole["clusters"], "contexts": other},
    }
    for name, content in files.items():
        (tmp_path / name).write_text(json.dumps(content))
    paths = [str(tmp_path / name) for name in ("missing", *files)]
    monkeypatch.setenv("KUBECONFIG", ":".join(["", *paths]))
    Publisher("n1", state_of(small_server(tmp_path / "machine").load().graph())).beat()
    assert (connect(Client).namespace, list(api.objects["leases"])) == ("carto", ["n1"])
