"""No label says healthy unless an agent stands behind it."""

import random
import time

import msgspec
import pytest

from carto.api.background.kubernetes import watcher
from carto.api.background.kubernetes.publisher import BEATS_PER_AUDIT, Publisher
from carto.cluster.labels import labels as labels_of
from carto.queries.snapshot import ScanHealth
from tests.support.faults import port_file, small_server
from tests.support.kubernetes import state_of
from tests.support.serving import running_server
from tests.support.watching import seconds_until

WITHDRAWN = {
    "team": "a",
    "carto.hw/healthy": "unknown",
    "carto.hw/gpus": "1",
    "carto.hw/numa-nodes": "2",
}
TROUBLES = ScanHealth(None, stalled=True), ScanHealth(None, "a read failed")


def labels(api, node="n1"):
    return api.objects["nodes"][node]["metadata"]["labels"]


def healthy(api, node="n1"):
    return labels(api, node).get("carto.hw/healthy")


@pytest.fixture
def agent(api, kinds, tmp_path):
    (tmp_path / "host.json").write_bytes(msgspec.json.encode(kinds["close"]))
    options = "--input", tmp_path / "host.json", "--publish", "n1", "--heartbeat", 0.25
    with running_server(*options) as (process, _):
        seconds_until(lambda: healthy(api) == "true")
        yield process


def test_an_agent_withdraws_its_labels_when_it_stops(api, agent):
    agent.terminate()
    assert agent.wait(20) == 0
    assert labels(api) == WITHDRAWN


def test_it_stops_even_if_it_cannot(api, agent):
    api.down = True
    agent.terminate()
    assert agent.wait(20) == 0
    assert "cannot withdraw the Node's labels: the API server is down" in agent.stderr.read()


@pytest.mark.parametrize("deleted", [None, "hostgraphs", "leases"])
def test_a_server_withdraws_those_of_a_killed_agent(
    api, agent, watched, kinds, deleted, monkeypatch
):
    monkeypatch.setattr(watcher, "_NO_BEAT", watcher.Beat(None, 1))
    with Publisher("n2", state_of(kinds["close"]), 1).running():
        seconds_until(lambda: healthy(api, "n2"))
        agent.kill()
        agent.wait()
        if deleted:
            api.delete(deleted, "n1")
        watched()
        seconds_until(lambda: labels(api) == WITHDRAWN, 10)
        assert healthy(api, "n2") == "true"


def test_silence_does_not_mend_a_broken_host(api, watched, kinds):
    Publisher("n1", state_of(kinds["narrow"]), 0.1).beat()
    watched()
    seconds_until(lambda: "carto.hw/infiniband-ports" not in labels(api), 10)
    assert healthy(api) == "false"


def test_a_server_withdraws_nothing_on_weak_evidence(api, watched, kinds, monkeypatch):
    for name in ("n1", "n2", "n3"):
        Publisher(name, state_of(kinds["close"])).beat()
    # A clock that is far behind makes a host stale until its next beat.
    slow = {"renewTime": "2001-01-01T00:00:00.000000Z", "leaseDurationSeconds": 120}
    api.put("leases", "n1", spec=slow)
    snapshot = watched()
    seconds_until(lambda: snapshot().loaded_cluster and snapshot().cluster.stale == {"n1"})
    time.sleep(0.3)
    # A server that looks in the wrong namespace sees no Lease at all.
    monkeypatch.setattr(watcher, "_NO_BEAT", watcher.Beat(None, 0.5))
    for name in ("n1", "n2", "n3"):
        api.delete("leases", name)
    seconds_until(lambda: len(snapshot().cluster.stale) == 3)
    time.sleep(0.3)
    assert [healthy(api, name) for name in ("n1", "n2", "n3")] == ["true"] * 3


@pytest.mark.parametrize("method", ["GET", "PATCH"])
def test_a_server_without_the_right_says_so_and_serves(api, watched, kinds, caplog, method):
    Publisher("n1", state_of(kinds["close"]), 0.1).beat()
    api.forbidden.add((method, "nodes"))
    snapshot = watched()
    seconds_until(lambda: "cannot withdraw the labels" in caplog.text, 10)
    seconds_until(lambda: snapshot().loaded_cluster)
    assert (snapshot().cluster.names, snapshot().cluster.error) == (["n1"], None)


def test_an_agent_that_comes_back_restores_them_at_its_next_beat(api, kinds):
    publisher = Publisher("n1", state_of(kinds["close"]), 0.2)
    for _ in range(BEATS_PER_AUDIT + 2):
        publisher.beat()
    vouched = labels(api)
    time.sleep(0.5)
    for _ in range(2):  # a server may write just after the first beat
        api.put("nodes", "n1", {"labels": WITHDRAWN})
        publisher.beat()
        assert labels(api) == vouched


def test_no_label_says_healthy_before_there_is_a_lease(api, kinds):
    api.forbidden.add(("PATCH", "leases"))
    with pytest.raises(Exception, match="forbidden"):
        Publisher("n1", state_of(kinds["close"])).beat()
    assert healthy(api) is None


@pytest.mark.parametrize("seed", range(3))
def test_after_any_beat_healthy_means_a_good_scan_of_a_good_host(api, kinds, seed):
    chance, state = random.Random(seed), state_of(kinds["close"])
    hosts = {kind: state_of(kinds[kind]).snapshot.host for kind in ("close", "narrow")}
    publisher, kind = Publisher("n1", state), "close"
    for generation in range(2, 30):
        if (scan := chance.choice([None, None, *TROUBLES])) is None and chance.random() < 0.4:
            kind = chance.choice(list(hosts))
            state.update(loaded_host=hosts[kind], generation=generation)
        if chance.random() < 0.1:
            publisher = Publisher("n1", state)
        state.update(scan=scan)
        publisher.beat()
        assert (healthy(api) == "true") == (scan is None and kind == "close")


def test_only_working_infiniband_ports_are_counted(tmp_path):
    machine = small_server(tmp_path)
    port_file(machine, 2, state="1: DOWN")
    assert labels_of(machine.load())["carto.hw/infiniband-ports"] == "7"
