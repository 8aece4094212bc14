"""Distances on any cabling and on tori, against searches that share no code with carto's."""

import pickle
from itertools import pairwise, product

import networkx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import carto
from carto import BadInput, NotFound, TooLarge
from tests.support.fabrics import Dump, breadth_first
from tests.support.shared import EXAMPLES

SWITCHES, HOSTS = [f"s{i}" for i in range(6)], [f"n{i}" for i in range(6)]
GBPS = {"4xSDR": 10, "4xEDR": 100, "4xHDR": 200}
ends = st.sampled_from(SWITCHES * 2 + HOSTS)
cablings = st.lists(
    st.tuples(ends, ends, st.sampled_from(list(GBPS))).filter(lambda c: c[0] != c[1]),
    min_size=8,
    max_size=24,
)


def dumped(cables):
    dump = Dump()
    for *pair, rate in cables:
        dump.cable(*(dump.switch(n) if n in SWITCHES else dump.adapter(n) for n in pair), rate)
    return dump.text()


@given(cablings)
def test_any_cabling_gives_the_widest_of_the_shortest_paths(load, cables):
    fabric, graph = load(dumped(cables)), networkx.Graph()
    for one, other, rate in cables:
        before = graph.get_edge_data(one, other, {"gbps": 0})["gbps"]
        graph.add_edge(one, other, gbps=before + GBPS[rate])

    def width(path):
        return min(graph.edges[step]["gbps"] for step in pairwise(path))

    for start in graph:
        expected = breadth_first(graph.edges, SWITCHES, start)
        for near in fabric.distances(start):
            route = fabric.distance(start, near.name)
            assert route.distance == near.distance == expected.get(near.name)
            if route.path:
                usable = graph.subgraph([start, near.name, *SWITCHES])
                paths = list(networkx.all_shortest_paths(usable, start, near.name))
                assert route.path in paths
                assert route.bandwidth_gbps == near.bandwidth_gbps == max(map(width, paths))
                assert width(route.path) == route.bandwidth_gbps


@given(cablings)
def test_hops_spread_and_select_agree_with_distance(load, cables):
    fabric = load(dumped(cables))
    hosts = [node.name for node in fabric.nodes("host")]
    spread = fabric.spread(hosts)
    for i, start in enumerate(hosts):
        expected = [fabric.distance(start, other).distance for other in hosts]
        assert fabric.hops(start, hosts) == expected
        row = spread.cables[spread.group[i]]
        assert [0 if i == j else row[group] for j, group in enumerate(spread.group)] == expected
    for count in range(1, len(hosts) + 1):
        try:
            chosen = fabric.select(count)
        except carto.Infeasible:
            for switch in fabric.nodes("switch"):
                assert len(hosts) - fabric.hops(switch.name, hosts).count(None) < count
        else:
            assert len(set(chosen)) == count
            assert all(None not in fabric.hops(start, chosen) for start in chosen)


@pytest.mark.parametrize("dims", [(1,), (2,), (5,), (4, 3), (2, 1, 3), (4, 4, 3)])
@pytest.mark.parametrize("named", [False, True])
def test_a_torus_equals_a_search_of_its_cables(dims, named):
    cells = [cell[::-1] for cell in product(*map(range, dims[::-1]))]
    hosts = [f"node{rank}" for rank in range(len(cells))]
    name = dict(zip(cells, hosts, strict=True))
    cables = {
        (name[cell], name[(*cell[:axis], (cell[axis] + step) % length, *cell[axis + 1 :])])
        for cell, (axis, length), step in product(cells, enumerate(dims), (1, -1))
    }
    fabric = carto.load_fabric(f"torus:{'x'.join(map(str, dims))}" + f":{','.join(hosts)}" * named)
    assert fabric.placement(hosts).coords == cells
    assert set(fabric.to_networkx().edges) == {(a, b) for a, b in cables if a != b}
    for start in hosts[::5]:
        expected = breadth_first(cables, hosts, start)
        ordered = sorted(hosts, key=expected.get)[1:]
        assert [(n.name, n.distance) for n in fabric.distances(start)] == [
            (host, expected[host]) for host in ordered
        ]
        assert fabric.spread([start, *ordered]).cables[0] == sorted(expected.values())
        for host in hosts:
            path = fabric.distance(start, host).path
            assert (path[0], path[-1], len(path) - 1) == (start, host, expected[host])
            assert set(pairwise(path)) <= cables


def test_a_huge_torus_is_never_listed():
    fabric = carto.load_fabric("torus:10000x10000x10000")
    assert fabric.distance("node0", "9999, 5000, 1").distance == 5002
    assert [near.distance for near in fabric.distances("node0", limit=7)] == [1] * 6 + [2]
    assert len(fabric.select(1000)) == 1000
    with pytest.raises(NotFound, match="node0 to node999999999999"):
        fabric.find_node("node1000000000000")
    for question in fabric.nodes, lambda: fabric.distances("node0"), lambda: fabric.select(10**9):
        with pytest.raises(TooLarge, match="limit"):
            question()


@pytest.mark.parametrize(
    ("sources", "cause"),
    [
        (["torus:"], "torus:4x4x8"),
        (["torus:4x0"], "at least 1"),
        (["torus:2x2:n[1-3]"], "3 hosts for 4 places"),
        (["torus:99999999"], "limit"),
        (["torus:2", "torus:3"], "merged only"),
        ([], "at least one"),
    ],
)
def test_a_bad_torus_is_refused(sources, cause):
    with pytest.raises(BadInput, match=cause):
        carto.load_fabric(*sources)


@pytest.mark.parametrize("source", [EXAMPLES / "topology.conf", "torus:4x4", "torus:4x2:n[1-8]"])
def test_every_kind_of_fabric_can_be_sent_to_a_worker(source):
    fabric = carto.load_fabric(source)
    start = fabric.nodes("host")[0]
    assert pickle.loads(pickle.dumps(fabric)).distances(start) == fabric.distances(start)
