"""No scheduler waits for work that its request has no part in."""

from unittest.mock import Mock

import carto
from carto.api.background import task
from carto.api.background.hosts_folder import HostsFolderPoller
from carto.api.background.preparer import Preparer
from carto.api.state import State
from carto.cluster import check
from carto.cluster.place import roster, supply
from carto.queries.snapshot import Snapshot
from tests.support.clusters import save
from tests.support.fabrics import tree_conf
from tests.support.serving import client_for
from tests.support.watching import seconds_until


def started(folder, graph):
    (conf := folder / "topology.conf").write_text(tree_conf(2, 2))
    state = State(Snapshot(loaded_fabric=carto.load_fabric(conf)))
    return state, HostsFolderPoller(str(save(folder / "hosts", graph, 1, 2, 3)), state)


def test_the_first_request_finds_the_work_done(kinds, tmp_path, monkeypatch):
    state, _ = started(tmp_path, kinds["close"])
    for module, name in (check, "check_cluster"), (roster, "Roster"), (supply, "Parts"):
        monkeypatch.setattr(module, name, Mock(side_effect=AssertionError(name)))
    job = {"count": 2, "gpus_per_rank": 1, "nic_type": "infiniband"}
    answer = client_for(state).post("/v1/cluster/place", json=job).json()
    assert [host["name"] for host in answer["hosts"]] == ["n1", "n2"]


def test_only_a_change_is_prepared_for_again(kinds, tmp_path, monkeypatch):
    state, poller = started(tmp_path, kinds["close"])
    seen = []
    monkeypatch.setattr(task, "prepare", lambda hosts, fabric, _: seen.append((hosts, fabric)))
    with Preparer(state).running():
        poller.refresh()
        state.update(generation=2)
        save(tmp_path / "hosts", kinds["far"], 4)
        poller.refresh()
        seconds_until(lambda: seen)
        state.update(loaded_fabric=carto.load_fabric("torus:2x2"))
        seconds_until(lambda: len(seen) == 2)
    assert [(len(hosts.entries), len(fabric)) for hosts, fabric in seen] == [(4, 7), (4, 4)]
