import json

import pytest

import carto
from carto.queries.snapshot import Snapshot
from tests.support.clusters import save
from tests.support.fabrics import tree_conf
from tests.support.serving import client_for

CLOSE = json.dumps({"gpus_per_rank": 1, "nic_type": "infiniband", "nic_class": "PIX"})
NAMES = [f"n{number}" for number in range(1, 17)]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory, kinds):
    """Two pods of two leaves of four hosts. n2 to n6 each have a flaw, and n16 has no record."""
    folder = save(tmp_path_factory.mktemp("hosts"), kinds["close"], *range(1, 16))
    for number, kind in {2: "far", 3: "no-ib", 4: "narrow"}.items():
        save(folder, kinds[kind], number)
    (folder / "n6.json").write_text("{")
    (folder / ".conf").write_text(tree_conf(2, 2, 4))
    groups = {"ml/one": ["n9"], "ml/two": ["n1", "n9", "n10"]}
    cluster = carto.Cluster(carto.load_cluster(folder).entries, stale={"n5"}, groups=groups)
    return Snapshot(loaded_cluster=cluster, loaded_fabric=carto.load_fabric(folder / ".conf"))


@pytest.fixture(scope="module")
def extender(snapshot):
    return client_for(snapshot)


def arguments(needs=None, group=None, names=NAMES, namespace="ml", **spec):
    metadata = {"name": "job", "namespace": namespace, "creationTimestamp": None}
    metadata["annotations"] = None if needs is None else {"carto.hw/needs": needs}
    metadata["labels"] = group and {"carto.hw/group": group}
    pod = {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}
    return {"Pod": pod, "Nodes": None, "NodeNames": names, "FromTheFuture": 1}


def scores(extender, *given, **named):
    answer = extender.post("/prioritize", json=arguments(*given, **named)).json()
    assert all(type(entry["Score"]) is int for entry in answer)
    return {entry["Host"]: entry["Score"] for entry in answer}


def test_filter_gives_each_reason(extender):
    answer = extender.post("/filter", json=arguments(CLOSE)).json()
    reasons = {"n2": "within PIX", "n3": "no usable port", "n4": "pcie-narrow"}
    reasons |= {"n5": "stopped reporting", "n6": "unreadable", "n16": "no record"}
    assert answer["NodeNames"] == [name for name in NAMES if name not in reasons]
    assert [name for name, why in reasons.items() if why not in answer["FailedNodes"][name]] == []


@pytest.mark.parametrize("padding", [0, 100_000], ids=["small", "in-a-worker"])
def test_whole_nodes_go_back_as_they_came(extender, padding):
    items = [{"metadata": {"name": name}, "status": {"images": "x" * padding}} for name in NAMES]
    body = arguments(CLOSE, "one", names=None) | {"Nodes": {"metadata": {}, "items": items}}
    answer = extender.post("/filter", json=body).json()
    assert (answer["Nodes"]["items"], answer["NodeNames"]) == ([items[0], *items[6:15]], None)
    assert extender.post("/prioritize", json=body).json()[8] == {"Host": "n9", "Score": 10}


def test_other_pods_pass_even_before_the_cluster_is_known(extender):
    waiting = client_for(Snapshot(cluster_awaited="connection refused"))
    for client in (extender, waiting):
        answer = client.post("/filter", json=arguments(group="one")).json()
        assert (answer["NodeNames"], answer["FailedNodes"], answer["Error"]) == (NAMES, {}, "")
        assert set(scores(client, group="one").values()) == {0}
    assert "not known yet" in waiting.post("/filter", json=arguments(CLOSE)).json()["Error"]
    assert waiting.get("/healthz").status_code == 503
    assert waiting.get("/v1/cluster/hosts").status_code == 503


@pytest.mark.parametrize(
    ("needs", "reason"),
    [
        ("gpus=1", "must be JSON"),
        ('{"gpu": 1}', "unknown field `gpu`; its fields are ranks"),
        ('{"nic_class": "near"}', "nic_class"),
        ('{"ranks": 0}', ">= 1"),
        ('{"gpu_class": "NVL"}', "need gpus_per_rank"),
        ("[" * 5000, "carto.hw/needs"),
    ],
    ids=range(6),
)
def test_a_wrong_annotation_is_told_in_the_pods_status(extender, needs, reason):
    answer = extender.post("/filter", json=arguments(needs)).json()
    assert answer["NodeNames"] == []
    assert reason in answer["FailedNodes"]["n1"]
    assert set(scores(extender, needs, "one")) == set(NAMES)


def test_gpus_default_to_the_pods_limits(extender):
    containers = [{"resources": {"limits": {"nvidia.com/gpu": "1", "cpu": "500m"}}}] * 2
    answer = extender.post("/filter", json=arguments("{}", containers=containers)).json()
    assert "2 GPUs" in answer["FailedNodes"]["n1"]


def test_hosts_near_the_group_score_higher(extender):
    one = scores(extender, CLOSE, "one")
    assert 10 == one["n9"] > one["n10"] == one["n12"] > one["n13"] > one["n1"] > one["n16"] == 0
    assert scores(extender, CLOSE, "one", ["n1", "n11"]) == {"n1": 1, "n11": 10}
    two = scores(extender, CLOSE, "two")
    assert two["n11"] > two["n13"] > two["n7"]
    assert set(scores(extender, CLOSE).values()) == {0}


def test_pods_that_start_together_meet_in_one_place(extender):
    places = set()
    for group in ("one", "a", "b", "c", "d", "e"):
        first = scores(extender, CLOSE, group, namespace="other")
        best = max(first, key=first.get)
        rest = [name for name in NAMES if name != best]
        second = scores(extender, CLOSE, group, rest, namespace="other")
        assert max(rest, key=second.get) == max(rest, key=first.get)
        places.add(best)
    assert len(places) > 1
    assert places.isdisjoint(["n2", "n3", "n4", "n5", "n6", "n16"])


def test_a_worker_remembers_where_a_group_began(extender):
    """After the first pod, only the leaf of n9 has room for three."""
    names, taken = ["n1", "n9", "n10", "n11", "n12", "n13", "n14", "n15"], []
    for _ in range(3):
        items = [{"metadata": {"name": n}, "status": {"images": "x" * 200_000}} for n in names]
        body = arguments('{"count": 3}', "large", None) | {"Nodes": {"items": items}}
        best = max(extender.post("/prioritize", json=body).json(), key=lambda one: one["Score"])
        taken.append(best["Host"])
        names.remove(best["Host"])
    assert taken == ["n13", "n14", "n15"]


def preemption(needs, whole_pods, padding=0):
    """Each node has two victims, of which one is under a disruption budget."""
    uids = {name: [f"{name}-a", f"{name}-b"] for name in NAMES}
    spec = {"containers": [{"name": "main", "args": ["x" * padding]}]}
    pods = {n: [{"metadata": {"uid": uid}, "spec": spec} for uid in uids[n]] for n in NAMES}
    metas = {name: [{"UID": uid} for uid in uids[name]] for name in NAMES}
    whole, meta = ({n: {"Pods": of[n], "NumPDBViolations": 1} for n in of} for of in (pods, metas))
    body = {"Pod": arguments(needs)["Pod"], "NodeNameToVictims": whole if whole_pods else None}
    return body | {"NodeNameToMetaVictims": None if whole_pods else meta}, meta


@pytest.mark.parametrize("form", [(False,), (True,), (True, 40_000)], ids=["uids", "pods", "large"])
def test_pods_are_evicted_only_where_the_filter_would_pass(extender, form):
    for needs, count in ((CLOSE, 10), ("{}", 13), ('{"gpu": 1}', 0), ("gpus=1", 0), (None, 16)):
        passed = extender.post("/filter", json=arguments(needs)).json()["NodeNames"]
        body, victims = preemption(needs, *form)
        answer = extender.post("/preempt", json=body).json()
        assert answer == {"NodeNameToMetaVictims": {name: victims[name] for name in passed}}
        assert len(passed) == count


def test_nothing_is_evicted_for_a_need_until_the_cluster_is_known():
    waiting = client_for(Snapshot(cluster_awaited="connection refused"))
    answer = waiting.post("/preempt", json=preemption("{}", False)[0])
    assert (answer.status_code, answer.json()) == (200, {"NodeNameToMetaVictims": {}})
    body, victims = preemption(None, False)
    assert waiting.post("/preempt", json=body).json() == {"NodeNameToMetaVictims": victims}


def test_the_filter_says_that_no_eviction_would_help(extender):
    answer = extender.post("/filter", json=arguments(CLOSE)).json()
    assert set(answer["FailedAndUnresolvableNodes"]) == set(NAMES) - set(answer["NodeNames"])
