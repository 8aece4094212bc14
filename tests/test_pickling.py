"""What the Python interface returns can go to another process, as a spawned DataLoader needs."""

import copy
import multiprocessing
import pickle
import shutil

import pytest

import carto
from tests.support.shared import EXAMPLES


def host_question(host):
    return host.graph(), host.distance("gpu0", "mlx5_7"), carto.plan(host, 2), carto.check(host)


def fabric_question(fabric):
    first, *_, last = fabric.nodes("host")
    return fabric.distance(first, last), fabric.select(2)


def cluster_question(cluster):
    return cluster.names, cluster.unreadable, host_question(cluster.host("N01"))


def cluster(folder):
    shutil.copy(EXAMPLES / "server.json", folder / "n01.json")
    (folder / "n02.json").write_text("{")
    return carto.load_cluster(folder)


CASES = {
    "host": (lambda _: carto.load(EXAMPLES / "server.json"), host_question),
    "tree": (lambda _: carto.load_fabric(EXAMPLES / "topology.conf"), fabric_question),
    "dump": (lambda _: carto.load_fabric(EXAMPLES / "fabric.ibnetdiscover"), fabric_question),
    "torus": (lambda _: carto.load_fabric("torus:3x4"), fabric_question),
    "cluster": (cluster, cluster_question),
    "cart": (lambda _: carto.Cart([2, 3]), lambda cart: cart.shift(0, 1, 1)),
    "ranks": (lambda _: carto.Torus([4, 3], ranks_per_node=2), lambda torus: torus.hops(0, 9)),
    "graph": (lambda _: carto.ProcessGraph([1, 2], [1, 0]), lambda graph: graph.neighbors(1)),
}


@pytest.mark.parametrize(("load", "question"), CASES.values(), ids=CASES)
def test_a_copy_made_after_a_query_gives_the_same_answer(tmp_path, load, question):
    original = load(tmp_path)
    answer = question(original)
    for twin in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
        assert question(twin) == pickle.loads(pickle.dumps(answer)) == answer


def test_a_spawned_process_takes_a_host_and_returns_its_error(server):
    server.distance("cpu0", "gpu7")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(carto.plan, (server, 2)) == carto.plan(server, 2)
        with pytest.raises(carto.Infeasible, match="ask to oversubscribe") as raised:
            pool.apply(carto.plan, (server, 999))
    assert raised.value.code == "does-not-fit"
