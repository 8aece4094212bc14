"""However a pod asks for its GPUs, the extender passes the hosts that it fits."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import carto
from carto.queries.snapshot import Snapshot
from tests.support.faults import altered
from tests.support.serving import client_for

GPU = "nvidia.com/gpu"
PIX = {"nic_type": "infiniband", "nic_class": "PIX"}
CLAIM = {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": "gpus"}]}


@pytest.fixture(scope="module")
def ask(tmp_path_factory, kinds):
    """Asks the filter about hosts named after their kinds. The server has 8 GPUs and no NVLink."""
    folder = tmp_path_factory.mktemp("hosts")
    close = carto.Host.from_graph(kinds["close"])
    mig = altered(close, ["0000:13:00.0"], partitions=("MIG-a", "MIG-b", "MIG-c")).graph()
    graphs = {name: kinds[name] for name in ("server", "close", "far", "no-gpu")} | {"mig": mig}
    for name, graph in graphs.items():
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(graph))
    client = client_for(Snapshot(loaded_cluster=carto.load_cluster(folder)))

    def post(needs, spec):
        pod = {"metadata": {"annotations": {"carto.hw/needs": json.dumps(needs)}}, "spec": spec}
        return client.post("/filter", json={"Pod": pod, "NodeNames": list(graphs)})

    return post


def passed(answer):
    return set(answer.json()["NodeNames"])


def container(amount, resource=GPU, kind="limits", **fields):
    return {"resources": {kind: {resource: str(amount), "cpu": "500m"}}, **fields}


def asking(*given, **named):
    return {"containers": [container(*given, **named)]}


SPECS = {
    "claim": CLAIM,
    "mig": asking(3, "nvidia.com/mig-1g.10gb"),
    "shared": asking(4, "nvidia.com/gpu.shared"),
    "renamed": asking(1, "nvidia.com/h100"),
    "another-plugin": asking(16, "example.com/gpu-memory"),
    "requests": asking(1, kind="requests"),
    "amd": asking(1, "amd.com/gpu", "requests"),
    "init": {"initContainers": [container(1), container(1)]},
    "sidecar": {"initContainers": [container(1, restartPolicy="Always")]},
}


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_every_way_to_ask_for_a_gpu_counts(ask, spec):
    assert passed(ask(PIX, spec)) == {"server", "close", "mig"}
    assert passed(ask({"cpu_class": "NODE"}, spec)) == {"server", "close", "far", "mig"}


def test_a_claim_is_not_taken_for_a_gpu_but_a_share_is_one(ask):
    for spec in (CLAIM, asking(1, "nvidia.com/hostdev")):
        assert "no-gpu" in passed(ask({"nic_type": "infiniband", "nic_class": "NODE"}, spec))
    assert "no-gpu" not in passed(ask({}, SPECS["mig"]))
    assert "far" not in passed(ask({"nic_type": "infiniband", "nic_class": "NODE"}, SPECS["mig"]))
    for spec in (asking(0), asking(1, "rdma/hca")):
        assert "need gpus_per_rank" in ask({"cpu_class": "NODE"}, spec).text


def test_an_unknown_count_does_not_waive_the_class_among_gpus(ask):
    answer = ask({"gpu_class": "NVL"}, CLAIM)
    assert passed(answer) == {"close", "far", "mig"}  # where the pod can have only one
    assert "needs NVL; if a rank has only one GPU" in answer.json()["FailedNodes"]["server"]
    assert "server" in passed(ask({"gpu_class": "SYS"}, CLAIM))
    assert "server" in passed(ask({"gpu_class": "NVL", "gpus_per_rank": 1}, CLAIM))
    assert passed(ask({"gpus_per_rank": 2}, CLAIM)) == {"server"}


def test_partitions_under_the_name_of_whole_gpus(ask):
    assert passed(ask(PIX, asking(3))) == {"server", "mig"}


def test_ranks_never_need_more_gpus_than_the_pod_requests(ask):
    assert "close" in passed(ask(PIX | {"ranks": 4}, asking(1)))
    assert "close" in passed(ask(PIX | {"ranks": 4}, SPECS["shared"]))
    assert "9 ranks of 1 core" in ask({"ranks": 9}, asking(1)).json()["FailedNodes"]["close"]


@given(
    inits=st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=4),
    mains=st.lists(st.integers(0, 5), max_size=3),
)
def test_the_count_is_the_most_that_runs_at_once(ask, inits, mains):
    moments = [
        amount + sum(earlier for earlier, stays in inits[:index] if stays)
        for index, (amount, _) in enumerate(inits)
    ]
    most = max([*moments, sum(mains) + sum(amount for amount, stays in inits if stays)])
    spec = {
        "initContainers": [container(n, restartPolicy="Always" if s else None) for n, s in inits],
        "containers": list(map(container, mains)),
    }
    reason = ask({}, spec).json()["FailedNodes"].get("no-gpu")
    assert f"1 rank of {most} GPU" in reason if most else reason is None


@pytest.mark.parametrize(
    ("text", "count"), [("2000m", 2), ("1k", 1000), ("1Ki", 1024), ("2e1", 20)]
)
def test_quantities(ask, text, count):
    assert f"of {count} GPUs" in ask({}, asking(text)).json()["FailedNodes"]["no-gpu"].replace(
        ",", ""
    )


@pytest.mark.parametrize("text", ["two", "-1", "1X", "1e999999", "9" * 5000, "²"], ids=range(6))
def test_a_bad_quantity_is_named(ask, text):
    answer = ask({}, asking(text))
    assert answer.status_code == 422
    assert "is not a quantity of 'nvidia.com/gpu'" in answer.json()["detail"]


@pytest.mark.parametrize("resource", [GPU, "amd.com/gpu"])
def test_whole_gpus_of_either_maker_are_counted(ask, resource):
    assert passed(ask({}, asking(4, resource))) - {"mig"} == {"server"}
