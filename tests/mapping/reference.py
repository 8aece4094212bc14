"""The cost as the docs define it, one pair at a time, and the optimum by brute force."""

from itertools import permutations
from math import prod

import numpy as np

import carto
from carto.mapping import Level, Tree


def tree(counts, costs):
    return Tree([Level(*level) for level in zip(counts, costs, strict=True)])


def graph(size, entries):
    """From (source, target, weight) entries."""
    entries = sorted(entries)
    index = [sum(source <= rank for source, _, _ in entries) for rank in range(size)]
    return carto.ProcessGraph(index, [e[1] for e in entries], [e[2] for e in entries])


def pairs(processes):
    if isinstance(processes, carto.Cart):
        found = [
            (rank, processes.shift(rank, axis)[1], weight)
            for axis, weight in enumerate(processes.weights or [1] * processes.ndims)
            for rank in range(processes.size)
        ]
    else:
        sources = [r for r in range(processes.size) for _ in processes.neighbors(r)]
        found = zip(sources, processes.edges, processes.weights or [1] * len(sources), strict=True)
    return [(a, b, weight) for a, b, weight in found if b not in (None, a) and weight]


def slot_count(machine):
    return prod(v.count for v in machine.levels) if isinstance(machine, Tree) else machine.size


def distance(machine):
    def in_tree(a, b):
        total = 0
        for level in reversed(machine.levels):
            total += level.cost * (a != b)
            a, b = a // level.count, b // level.count
        return total

    return in_tree if isinstance(machine, Tree) else machine.hops


def cost(processes, apart, slots):
    talking = pairs(processes)
    total = sum(weight * apart(slots[a], slots[b]) for a, b, weight in talking)
    return total / sum(weight for _, _, weight in talking) if talking else 0


def optimum(processes, machine):
    slots, apart = range(slot_count(machine)), distance(machine)
    table = np.array([[apart(a, b) for b in slots] for a in slots])
    ways = np.array(list(permutations(slots, processes.size))).T
    return cost(processes, lambda a, b: table[a, b], ways).min()
