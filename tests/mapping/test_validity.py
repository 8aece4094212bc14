import random
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import carto
from carto.mapping import Tree
from carto.mapping.arrays import sort_within
from tests.mapping import reference
from tests.mapping.reference import graph, tree

weights = st.sampled_from([1, 1, 2, 0.25, 0, 1000, 1e-30, 1e30])


def each(values, count):
    return st.lists(values, min_size=count, max_size=count)


@st.composite
def carts(draw):
    dims = draw(st.lists(st.integers(1, 7), max_size=4).filter(lambda dims: prod(dims) <= 400))
    periods = draw(each(st.booleans(), len(dims)))
    return carto.Cart(dims, periods, draw(st.none() | each(weights, len(dims))))


@st.composite
def graphs(draw):
    """With silent ranks, self-loops, repeats and one-way edges."""
    size = draw(st.integers(1, 70))
    ranks = st.integers(0, size - 1)
    return graph(size, draw(st.lists(st.tuples(ranks, ranks, weights), max_size=150)))


@st.composite
def machines(draw, ranks):
    counts = draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    counts[draw(st.integers(0, len(counts) - 1))] *= -(-ranks // prod(counts))
    if draw(st.booleans()):
        return tree(counts, draw(each(st.sampled_from([0, 1, 2.5, 40]), len(counts))))
    *dims, seats = counts if draw(st.booleans()) else [*counts, 1]
    order = draw(st.none() | st.permutations(range(len(dims) + 1)))
    return carto.Torus(dims, draw(each(st.booleans(), len(dims))), seats, order)


@pytest.mark.parametrize("topologies", [carts(), graphs()], ids=["carts", "graphs"])
@settings(max_examples=50)
@given(data=st.data())
def test_a_mapping_is_valid_honest_and_no_worse_than_in_order(topologies, data):
    processes = data.draw(topologies)
    machine, packed = data.draw(machines(processes.size)), data.draw(st.booleans())
    mapping = carto.map_ranks(processes, machine, packed=packed)

    assert len(set(mapping.slots)) == len(mapping.slots) == processes.size
    assert min(mapping.slots) >= 0
    assert max(mapping.slots) < (processes.size if packed else reference.slot_count(machine))
    apart = reference.distance(machine)
    assert mapping.cost == pytest.approx(reference.cost(processes, apart, mapping.slots))
    in_order = reference.cost(processes, apart, range(processes.size))
    assert mapping.identity_cost == pytest.approx(in_order)
    assert mapping.cost <= mapping.identity_cost


def tiny_case(seed):
    rng = random.Random(seed)
    machine = rng.choice(
        [
            carto.Torus([8]),
            carto.Torus([4, 2], wrap=False),
            carto.Torus([2, 2, 2]),
            carto.Torus([4], wrap=False, ranks_per_node=2),
            tree([2, 2, 2], [9, 3, 1]),
            tree([2, 4], [5, 1]),
            tree([4, 2], [5, 1]),
        ]
    )
    if seed % 2:
        dims = rng.choice([[2, 4], [2, 3], [2, 2, 2], [3, 2], [7]])
        periods, traffic = ([rng.choice(c) for _ in dims] for c in ([False, True], [1, 1, 2, 5]))
        return carto.Cart(dims, periods, traffic), machine
    size = rng.randint(5, 8)
    entries = [(*rng.sample(range(size), 2), rng.randint(1, 5)) for _ in range(2 * size)]
    return graph(size, entries), machine


@pytest.mark.parametrize("seed", range(30))
def test_tiny_cases_reach_the_optimum(seed):
    processes, machine = tiny_case(seed)
    best = reference.optimum(processes, machine)
    assert carto.map_ranks(processes, machine).cost == pytest.approx(best)


@pytest.mark.parametrize(
    ("dims", "machine", "most"),
    [
        ([16, 16, 16], carto.Torus([16, 16, 16]), 1),
        ([21, 18, 27], carto.Torus([18, 21, 27]), 1),
        ([16, 16], carto.Torus([4, 4, 4, 4]), 1),
        ([2] * 12, carto.Torus([4] * 6), 1),
        ([64, 64], carto.Torus([16, 16, 16]), 1.1),
        ([32, 16, 8], carto.Torus([16, 16, 16]), 4 / 3),
        ([61, 71], carto.Torus([16, 17, 16]), 1.5),
        ([32, 16, 16], carto.Torus([8, 8, 4], ranks_per_node=32), 1 / 3),
        ([16, 16, 16], tree([8, 8, 2, 32], [50, 40, 9, 1]), 50 / 8 + 40 / 4 + 9 / 3 + 1),
        ([8, 8], tree([8, 18], [1, 0]), 1 / 4),  # four squares beat three full nodes and a rest
    ],
)
def test_grids_are_folded_and_tiled(dims, machine, most):
    assert carto.map_ranks(carto.Cart(dims, [True] * len(dims)), machine).cost <= most + 1e-9


def test_heavy_dimensions_stay_within_a_node():
    mapping = carto.map_ranks(carto.Cart([8, 8], [True, True], [99, 1]), tree([8, 8], [1, 0]))
    assert mapping.cost == pytest.approx(0.01)


@pytest.mark.parametrize("machine", [tree([16, 8], [1, 0]), carto.Torus([16], ranks_per_node=8)])
def test_hidden_cliques_are_found(machine):
    ranks = random.Random(0).sample(range(128), 128)
    cliques = [ranks[start : start + 8] for start in range(0, 128, 8)]
    entries = [(a, b, 1) for clique in cliques for a in clique for b in clique]
    entries += [(cliques[i - 1][0], cliques[i][1], 1) for i in range(16)]
    mapping = carto.map_ranks(graph(128, entries), machine)
    assert all(len({mapping.slots[rank] // 8 for rank in clique}) == 1 for clique in cliques)


@pytest.mark.parametrize("scale", [1, 1 << 58])
def test_sorting_within_parts_of_any_magnitude(scale):
    parts, keys = np.array([1, 0, 1, 0, 0]) * scale, np.array([1, 0.5, 0, 0.5, 0.25])
    assert sort_within(parts, keys).tolist() == [4, 1, 3, 2, 0]


def test_a_small_job_on_a_huge_machine_stays_together():
    for machine in carto.Torus([256, 256, 256]), tree([4096, 256, 16], [9, 1, 0]):
        mapping = carto.map_ranks(carto.Cart([4, 4, 4]), machine)
        assert mapping.cost == pytest.approx(2 / 9 if isinstance(machine, Tree) else 1)
