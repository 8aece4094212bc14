"""The publisher and the watcher, against a stand-in. tests/rigs/kubernetes.py has the real one."""

import subprocess
import sys
import time
from base64 import b64encode
from lzma import compress

import pytest
from msgspec import json as encoding
from msgspec.structs import replace

import carto
from carto.api.background.kubernetes import watcher
from carto.api.background.kubernetes.publisher import BEATS_PER_AUDIT, MAX_RECORD_BYTES, Publisher
from carto.api.state import State
from carto.cluster.heartbeats import Beat, Heartbeats
from carto.cluster.reservations import RESERVATIONS, Reservation
from carto.formats.host import packed_graph
from carto.formats.host.packed_graph import pack, unpack
from carto.graph.model import Link
from carto.queries.snapshot import ScanHealth, Snapshot
from tests.support.clusters import individual
from tests.support.kubernetes import state_of
from tests.support.serving import carto_command
from tests.support.watching import seconds_until


def test_it_writes_only_on_change_and_mends_what_was_removed(api, kinds):
    state = state_of(kinds["close"])
    publisher = Publisher("n1", state)
    publisher.beat()
    publisher.beat()
    Publisher("n1", state).beat()  # a restart
    assert api.writes == ["hostgraphs", "leases", "nodes", "leases", "leases"]
    assert api.objects["nodes"]["n1"]["metadata"]["labels"]["carto.hw/gpu-to-rdma"] == "PIX"

    state.update(loaded_host=carto.Host.from_graph(kinds["no-ib"]), generation=2)
    publisher.beat()
    record = api.objects["hostgraphs"]["n1"]
    assert encoding.encode(unpack(record["spec"]["graph"])) == encoding.encode(kinds["no-ib"])
    assert record["metadata"]["ownerReferences"][0]["uid"] == "nodes-n1"
    assert api.objects["nodes"]["n1"]["metadata"]["labels"] == {
        "team": "a",
        "carto.hw/healthy": "true",
        "carto.hw/numa-nodes": "2",
        "carto.hw/gpus": "1",
        "carto.hw/infiniband-ports": "0",
    }

    api.delete("hostgraphs", "n1")
    for _ in range(BEATS_PER_AUDIT):
        publisher.beat()
    assert "n1" in api.objects["hostgraphs"]

    api.writes.clear()
    state.update(scan=ScanHealth(None, stalled=True))
    publisher.beat()
    assert "leases" not in api.writes


def test_the_watcher_follows_records_and_groups_past_an_expired_watch(api, watched, kinds):
    graphs = {f"n{number}": individual(kinds["close"], number) for number in (1, 2, 3)}
    for name, graph in graphs.items():
        Publisher(name, state_of(graph)).beat()
    api.down = True
    snapshot = watched()
    seconds_until(lambda: "is down" in snapshot().cluster_awaited)
    assert snapshot().loaded_cluster is None
    api.down = False
    seconds_until(lambda: snapshot().loaded_cluster)
    assert {
        name: snapshot().cluster.host(name).graph() for name in snapshot().cluster.names
    } == graphs

    about = {"namespace": "ml", "labels": {"carto.hw/group": "g"}}
    for name, node, phase in (("a", "n1", "Running"), ("b", "n2", "Failed"), ("c", "", "Pending")):
        spec = {"containers": [], "nodeName": node}
        api.put("pods", name, about, spec=spec, status={"phase": phase})
    api.put("hostgraphs", "n2", spec={"graph": pack(graphs["n2"])[:-40]})
    seconds_until(
        lambda: snapshot().cluster.unreadable and snapshot().cluster.groups == {"ml/g": ("n1",)}
    )
    assert [record.name for record in snapshot().cluster.records] == ["n1", "n3"]

    RESERVATIONS.write("ml/g", Reservation(ahead=("n2",)))
    kept, api.frozen = snapshot().cluster.record("n1"), True
    time.sleep(0.05)
    api.delete("hostgraphs", "n3")
    api.delete("pods", "a")
    api.expire()
    api.frozen = False
    seconds_until(
        lambda: snapshot().cluster.names == ["n1", "n2"] and not snapshot().cluster.groups
    )
    assert snapshot().cluster.record("n1") is kept
    seconds_until(lambda: not RESERVATIONS.of("ml/g").ahead)
    assert snapshot().cluster.error is None


def test_only_a_silent_host_turns_stale(api, watched, kinds):
    def stays_fresh():
        for _ in range(30):  # longer than a Lease holds
            time.sleep(0.05)
            assert (snapshot().cluster.names, snapshot().cluster.stale) == (["n1", "n2"], set())

    first, second = (Publisher(name, state_of(kinds["close"]), 0.1) for name in ("n1", "n2"))
    snapshot = watched()
    with first.running():
        with second.running():
            seconds_until(lambda: snapshot().loaded_cluster and len(snapshot().cluster.names) == 2)
            api.down = True
            stays_fresh()
            assert "is down" in snapshot().cluster.error
            api.down = False
            seconds_until(lambda: not snapshot().cluster.error)
            api.frozen = True
            stays_fresh()
            api.frozen = False
        seconds_until(lambda: snapshot().cluster.stale == {"n2"})
        second.beat()
        seconds_until(lambda: not snapshot().cluster.stale)


def test_a_new_watcher_judges_old_leases_by_each_other_and_not_by_its_clock():
    heartbeats = Heartbeats()
    beats = {"a": Beat(1000, 120), "b": Beat(1020, 120), "dead": Beat(10, 120)}
    beats |= {"ahead": Beat(1e9, 120), "no-lease": Beat(None, 120)}
    heartbeats.hear(beats, now=0)
    assert heartbeats.stale == {"dead"}
    heartbeats.hear(beats | {"a": Beat(3, 120)}, now=100)  # its clock was set back
    heartbeats.expire(121)
    assert heartbeats.stale == beats.keys() - {"a"}


def test_a_mesh_of_numa_nodes_packs_in_proportion_to_the_limit(kinds):
    ids = range(256)  # a sixteenth of the links of 1,024 nodes
    links = [
        Link(f"numa{a}", f"numa{b}", 1012 + 7 * (a ^ b).bit_count(), "numa")
        for a in ids
        for b in ids
    ]
    assert len(pack(replace(kinds["close"], links=links))) < MAX_RECORD_BYTES / 16


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "truncated"),
        ("é!", "corrupt"),
        (b64encode(b"this is not xz at all").decode(), "corrupt"),
        (b64encode(compress(b"[]")).decode(), "corrupt"),
        (b64encode(compress(bytes(2000))).decode(), "more than 1,000 bytes"),
    ],
    ids=range(5),
)
def test_bad_packed_graphs(text, cause, monkeypatch):
    monkeypatch.setattr(packed_graph, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(carto.BadInput, match=cause):
        unpack(text)


def test_options_that_cannot_work_are_told(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(carto.BadInput, match=r"no usable Kubernetes configuration: .*absent"):
        watcher.Watcher(State(Snapshot()))
    with pytest.raises(carto.BadInput, match="name of a Kubernetes Node"):
        Publisher("../n1", State(Snapshot()))
    assert "exclude" in carto_command("serve", "--kubernetes", "--hosts", tmp_path).stderr
    without = "import sys; sys.modules['lightkube'] = None; from carto.cli import main; main()"
    command = [sys.executable, "-c", without, "serve", "--kubernetes", "--port", "0"]
    said = subprocess.run(command, capture_output=True, text=True, timeout=30).stderr
    assert said.startswith("Error: Kubernetes needs an extra")
