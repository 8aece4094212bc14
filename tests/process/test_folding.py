from functools import cache
from itertools import product
from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from carto import BadInput, TooLarge, folding
from carto.folding import Group, Link, Proposal, Topology, counts


def shapes(most):
    return st.lists(st.sampled_from([1, 1, 2, 2, 3, 4, 6]), max_size=most).map(tuple)


@cache
def slow_peel(lens):
    """CTF's order, word for word."""
    merges = [(*lens[:i], lens[i] * lens[i + 1], *lens[i + 2 :]) for i in range(len(lens) - 1)]
    return list(dict.fromkeys([lens, *merges, *(s for m in merges for s in slow_peel(m))]))


def slow_peel_permutations(shape):
    queue = [shape]
    for lens in queue:
        for j, k in product(range(len(lens)), repeat=2):
            swapped = list(lens)
            swapped[j], swapped[k] = lens[k], lens[j]
            if lens[j] != 2 and tuple(swapped) not in queue:
                queue.append(tuple(swapped))
    return list(dict.fromkeys(merged for lens in queue for merged in slow_peel(lens)))


@given(shapes(9))
def test_peel_keeps_the_original_order_and_its_size_is_known(shape):
    found = folding.peel(shape)
    assert list(map(tuple, found)) == slow_peel(shape)
    assert counts.in_peel(shape) == sum(map(len, found))


@given(shapes(6))
def test_so_does_the_permuted_peel(shape):
    found = folding.peel_permutations(shape)
    assert list(map(tuple, found)) == slow_peel_permutations(shape)
    assert counts.in_permuted_peel(shape) == sum(map(len, found))


@given(st.integers(1, 600))
def test_factorizations_are_the_orders_and_mergers_of_the_primes(np):
    found = folding.factorizations(np)
    assert sorted(found) == sorted(folding.peel_permutations(folding.physical(np)))
    assert counts.in_factorizations(np) == sum(map(len, found))


@pytest.mark.parametrize(
    ("np", "machine", "lens"),
    [
        (1, "NO_TOPOLOGY", (1,)),
        (12, "none", (12,)),
        (1, "generic", ()),
        (12, "TOPOLOGY_BGQ", (2, 2, 3)),
        (8, "BGP", (4, 2)),
        (12, "bgp", (2, 2, 3)),
        (2**16, "bgp", (2,) * 16),
        (256, "8d", (2,) * 8),
        (1024, "8d", (4, 4, *[2] * 6)),
    ],
)
def test_physical_shapes(np, machine, lens):
    assert folding.physical(np, machine) == Topology(lens, is_activated=True)


def test_every_tabled_shape_holds_its_ranks():
    for power, machine in product(range(18), ("bgp", "8d")):
        assert folding.physical(2**power, machine).size == 2**power


def test_groups_and_activation():
    topology = Topology([2, 3], size=6)
    assert (topology.order, topology.lda, topology.is_activated) == (2, [1, 2], False)
    assert topology.groups(3) == [Group(0, 2, 1, 1, [2, 3]), Group(1, 3, 1, 1, [1, 3, 5])]
    topology.activate()
    copy = topology.copy()
    topology.deactivate()
    assert (topology.is_activated, copy.is_activated) == (False, True)


def test_choosing():
    assert folding.find(Topology([2, 3]), [[3, 2], [2, 3], [2, 3]]) == 1
    assert folding.best([{"nvirt": 1, "topo": 7}, (1, 0, 1, 3), Proposal(nvirt=2, topo=0)]) == 7


@given(shapes(5))
def test_a_shape_morphs_into_just_its_mergers(shape):
    mergers = [[n for n in lens if n > 1] for lens in folding.peel(shape)]
    for change in folding.factorizations(prod(shape))[:50]:
        assert folding.can_morph(shape, [1, *change]) == (change in mergers)
        assert not folding.can_morph(shape, [*change, 2])
        assert not folding.can_morph([*shape, 2], change)


def test_edge_maps():
    edge_map = [[Link(0), {"virtual": 5}], [], [{"dim": 1, "np": 1}, Link(2)]]
    assert folding.morph([2, 1, 3, 4], [6, 1, 4], edge_map) == [
        [Link(0, 2), Link(2, 3), Link(virtual=5)],
        [],
        [Link(3, 4)],
    ]
    assert folding.free_dims([6, 1, 4, 2, 2], edge_map, [[Link(4)]]) == [3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Topology([2, 3], size=7), "multiply to 6, but size is 7"),
        (lambda: Topology([2, 3]).groups(6), "rank is 6"),
        (lambda: folding.physical(8, "cray"), "valid ones are generic"),
        (lambda: folding.factorizations(0), "np must be at least 1"),
        (lambda: folding.peel([2, 0]), r"lens\[1\]"),
        (lambda: folding.best([]), "proposals is empty"),
        (lambda: folding.best([{"nvirt": 1}]), r"proposals\[0\].*topo"),
        (lambda: folding.best([(1, 2)]), "one entry for each of nvirt"),
        (lambda: folding.morph([2, 3, 4], [4, 6], []), "no merger"),
        (lambda: folding.free_dims([2], [[Link(virtual=2), Link(0)]]), r"a\[0\]\[0\] is virtual"),
        (lambda: folding.free_dims([2], [[Link(1)]]), "dim is 1, outside 0..0"),
        (lambda: folding.free_dims([2], [[Link(0, 3)]]), "np is 3, but dimension 0 is 2 long"),
        (lambda: folding.free_dims([2], [[Link(0, virtual=3)]]), "or virtual alone"),
        (lambda: folding.free_dims([2], [[0]]), "must be a ChainLink or a dict"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(BadInput, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: folding.factorizations(2095133040),
        lambda: folding.factorizations(2**21),
        lambda: folding.factorizations(2**61 - 1),
        lambda: folding.peel([2] * 21),
        lambda: folding.peel_permutations(range(2, 12)),
        lambda: folding.peel_permutations([2] * 53),
        lambda: folding.peel_permutations([1] * 60 + [2, 3, 5]),
        lambda: Topology([2**40]).groups(0),
    ],
)
def test_what_would_explode_is_refused(call):
    with pytest.raises(TooLarge, match="limit"):
        call()
