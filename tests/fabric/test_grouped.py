"""Choosing and ordering hosts for a job's groups, judged pair by pair."""

import random
from itertools import pairwise, permutations, product
from math import prod

import pytest

import carto
from carto.fabric.select.sweeps import sweeps
from carto.fabric.traffic import above_leaves
from carto.process.parallel import Parallelism
from tests.support.fabrics import RailFabric, fat_tree, tree_conf

PATTERNS = ("ring", "chain", "all-to-all")


def traffic(groups, ranks, hosts, levels):
    total, stride = 0, 1
    for group in groups:
        size, weight = group["size"], group["weight"]
        for first in range(len(hosts) * ranks):
            if first // stride % size == 0 and size > 1:
                members = [hosts[(first + n * stride) // ranks] for n in range(size)]
                if group["pattern"] == "all-to-all":
                    pairs, each = permutations(members, 2), weight / (size - 1)
                else:
                    pairs = pairwise(members + members[:1] * (group["pattern"] == "ring"))
                    each = weight
                total += each * sum(levels(*pair) for pair in pairs)
        stride *= size
    return total


def random_job(chance, most):
    while True:
        sizes = [chance.choice([1, 2, 2, 3, 4, 5, 6]) for _ in range(chance.randint(1, 4))]
        ranks = chance.choice([n for n in (1, 2, 3, 4, 8) if prod(sizes) % n == 0])
        if 1 < (count := prod(sizes) // ranks) <= most:
            weights = (chance.choice([0, 1, 2.5, 10, 100]) for _ in sizes)
            return (
                count,
                ranks,
                [
                    {"name": f"g{n}", "size": size, "pattern": chance.choice(PATTERNS), "weight": w}
                    for n, (size, w) in enumerate(zip(sizes, weights, strict=True))
                ],
            )


def load(folder, text):
    (folder / "fabric").write_text(text)
    return carto.load_fabric(folder / "fabric")


def climb(fabric):
    names = [node.name for node in fabric.nodes("host")]
    hops = {name: dict(zip(names, fabric.hops(name, names), strict=True)) for name in names}
    return lambda one, other: max(hops[one][other] // 2 - 1, 0)


@pytest.mark.parametrize(
    "text",
    [
        tree_conf(3, 4, 6),
        fat_tree(3, 3, 8, cores=1, rails=2).text(),
        RailFabric(9, 8).dump().text(),
    ],
    ids=["tree", "fat tree", "rails"],
)
def test_an_order_is_never_worse_than_the_compact_hosts(tmp_path, text):
    fabric, chance, gains = load(tmp_path, text), random.Random(3), 0
    levels = climb(fabric)
    for _ in range(40):
        count, ranks, groups = random_job(chance, 36)
        free = chance.sample([f"n{n}" for n in range(1, 73)], chance.choice([count, 40, 60]))
        ordered = fabric.select(count, free, ranks=ranks, parallel=groups)
        assert len(set(ordered) & set(free)) == count == len(ordered)
        found = traffic(groups, ranks, ordered, levels)
        plain = traffic(groups, ranks, fabric.select(count, free), levels)
        assert found <= plain + 1e-6
        gains += found < plain - 1e-6
        teams = Parallelism(groups, count, ranks).teams
        assert above_leaves(teams, ordered, fabric.levels, {}) == pytest.approx(found)
    assert gains > 10


def test_small_jobs_are_near_the_optimum(tmp_path):
    fabric, chance, ratios = load(tmp_path, tree_conf(2, 2, 3)), random.Random(5), []
    levels = climb(fabric)
    for _ in range(25):
        count, ranks, groups = random_job(chance, 4)
        free = chance.sample([f"n{n}" for n in range(1, 13)], 6)
        best = min(traffic(groups, ranks, order, levels) for order in permutations(free, count))
        ordered = fabric.select(count, free, ranks=ranks, parallel=groups)
        ratios.append((traffic(groups, ranks, ordered, levels) + 1) / (best + 1))
    assert sum(ratios) / len(ratios) < 1.02


def test_traffic_within_a_domain_is_free_even_across_leaves(tmp_path):
    fabric, chance = load(tmp_path, tree_conf(2, 3, 4)), random.Random(7)
    domains, levels = {f"n{n}": f"d{n // 5}" for n in range(1, 21)}, climb(fabric)

    def outside(one, other):
        return levels(one, other) * (domains.get(one, one) != domains.get(other, other))

    for _ in range(30):
        count, ranks, groups = random_job(chance, 24)
        hosts = chance.sample([f"n{n}" for n in range(1, 25)], count)
        found = above_leaves(Parallelism(groups, count, ranks).teams, hosts, fabric.levels, domains)
        assert found == pytest.approx(traffic(groups, ranks, hosts, outside))


def test_whole_groups_beat_the_most_compact_hosts(tmp_path):
    fabric, free = load(tmp_path, tree_conf(2, 2, 8)), "n[1-5,9-11,17-20,25-26]"
    assert fabric.select(8, free) == [f"n{n}" for n in (1, 2, 3, 4, 5, 9, 10, 11)]
    ordered = fabric.select(8, free, parallel="dp=4,pp=2")
    assert sorted([ordered[:4], ordered[4:]]) == [
        ["n1", "n2", "n3", "n4"],
        ["n17", "n18", "n19", "n20"],
    ]
    assert fabric.span(fabric.select(8, free, parallel="dp=4,pp=2", within=4)) == 4


@pytest.mark.parametrize(
    ("parallel", "order", "names"),
    [
        ("pp=2,dp=2,ep=2,tp=2", None, "tp ep dp pp"),
        ("pp=2,dp=2,tp=4", "tp-cp-pp-dp", "tp pp dp"),
        ("y=4:chain,dp=4", None, "y dp"),
        ([{"name": "pp", "size": 4}, {"name": "tp", "size": 4}], None, "pp tp"),
    ],
)
def test_the_order_of_the_groups(parallel, order, names):
    assert [one.name for one in Parallelism(parallel, 4, 4, order).dimensions] == names.split()


def test_a_leaf_without_an_uplink_makes_no_order_worse(tmp_path):
    made, chance = RailFabric(racks=6, hosts=6, rails=2), random.Random(11)
    del made.uplinks[0]
    fabric = load(tmp_path, made.dump().text())
    levels = climb(fabric)
    for _ in range(40):
        count, ranks, groups = random_job(chance, 16)
        groups[0]["weight"] = 1e-320
        free = chance.sample([f"n{n}" for n in range(1, 37)], 24)
        ordered = fabric.select(count, free, ranks=ranks, parallel=groups)
        plain = traffic(groups, ranks, fabric.select(count, free), levels)
        assert traffic(groups, ranks, ordered, levels) <= plain + 1e-6


def test_each_sweep_visits_every_host_once():
    for shape in product((2, 3, 7), repeat=3):
        assert all(sorted(walk) == list(range(prod(shape))) for walk in sweeps(shape))
