from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from carto import BadInput, Host, NotFound, TooLarge
from carto.graph.model import Link, Node, both_ways
from carto.host import weights
from tests.support.rules import assert_matches_export


@st.composite
def graphs(draw):
    """A forest with extra links, some one-way, some of weight 0, some through non-transit nodes."""
    count = draw(st.integers(1, 12))
    index, weight = st.integers(0, count - 1), st.integers(0, 6)
    speed = st.sampled_from([None, 10.0, 40.0])
    nodes = [
        Node(f"n{i}", draw(st.sampled_from("ab")), transit=draw(st.integers(0, 3)) > 0)
        for i in range(count)
    ]
    links = []
    for child in range(1, count):
        parent = draw(st.integers(-1, child - 1))
        if parent >= 0:
            links += [Link(f"n{child}", f"n{parent}", draw(weight), "link", draw(speed))]
            links += [Link(f"n{parent}", f"n{child}", draw(weight), "link", draw(speed))]
    for one, other in draw(st.lists(st.tuples(index, index), max_size=8)):
        links.append(Link(f"n{one}", f"n{other}", draw(weight), "link", draw(speed)))
    return Host(nodes, links, free_form=True)


@settings(max_examples=400)
@given(graphs())
def test_distances_equal_an_independent_search(host):
    assert_matches_export(host, [node.name for node in host.nodes()])


@settings(max_examples=200)
@given(graphs())
def test_a_filtered_graph_keeps_its_distances(host):
    part = Host.from_graph(host.graph("a"))
    assert (
        part.matrix("a").distance == host.matrix("a").distance if host.nodes("a") else not len(part)
    )


@pytest.mark.parametrize("hubs", ["", "a", "d", "ad"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_widest_of_equal_paths_is_taken(hubs, order):
    nodes = [Node(name, "x", transit=name not in hubs) for name in "abcd"[::order]]
    cables = [("a", "b", 10), ("b", "d", 100), ("a", "c", 100), ("c", "d", 50)][::order]
    host = Host(nodes, [k for a, b, g in cables for k in both_ways(a, b, 1, "link", g)])
    assert host.distance("a", "d").path == ["a", "c", "d"]
    assert host.distance("a", "d").bandwidth_gbps == 50
    assert [n.bandwidth_gbps for n in host.distances("a") if n.name == "d"] == [50]


def test_pix_reaches_exactly_as_far_as_two_ports_under_one_switch():
    chain = ["port0", "nic0", "down0", "switch", "down1", "nic1", "port1"]
    links = []
    for one, other in pairwise(chain):
        is_port = one == "port0" or other == "port1"
        weight, kind = (weights.PORT, "port") if is_port else (weights.BRIDGE, "pcie")
        links += both_ways(one, other, weight, kind)
    links += both_ways("port1", "beyond", 1, "pcie")
    host = Host([Node(name, "pci", transit=True) for name in [*chain, "beyond"]], links)
    assert host.distance("port0", "port1").path_class == "PIX"
    assert host.distance("port0", "beyond").path_class == "PXB"


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("GPU0", "gpu0"),
        ("13:00.0", "gpu0"),
        ("00000000:13:00.0", "gpu0"),
        ("slot1", "socket1"),
        ("Package1", "socket1"),
        ("mem3", "numa3"),
        ("mlx5_0", "mlx5_0:1"),
        ("0x0200000000010001", "mlx5_0:1"),
        ("nvme2n1", "nvme2"),
        ("02:00:00:00:00:09", "eth0"),
    ],
)
def test_a_node_is_found_by_any_name(server, name, found):
    assert server.find_node(name).name == found


def test_an_unknown_name_gets_close_matches(server):
    with pytest.raises(NotFound, match=r"close matches: .*mlx5_"):
        server.find_node("mlx5_9")


def test_type_words(server):
    assert {n.type for n in server.nodes("NIC, Numa")} == {"ethernet", "infiniband", "memory"}
    assert server.nodes("rdma") == server.nodes("infiniband")
    assert server.nodes("accelerator") == []
    with pytest.raises(BadInput, match=r"'gpus'.*valid types are cpu, core"):
        server.nodes("gpus")


def test_a_filter_without_routes_drops_them(server):
    assert Host.from_graph(server.graph("gpu", routes=False)).distance("cpu0", "gpu0").path == []
    routed = Host.from_graph(server.graph("gpu"))
    assert routed.distance("cpu0", "gpu7") == server.distance("cpu0", "gpu7")
    assert not routed.nodes("nic,nvme")


def test_nearest_to_a_cpu_set(server):
    assert [n.name for n in server.nearest(type="gpu", cpus="0,24")] == ["gpu0", "gpu1"]
    with pytest.raises(NotFound, match=r"384-385 are not online.*0-383"):
        server.nearest(type="gpu", cpus="383-385")


def test_a_huge_matrix_is_refused():
    with pytest.raises(TooLarge, match="cells"):
        Host([Node(f"cpu{i}", "cpu") for i in range(1025)], []).matrix("cpu")


def test_the_networkx_copy_is_independent(server):
    graph = server.to_networkx()
    assert graph.edges["cpu0", "core0"]["weight"] == 1
    graph.clear()
    assert len(server.to_networkx()) == len(server)


def test_nodes_lists_and_sets_are_taken_for_their_spellings(server):
    gpu = server.find_node("gpu0")
    assert server.distance(gpu, "eth0") == server.distance("gpu0", "eth0")
    assert server.distances(gpu, ["nic", "gpu"]) == server.distances("gpu0", "nic,gpu")
    assert server.nearest(type="gpu", cpus={0, 24}) == server.nearest(type="gpu", cpus="0,24")
    assert server.matrix("gpu0", ["gpu1", "nic"]) == server.matrix("gpu0", "gpu1,nic")


@given(graphs(), st.sets(st.integers(0, 11), min_size=2), st.sampled_from("ab"))
def test_nearest_to_several_is_the_best_of_each(host, numbers, type):
    starts = [name for number in sorted(numbers) if (name := f"n{number}") in host]
    found = [near for start in starts for near in host.distances(start, type)]
    found = [near for near in found if near.name not in starts and near.distance is not None]
    least = min((near.distance for near in found), default=None)
    first = {near.name: near for near in reversed(found) if near.distance == least}
    assert {near.name: near for near in host.nearest(starts, type)} == first
