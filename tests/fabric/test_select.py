from itertools import combinations, product

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import carto
from carto import BadInput, Infeasible, NotFound
from carto.fabric.select.boxes import FreeCells
from carto.fabric.select.exact import best_sums
from carto.hostlist import compress
from tests.support.fabrics import Dump, fat_tree, looseness, tree_conf


@pytest.mark.parametrize(
    ("count", "candidates", "chosen"),
    [
        (3, None, "n[1-3]"),
        (2, "n[1-7,9-10]", "n[9-10]"),  # the fullest leaf that fits
        (6, "n[1-10]", "n[1-4,9-10]"),  # not a second whole leaf for the rest
        (8, "n[1-20]", "n[13-20]"),  # the fuller pod
        (4, "n[1-12,13-14,17,21]", "n[1-4]"),  # but one leaf beats three
        (7, "n[1-12,13-15,17-18,21-22]", "n[1-7]"),  # and two beat three
        (2, ["n5", "n5,N13", "n14.example"], "n[13-14]"),
    ],
)
def test_best_fit(load, count, candidates, chosen):
    assert compress(load(tree_conf(2, 3, 4)).select(count, candidates)) == chosen


@given(st.sets(st.integers(1, 27), min_size=1, max_size=10), st.integers(1, 10))
@example({1, 4, 7, 8, 10, 11, 12, 19, 20, 21}, 6)  # the largest pod is too scattered to take
def test_no_choice_is_narrower_and_none_in_its_pod_is_closer(load, numbers, count):
    fabric, free = load(tree_conf(3, 3, 3)), [f"n{number}" for number in numbers]
    count = min(count, len(free))
    chosen = fabric.select(count, free)
    assert len(set(chosen) & set(free)) == count
    assert fabric.select(count, free[::-1]) == chosen
    span, total = looseness(fabric, chosen)
    options = {hosts: looseness(fabric, hosts) for hosts in combinations(free, count)}
    assert span == min(options.values())[0]
    nearby = [hosts for hosts in options if max(fabric.hops(chosen[0], hosts)) <= span]
    assert total == min(options[hosts][1] for hosts in nearby)


UNEVEN = """
SwitchName=a Nodes=n[1-3]
SwitchName=b Nodes=n[4-7]
SwitchName=c Nodes=n[8-10]
SwitchName=d Nodes=n[11-14]
SwitchName=e Nodes=n[15-16]
SwitchName=p Switches=a,b
SwitchName=q Switches=c,d
SwitchName=top Switches=p,q,e
"""


@given(st.sets(st.integers(1, 16), min_size=10, max_size=10), st.integers(5, 9))
def test_an_uneven_tree_gets_the_best_choice_across_its_pods(load, numbers, count):
    fabric, free = load(UNEVEN), [f"n{number}" for number in numbers]
    best = min(looseness(fabric, hosts) for hosts in combinations(free, count))
    found = looseness(fabric, fabric.select(count, free))
    assert found == best if best[0] > 4 else found[0] == best[0]


def test_a_fat_tree_with_rails_fills_one_pod(load):
    dump = fat_tree(pods=3, leaves=2, cores=2, rails=2)
    dump.adapter("manager mlx5_0", "core1")
    assert compress(load(dump.text()).select(7, "n[3-24],manager")) == "n[9-15]"


def test_a_dragonfly_fills_one_group(load):
    dump = Dump()
    for router in range(4):
        for group in range(4):
            for host in "ab":
                dump.adapter(f"{router}{host}-g{group} mlx5_0", f"s{group}-{router}")
            for other in range(router):
                dump.link(f"s{group}-{router}", f"s{group}-{other}")
    for one, other in combinations(range(4), 2):
        dump.link(f"s{one}-{other - 1}", f"s{other}-{one}")
    fabric = load(dump.text())
    assert [looseness(fabric, fabric.select(count))[0] for count in (2, 4, 6, 8)] == [2, 3, 3, 3]


@pytest.mark.parametrize(
    ("count", "candidates", "error", "cause"),
    [
        (6, None, Infeasible, "number only 5"),
        (1, "", Infeasible, "number only 0"),
        (4, None, Infeasible, "at most 3 of the 5 candidates are connected"),
        (1, "n[1-9]", NotFound, "'n6'"),
        (0, None, BadInput, "at least 1"),
    ],
)
@pytest.mark.parametrize("kind", ["Switch", "Ring"])
def test_refusals(load, kind, count, candidates, error, cause):
    fabric = load(f"{kind}Name=a Nodes=n[1-3]\n{kind}Name=b Nodes=n[4-5]")
    with pytest.raises(error, match=cause):
        fabric.select(count, candidates)


def test_a_switch_is_no_candidate(load):
    with pytest.raises(BadInput, match="switch, not a host"):
        load("SwitchName=a Nodes=n1").select(1, "a")


@pytest.mark.parametrize(
    ("torus", "count", "candidates", "chosen"),
    [
        ("4x4x8", 8, None, "node[0-1,4-5,16-17,20-21]"),
        ("16", 4, "node[0-1,5,7,14-15]", "node[0-1,14-15]"),  # around the end
        ("32", 4, "node[0-11,20-24]", "node[20-23]"),  # the shorter run
        ("4x4x8", 2, "node[0,5,42,58]", "node[42,58]"),  # along the last dimension
    ],
)
def test_on_a_torus(torus, count, candidates, chosen):
    assert compress(carto.load_fabric(f"torus:{torus}").select(count, candidates)) == chosen


@given(st.sets(st.integers(0, 59), min_size=1, max_size=9), st.integers(1, 9))
def test_on_a_torus_the_choice_is_near_the_best(numbers, count):
    fabric, free = carto.load_fabric("torus:5x4x3"), [f"node{number}" for number in numbers]
    count = min(count, len(free))
    chosen = fabric.select(count, free)
    assert len(set(chosen) & set(free)) == count
    best = min(looseness(fabric, hosts)[1] for hosts in combinations(free, count))
    assert looseness(fabric, chosen)[1] <= 1.5 * best


SCORES = st.lists(st.integers(-20, 20), min_size=1, max_size=12)


@given(SCORES, SCORES, st.integers(12, 24))
def test_trying_only_corners_finds_the_best_sums(first, second, most):
    sums = [(i + j, a + b) for i, a in enumerate(first) for j, b in enumerate(second)]
    assert best_sums(first, second, most) == list(dict(sorted(sums)).values())[: most + 1]


@given(st.data(), st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(0, 2))
def test_the_free_cells_of_boxes_equal_a_plain_count(data, dims, margin):
    cells = list(product(*map(range, dims)))
    free = data.draw(st.sets(st.sampled_from(cells)))
    box = tuple(data.draw(st.integers(1, length)) for length in dims)

    def holds(corner, cell):
        axes = zip(corner, cell, box, dims, strict=True)
        return all((x - start + margin) % n < side + 2 * margin for start, x, side, n in axes)

    expected = [sum(holds(corner, cell) for cell in free) for corner in cells]
    assert list(FreeCells(dims, free).counts(box, margin)) == expected
