"""Among mappings of one cost, the launcher's order wins."""

import random
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest

import carto
from carto.mapping import Hosts
from carto.mapping.best import BestMapping
from carto.mapping.machines.layout import lay_out
from carto.mapping.request import MappingRequest
from carto.mapping.ties import settle
from carto.mapping.traffic import Traffic
from tests.mapping import reference
from tests.mapping.reference import graph, tree
from tests.mapping.test_hosts import FABRIC, cables, ring_of_switches
from tests.support.machines import Machine


def settled(processes, machine, slots, **known):
    request = MappingRequest(processes, machine, **known)
    layout = lay_out(request, request.slots)
    best = BestMapping(Traffic(processes), layout.target, layout.inward(np.array(slots)))
    settle(best, layout, request.ranks_per_host)
    return layout.outward(best.slots).tolist()


def by_host(slots, seats):
    held = defaultdict(list)
    for rank in sorted(range(len(slots)), key=slots.__getitem__):
        held[slots[rank] // seats].append(rank)
    return held


def dense(rng, size):
    return graph(size, [(a, b, rng.random()) for a, b in combinations(range(size), 2)])


@pytest.mark.parametrize("seed", range(40))
def test_settling_costs_nothing_and_leaves_hosts_ascending(seed, tmp_path):
    rng, known = random.Random(seed), {}
    seats = rng.randint(1, 4)
    if seed % 4 < 2:
        counts = [rng.randint(2, 3), rng.randint(1, 3)]
        order = rng.choice([None, "TXY"])
        torus = carto.Torus(counts, rng.random() < 0.5, seats, order if seats == 1 else None)
        machine = tree([*counts, seats], [5, 2, 1]) if seed % 4 else torus
        slots, apart = reference.slot_count(machine), reference.distance(machine)
    else:
        known["fabric"] = fabric = FABRIC if seed % 2 else ring_of_switches(tmp_path)
        hosts = rng.sample([node.name for node in fabric.nodes("host")], 7)
        machine, slots, apart = Hosts(hosts, seats), 7 * seats, cables(fabric, hosts, seats)
    size = rng.choice([slots, rng.randint(2, slots)])
    processes = graph(size, [(*rng.sample(range(size), 2), 1) for _ in range(size)])
    before = rng.sample(range(slots), size)
    after = settled(processes, machine, before, **known)

    assert len(set(after)) == size
    assert set(after) <= set(range(slots))
    assert (
        reference.cost(processes, apart, after) <= reference.cost(processes, apart, before) + 1e-9
    )
    assert all(ranks == sorted(ranks) for ranks in by_host(after, seats).values())


@pytest.mark.parametrize("seed", range(5))
def test_a_relabelled_tree_or_a_turned_torus_returns_to_the_default(seed):
    rng = random.Random(seed)

    def shuffled(counts):
        if not counts:
            return [0]
        each = np.prod(counts[1:], dtype=int)
        tops = rng.sample(range(counts[0]), counts[0])
        return [top * each + slot for top in tops for slot in shuffled(counts[1:])]

    processes, default = dense(rng, 24), list(range(24))
    assert settled(processes, tree([2, 3, 2, 2], [9, 4, 2, 1]), shuffled([2, 3, 2, 2])) == default
    torus, shift = carto.Torus([4, 3], [True, False], 2), rng.randrange(4)
    turned = [torus.rank([(shift - x) % 4, 2 - y, 1 - t]) for x, y, t in torus.coords_of()]
    assert settled(processes, torus, turned) == default


def test_ranks_that_gain_nothing_stay_on_their_hosts():
    mapping = carto.map_ranks(graph(64, [(3, 50, 1), (20, 41, 1)]), tree([2, 4, 8], [4, 2, 0]))
    assert mapping.cost == 0
    assert sum(slot // 8 != rank // 8 for rank, slot in enumerate(mapping.slots)) <= 6


@pytest.mark.parametrize("seed", range(10))
def test_no_free_exchange_of_two_hosts_brings_more_ranks_home(seed):
    rng, hosts = random.Random(seed), [f"n0{number}" for number in range(2, 10)]
    processes, apart = carto.Cart([4, 4], [True, seed % 2]), cables(FABRIC, hosts, 2)
    before = [2 * host + seat for host in rng.sample(range(8), 8) for seat in (1, 0)]
    after = settled(processes, Hosts(hosts, 2), before, fabric=FABRIC)

    def at_home(slots):
        return sum(slot // 2 == rank // 2 for rank, slot in enumerate(slots))

    for a, b in combinations(range(8), 2):
        other = [{a: b, b: a}.get(slot // 2, slot // 2) * 2 + slot % 2 for slot in after]
        if at_home(other) > at_home(after):
            assert reference.cost(processes, apart, other) > reference.cost(processes, apart, after)


def test_whole_hosts_move_as_blocks_even_with_a_host_graph(tmp_path):
    """Each block of 8 talks within itself, and much less to the block two further on."""
    entries = [(a, b, 100) for a, b in combinations(range(64), 2) if a // 8 == b // 8]
    entries += [(rank, (rank + 16) % 64, 1) for rank in range(64)]
    host = Machine(tmp_path, sockets=2, cores=4).load()
    mapping = carto.map_ranks(graph(64, entries), Hosts("n[01-08]", 8), fabric=FABRIC, host=host)
    assert mapping.cost < mapping.identity_cost
    assert [slot % 8 for slot in mapping.slots] == [rank % 8 for rank in range(64)]
    assert sum(slot == rank for rank, slot in enumerate(mapping.slots)) == 32


def test_of_equal_tilings_the_one_that_keeps_the_default_switches_wins():
    mapping = carto.map_ranks(carto.Cart([16, 16], [True, True]), tree([4, 4, 16], [2, 2, 0]))
    assert [slot // 64 for slot in mapping.slots] == [rank // 64 for rank in range(256)]
