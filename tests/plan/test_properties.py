from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import carto
from carto.cpuset import format_list, parse_list
from carto.host.plan.paths import class_rank
from tests.plan.hosts import assert_nics_are_optimal, assert_valid, hosts


def subset(data, items):
    return data.draw(st.just(items) | st.lists(st.sampled_from(items), min_size=1, unique=True))


@given(hosts(least_gpus=1), st.data())
def test_a_plan_is_valid_or_does_not_fit(host, data):
    cpus = frozenset(subset(data, list(range(len(host.nodes("cpu"))))))
    gpus = subset(data, [gpu.name for gpu in host.nodes("gpu")])
    cores = sum(bool(parse_list(core.cpus) & cpus) for core in host.nodes("core"))
    for ranks in range(1, 8):
        for size, each in ((None, None), (1, 1), (3, 0), (2, 2), (5, 1)):
            wishes = {"cpus": format_list(cpus), "cores_per_rank": size, "gpus_per_rank": each}
            if ranks * (size or 1) > cores or ranks * (each or 0) > len(gpus):
                with pytest.raises(carto.Infeasible, match="cannot fit"):
                    carto.plan(host, ranks, gpus=gpus, **wishes)
                continue
            plan = carto.plan(host, ranks, gpus=gpus, **wishes)
            assert_valid(host, plan, ranks, cpus, gpus)
            assert plan == carto.plan(host, ranks, gpus=gpus[::-1], **wishes)


@given(hosts(least_gpus=1), st.integers(1, 6))
def test_by_default_a_rank_stays_with_its_gpu(host, ranks):
    ranks = min(ranks, len(host.nodes("gpu")), len(host.nodes("core")))
    plan = carto.plan(host, ranks, gpus_per_rank=1)
    homes = [host.find_node(rank.gpus[0]).numa for rank in plan.ranks]
    room = len(host.nodes("core")) // len(host.nodes("memory"))
    local = sum(rank.cpu_class == "NODE" for rank in plan.ranks)
    assert local == sum(min(homes.count(home), room) for home in set(homes))


@given(hosts(), st.integers(1, 12))
def test_by_default_no_rank_straddles_what_could_hold_it(host, ranks):
    ranks = min(ranks, len(host.nodes("core")))
    for rank in carto.plan(host, ranks, gpus_per_rank=0).ranks:
        cpus = parse_list(rank.cpus)
        for type in ("cache", "memory", "socket"):
            roomy = [c for n in host.nodes(type) if len(c := parse_list(n.cpus)) >= len(cpus)]
            assert not roomy or any(cpus <= holder for holder in roomy)


@given(hosts(), st.integers(1, 70))
def test_oversubscription_is_even(host, ranks):
    ranks += len(host.nodes("core"))
    plan = carto.plan(host, ranks, oversubscribe=True)
    sets = [parse_list(rank.cpus) for rank in plan.ranks]
    loads = [sum(bool(parse_list(core.cpus) & own) for own in sets) for core in host.nodes("core")]
    assert sum(loads) == ranks
    assert max(loads) - min(loads) <= 1
    if ranks <= len(host.nodes("cpu")):
        assert sum(map(len, sets)) == len(frozenset().union(*sets))


@given(hosts(least_gpus=2, least_nics=1))
def test_no_other_choice_of_nics_is_nearer_and_as_even(host):
    plan = carto.plan(host, len(host.nodes("gpu")), oversubscribe=True)
    assert_nics_are_optimal(host, plan, [nic.name for nic in host.nodes("nic")], may_worsen=False)


@given(hosts(least_gpus=4), st.integers(2, 4))
def test_one_rank_gets_the_best_connected_set(host, size):
    def links(gpus):
        routes = [host.distance(*pair) for pair in combinations(gpus, 2)]
        grades = [(class_rank(r.path_class), -(r.bandwidth_gbps or 0)) for r in routes]
        return sorted(grades, reverse=True)

    sets = combinations([gpu.name for gpu in host.nodes("gpu")], size)
    assert links(carto.plan(host, 1, gpus_per_rank=size).ranks[0].gpus) == min(map(links, sets))
