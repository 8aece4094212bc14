import pickle
from itertools import combinations_with_replacement, compress
from math import nan, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carto import BadInput, Cart, ProcessGraph, TooLarge, dims_create

CART = Cart([2, 3], [False, True])
GRAPH = ProcessGraph([2, 3, 4, 6], [1, 3, 0, 3, 0, 2])
HUGE = 10**5000

axes = st.lists(st.tuples(st.integers(1, 4), st.booleans()), max_size=4)
carts = axes.map(lambda pairs: Cart([n for n, _ in pairs], [wraps for _, wraps in pairs]))


def test_a_grid():
    assert (CART.ndims, CART.size) == (2, 6)
    assert CART.create(8, reorder=True) == CART.map(8) == [0, 1, 2, 3, 4, 5, None, None]
    assert CART.map(HUGE, [6, 5]) == [None, 5]
    assert CART.get(5) == CART.get(5, HUGE) == ([2, 3], [False, True], [1, 2])
    assert CART.get(5, 1) == ([2], [False], [1])
    assert CART.coords_of([5, 0], 0) == [[], []]
    assert CART.rank([1, -1]) == CART.rank([1, 3 * HUGE + 2]) == 5
    assert CART.shift(0, 0, 1) == (None, 3)
    assert CART.shift(0, 1, 3 * HUGE + 1) == (2, 1)
    assert CART.shift(0, 0, -HUGE) == (None, None)
    assert Cart([2, 3], weights=[1, 2.5]).sub([False, True]) == Cart([3], [False], [2.5])


def test_a_grid_of_no_dimensions_holds_rank_0():
    point = Cart([])
    assert (point.create(2), point.coords(0), point.rank([])) == ([0, None], [], 0)
    assert (point.ranks_at([[], []]), point.sub_groups([])) == ([0, 0], [[0]])


def test_topologies_are_values():
    assert CART.size == 6  # what it caches must not count
    assert {CART, GRAPH} == {Cart(np.array([2, 3]), [0, 1]), pickle.loads(pickle.dumps(GRAPH))}
    assert pickle.loads(pickle.dumps(CART)).coords(5) == [1, 2]


@given(carts, st.integers(-9, 9))
def test_a_shift_changes_one_coordinate(cart, disp):
    cells = cart.coords_of()
    assert cells == sorted(cells)
    assert cart.ranks_at(cells) == cart.ranks_at(np.array(cells, int)) == list(range(cart.size))

    def at(cell, axis, steps):
        there = cell[axis] + steps
        there = there % cart.dims[axis] if cart.periods[axis] else there
        cell = [*cell[:axis], there, *cell[axis + 1 :]]
        return cells.index(cell) if cell in cells else None

    for axis in range(cart.ndims):
        expected = [(at(cell, axis, -disp), at(cell, axis, disp)) for cell in cells]
        assert [cart.shift(rank, axis, disp) for rank in range(cart.size)] == expected
        assert list(zip(*cart.shifts(None, axis, disp), strict=True)) == expected


@given(carts, st.lists(st.booleans(), min_size=4, max_size=4))
def test_sub_grids_agree_on_what_is_dropped(cart, keep):
    keep, groups = keep[: cart.ndims], {}
    for rank, cell in enumerate(cart.coords_of()):
        groups.setdefault(tuple(compress(cell, (not k for k in keep))), []).append(rank)
    assert cart.sub_groups(keep) == list(groups.values())
    for group in groups.values():
        assert cart.sub_groups(keep, group[-1:]) == [group]
        kept = [list(compress(cell, keep)) for cell in cart.coords_of(group)]
        assert kept == cart.sub(keep).coords_of()


def test_a_graph():
    assert (GRAPH.size, GRAPH.nedges) == (4, 6)
    assert GRAPH.create(5) == GRAPH.map(5) == [0, 1, 2, 3, None]
    assert GRAPH.get(2, 1) == ([2, 3], [1])
    assert GRAPH.get(HUGE) == ([2, 3, 4, 6], [1, 3, 0, 3, 0, 2])
    assert GRAPH.neighbors_of() == [GRAPH.neighbors(rank) for rank in range(4)]
    assert GRAPH.neighbors_of([3, 1], 1) == [GRAPH.neighbors(3, 1), [0]] == [[0], [0]]
    assert GRAPH.neighbor_counts() == [GRAPH.neighbor_count(r) for r in range(4)] == [2, 1, 1, 2]
    assert ProcessGraph([3, 3], [1, 0, 1]).neighbors_of() == [[1, 0, 1], []]
    assert ProcessGraph([], []).create(2) == [None, None]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_dims_create_equals_trying_everything(count):
    for number in [*range(1, 130), 360, 576, 720, 1260]:
        factors = [d for d in range(number, 0, -1) if number % d == 0]
        fits = (c for c in combinations_with_replacement(factors, count) if prod(c) == number)
        assert dims_create(number, count) == list(min(fits, key=lambda c: (c[0] - c[-1], c)))


def test_dims_create():
    assert dims_create(6, [0, 3, 0]) == [2, 3, 1]
    assert dims_create(6, [2, 3]) == [2, 3]
    assert dims_create(1, []) == []
    assert dims_create(2**31 - 1, 3) == [2**31 - 1, 1, 1]
    assert dims_create(1290**3, 3) == [1290] * 3
    # The number below 2**31 with the most divisors.
    assert dims_create(2095133040, 64) == [19, 17, 13, 11, 7, 5, *[3] * 4, *[2] * 4, *[1] * 50]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Cart([2, 0]), r"dims\[1\] must be at least 1"),
        (lambda: Cart([2, -HUGE]), "a negative number of 16,610 bits"),
        (lambda: Cart([2, 3], [True]), "periods needs one entry for each dimension: 2, not 1"),
        (lambda: Cart([2], weights=[1, 2]), "weights needs one entry"),
        (lambda: Cart([2, 2], weights=[1, nan]), r"weights\[1\] must be a number"),
        (lambda: Cart([2], weights=[-1]), r"weights\[0\]"),
        (lambda: Cart([2], weights=[HUGE]), r"weights\[0\]"),
        (lambda: Cart([2], weights=[True]), r"weights\[0\]"),
        (lambda: CART.create(5), "needs 6 ranks, but size is 5"),
        (lambda: CART.map(8, [8]), r"ranks\[0\] is 8, outside 0..7"),
        (lambda: CART.coords(6), "rank is 6, outside 0..5"),
        (lambda: CART.coords(0, -1), "maxdims must be at least 0"),
        (lambda: CART.rank([2, 0]), r"coords\[0\] is 2, outside 0..1"),
        (lambda: CART.ranks_at([[0, 9], [-1, 0]]), r"coords\[1\]\[0\] is -1"),
        (lambda: CART.ranks_at([[0, 0], [0]]), r"coords\[1\] needs one entry"),
        (lambda: CART.ranks_at([[0, 0.0]]), r"coords\[0\]\[1\] must be an integer"),
        (lambda: CART.shift(0, 2), "direction is 2, outside 0..1"),
        (lambda: Cart([]).shift(0, 0), "direction is 0, but there are none"),
        (lambda: CART.sub([True]), "remain_dims needs one entry"),
        (lambda: ProcessGraph([-1], []), r"index\[0\] must be at least 0"),
        (lambda: ProcessGraph([2, 1], [0]), r"falls at index\[1\]"),
        (lambda: ProcessGraph([1, 2], [0]), "index ends at 2, but edges has 1"),
        (lambda: ProcessGraph([1, 2], [0, 2]), r"edges\[1\] is 2, outside 0..1"),
        (lambda: ProcessGraph([1], [0], []), "weights needs one entry for each edge"),
        (lambda: ProcessGraph([], []).map(2), "without nodes"),
        (lambda: GRAPH.create(3), "needs 4 ranks"),
        (lambda: GRAPH.neighbors(-1), "rank is -1"),
        (lambda: GRAPH.neighbors_of([0], -1), "maxneighbors must be at least 0"),
        (lambda: GRAPH.get(0, -1), "maxedges must be at least 0"),
        (lambda: dims_create(0, [0]), "nnodes must be at least 1"),
        (lambda: dims_create(6, [0, -1]), r"dims\[1\]"),
        (lambda: dims_create(6, [0, HUGE]), r"dims\[1\]"),
        (lambda: dims_create(12, [4, 2, 0]), "no divisor"),
        (lambda: dims_create(12, [2, 3]), "no 0 to fill"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(BadInput, match=message) as caught:
        call()
    assert caught.value.status == 422


@pytest.mark.parametrize(
    "call",
    [
        lambda: Cart([HUGE]),
        lambda: Cart([2] * 54),
        lambda: Cart([1] * 65),
        lambda: CART.create(HUGE),
        lambda: Cart([10**6] * 2).coords_of(),
        lambda: Cart([10**6] * 2).sub_groups([True, False]),
        lambda: Cart([10**6] * 2).sub_groups([True, False], range(100)),
        lambda: ProcessGraph([10**4], [0] * 10**4).neighbors_of([0] * 10**4),
        lambda: dims_create(2**61 - 1, [0, 0]),
        lambda: dims_create(8, HUGE),
    ],
)
def test_limits(call):
    with pytest.raises(TooLarge):
        call()
