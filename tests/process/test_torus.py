import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carto import BadInput, TooLarge, Torus

MACHINE = Torus([4, 3, 2], ranks_per_node=2)


@given(st.lists(st.tuples(st.integers(1, 5), st.booleans()), max_size=3), st.randoms())
def test_hops_equal_a_search_over_the_cables(axes, random):
    dims, wrap = [n for n, _ in axes], [wraps for _, wraps in axes]
    order = random.sample(range(len(dims) + 1), len(dims) + 1)
    torus = Torus(dims, wrap, random.randint(1, 3), order)
    nodes = [tuple(coords[:-1]) for coords in torus.coords_of()]
    cables = nx.empty_graph(nodes)
    for node in set(nodes):
        for axis, (length, wraps) in enumerate(axes):
            if wraps or node[axis] + 1 < length:
                cables.add_edge(node, (*node[:axis], (node[axis] + 1) % length, *node[axis + 1 :]))
    start, ranks = random.randrange(torus.size), list(range(torus.size))
    searched = nx.single_source_shortest_path_length(cables, nodes[start])
    expected = [searched[node] for node in nodes]

    assert torus.ranks_at(torus.coords_of()) == ranks
    assert torus.hops_to(start) == [torus.hops(start, rank) for rank in ranks] == expected
    assert torus.hops_between(ranks, [start] * torus.size) == expected


def test_presets():
    assert Torus.xyz(4, 3, 2, 2) == MACHINE == Torus([4, 3, 2], True, 2, " zyxt ")
    assert (MACHINE.nodes, MACHINE.size, MACHINE.has_multiple_ranks_per_node) == (24, 48, True)
    assert Torus.ring(8).coords(5) == [5, 0, 0, 0]
    assert Torus.xyz(2, 1, 3).hops(0, 2) == 1  # TopoManager ignored Z when NY was 1
    bgq = Torus.bgq([4, 3, 1, 8, 2], 2)
    assert bgq.wrap == (True, False, False, True, True)
    assert bgq.coords(3) == [0, 0, 0, 0, 1, 1]
    assert Torus.bgq(bgq.dims, 2, "TEDCBA") == Torus.bgq(bgq.dims, 2, [5, 4, 3, 2, 1, 0])
    assert Torus.bgq(bgq.dims, 2, "TEDCBA").coords(5) == [1, 1, 0, 0, 0, 0]


def test_nearest_candidates_on_a_ring():
    ring = Torus.ring(8)
    assert ring.sort_by_hops(0, [4, 1, 7, 2]) == [1, 2, 3, 0]
    assert ring.sort_by_hops(0, []) == []
    assert ring.closest(0, [4, 1, 7, 2]) == 1
    assert [ring.are_neighbors(0, 1, 7, distance) for distance in (3, 4)] == [False, True]
    assert [Torus.axis_hops(-7, 5, wrap) for wrap in (True, False)] == [2, 7]


def test_a_huge_machine_is_only_a_formula():
    torus = Torus([10**5] * 3, ranks_per_node=8)
    assert torus.hops_to(0, [torus.size - 1, 7]) == [3, 0]
    with pytest.raises(TooLarge, match="all ranks"):
        torus.hops_to(0)
    with pytest.raises(TooLarge, match="dims and ranks_per_node multiply"):
        Torus([10**5] * 3, ranks_per_node=16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Torus([4, 0]), r"dims\[1\] must be at least 1"),
        (lambda: Torus([4], ranks_per_node=0), "ranks_per_node must be at least 1"),
        (lambda: Torus([4, 4], [True]), "wrap needs one entry"),
        (lambda: Torus([4], "no"), "wrap must be a list"),
        (lambda: Torus([4, 4], order="XXT"), "permutation of ABT or XYT"),
        (lambda: Torus([4, 4], order=[0, 1]), "each axis from 0 to 2 once"),
        (lambda: Torus.bgq([4, 4]), "one entry for each of A to E"),
        (lambda: MACHINE.hops(0, 48), "rank is 48, outside 0..47"),
        (lambda: MACHINE.rank([4, 0, 0, 0]), r"coords\[0\] is 4"),
        (lambda: MACHINE.rank([0, 0, 0, 2]), r"coords\[3\] is 2"),
        (lambda: MACHINE.rank([0, 0, 0]), "place in the node: 4, not 3"),
        (lambda: MACHINE.closest(0, []), "ranks is empty"),
        (lambda: MACHINE.hops_between([0, 1], [0]), "to needs one entry for each rank in from"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(BadInput, match=message):
        call()
