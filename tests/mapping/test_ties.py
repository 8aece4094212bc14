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
    settle(best, layout)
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
def test_a_relabelled_tree_returns_to_the_default(seed):
    rng = random.Random(seed)

    def shuffled(counts):
        if not counts:
            return [0]
        each = np.prod(counts[1:], dtype=int)
        tops = rng.sample(range(counts[0]), counts[0])
        return [top * each + slot for top in tops for slot in shuffled(counts[1:])]

    processes, default = dense(rng, 24), list(range(24))
    assert settled(processes, tree([2, 3, 2, 2], [9, 4, 2, 1]), shuffled([2, 3, 2, 2])) == default


def test_whole_hosts_move_as_blocks_even_with_a_host_graph(tmp_path):
    """Each block of 8 talks within itself, and much less to the block two further on."""
    entries = [(a, b, 100) for a, b in combinations(range(64), 2) if a // 8 == b // 8]
    entries += [(rank, (rank + 16) % 64, 1) for rank in range(64)]
    host = Machine(tmp_path, sockets=2, cores=4).load()
    mapping = carto.map_ranks(graph(64, entries), Hosts("n[01-08]", 8), fabric=FABRIC, host=host)
    assert mapping.cost < mapping.identity_cost
    assert [slot % 8 for slot in mapping.slots] == [rank % 8 for rank in range(64)]
    assert sum(slot == rank for rank, slot in enumerate(mapping.slots)) == 32
