from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carto import BadInput, TooLarge
from carto.integers import MAX_LIST, flags, integer, integers
from carto.process.factors import MAX_FACTORED, divisors, primes
from carto.process.grid import Grid


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.randoms(), st.integers(-9, 9))
def test_integers_lists_and_arrays_agree_in_any_axis_order(dims, random, steps):
    order = random.sample(range(len(dims)), len(dims))
    wrap = [random.random() < 0.5 for _ in dims]
    grid, axis = Grid(dims, order), order[0]
    counted = product(*(range(dims[a]) for a in order))
    cells = [[cell[order.index(a)] for a in range(len(dims))] for cell in counted]
    ranks, array, start = range(grid.size), np.arange(grid.size), random.randrange(grid.size)

    assert [grid.coords(rank) for rank in ranks] == cells == grid.table(ranks, range(len(dims)))
    assert np.transpose(grid.coords(array)).tolist() == cells
    assert grid.rank(grid.coords(array)).tolist() == list(map(grid.rank, cells)) == list(ranks)
    hops = [grid.hops(start, rank, wrap) for rank in ranks]
    assert grid.hops(start, array, wrap).tolist() == grid.hops_to(start, ranks, wrap) == hops
    assert grid.hops_to(start, [0], wrap) == hops[:1]
    assert grid.moved(array, axis, steps).tolist() == grid.stepped(ranks, axis, steps, True)


@given(st.integers(1, 3000))
def test_primes_and_divisors(number):
    assert sorted(divisors(number)) == [d for d in range(1, number + 1) if number % d == 0]
    assert np.prod(primes(number)) == number
    assert all(p % d for p in primes(number) for d in range(2, p))


def test_the_largest_number_to_factor():
    assert primes(MAX_FACTORED) == [MAX_FACTORED]
    with pytest.raises(TooLarge, match="limit is 2,147,483,647"):
        primes(MAX_FACTORED + 1)


@pytest.mark.parametrize("value", [True, np.True_, 2.0, np.float64(2), "2", None, [2], 1j])
def test_only_integers_are_integers(value):
    with pytest.raises(BadInput, match="count must be an integer"):
        integer(value, "count")
    with pytest.raises(BadInput, match=r"counts\[1\] must be an integer"):
        integers([1, value], "counts")


@pytest.mark.parametrize(
    "values", [[1, 2], range(1, 3), iter((1, 2)), np.array([1, 2], "u1"), [np.int32(1), 2]]
)
def test_any_list_of_integers_will_do(values):
    found = integers(values, "values", 1, 3)
    assert [(type(value), value) for value in found] == [(int, 1), (int, 2)]


@pytest.mark.parametrize("values", [3, "12", b"12", None, {1: 2}, {1, 2}, np.int64(3)])
def test_only_ordered_lists_are_lists(values):
    with pytest.raises(BadInput, match="values must be a list"):
        integers(values, "values")


@pytest.mark.parametrize("values", [range(10**30), np.zeros(MAX_LIST + 1, "i1"), iter(int, 1)])
def test_endless_lists_are_refused(values):
    with pytest.raises(TooLarge, match="more than 100 entries"):
        integers(values, "values", most=100)


def test_flags():
    assert flags([1, 0, True, np.False_], "wrap", 4) == (True, False, True, False)
    for value in (2, "false", None, 1.0, [1]):
        with pytest.raises(BadInput, match=r"wrap\[0\] must be true or false"):
            flags([value], "wrap", 1)
