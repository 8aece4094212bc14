"""Scotch's mapping of a case, and the cost of any mapping, computed without carto."""

import math
import os
import resource
import subprocess

import numpy as np
from scipy.sparse import coo_array


def node_count(case):
    """Scotch maps onto these: a torus's nodes, a tree's leaves, or the hosts of an allocation."""
    if case.hosts:
        return len(case.hosts)
    if torus := case.machine.get("torus"):
        return math.prod(torus["dims"])
    return math.prod(level["count"] for level in case.machine["tree"]["levels"])


def ranks_per_node(case):
    return case.machine.get("torus", {}).get("ranks_per_node", 1) * case.ranks_per_host


def cost(case, nodes):
    """The weighted mean distance, given the node of each rank."""
    first, second, weights = case.edges
    nodes = np.array(case.hosts)[nodes] if case.hosts else np.asarray(nodes)
    a, b, distance = nodes[first], nodes[second], 0
    if torus := case.machine.get("torus"):
        for length, wraps in zip(torus["dims"], torus["wrap"], strict=True):
            steps = abs(a % length - b % length)
            distance += np.minimum(steps, length - steps) if wraps else steps
            a, b = a // length, b // length
    else:
        for level in reversed(case.machine["tree"]["levels"]):
            distance += level["cost"] * (a != b)
            a, b = a // level["count"], b // level["count"]
    return float(np.average(distance, weights=weights))


def adjacency(case):
    first, second, weights = case.edges
    upper = coo_array((weights, (first, second)), shape=(case.size, case.size))
    return (upper + upper.T).tocsr()


def scotch(case, scratch):
    """The node of each rank, and the CPU seconds that scotch_gmap took."""
    source, target, mapping = (scratch / name for name in ("case.grf", "case.tgt", "case.map"))
    source.write_text(_source(adjacency(case)))
    target.write_text(_target(case))
    before = _children_seconds()
    # One thread finds the same mapping as several, in a half to a quarter of the CPU time.
    alone = {**os.environ, "SCOTCH_PTHREAD_NUMBER": "1"}
    subprocess.run(["scotch_gmap", "-b0", "-Cd", source, target, mapping], check=True, env=alone)
    seconds = _children_seconds() - before
    ranks, nodes = np.loadtxt(mapping, int, skiprows=1).T
    return nodes[np.argsort(ranks)], seconds


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _source(matrix):
    pairs = [f"{w} {v}" for w, v in zip(matrix.data.tolist(), matrix.indices.tolist(), strict=True)]
    bounds = zip(matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True)
    rows = (f"{end - start} {' '.join(pairs[start:end])}\n" for start, end in bounds)
    return f"0\n{matrix.shape[0]} {matrix.nnz}\n0 010\n{''.join(rows)}"


def _target(case):
    if torus := case.machine.get("torus"):
        dims, name = torus["dims"], "torus" if torus["wrap"][0] else "mesh"
        words = [f"{name}{len(dims)}D"] if len(dims) in (2, 3) else [f"{name}XD", len(dims)]
        words += dims
    else:
        levels = case.machine["tree"]["levels"]
        words = ["tleaf", len(levels), *(n for v in levels for n in (v["count"], v["cost"]))]
    if case.hosts:
        words = ["sub", len(case.hosts), *case.hosts, *words]
    return " ".join(map(str, words)) + "\n"


def lower_bound(case):
    """A cost that no mapping of a grid can beat. It is seldom within reach."""
    if "torus" in case.machine:
        return _least_cut(case, ranks_per_node(case))  # a pair on two nodes is a hop apart
    total, group = 0, case.ranks_per_host
    for level in reversed(case.machine["tree"]["levels"]):
        total += level["cost"] * _least_cut(case, group)
        group *= level["count"]
    return total


def _least_cut(case, group):
    """The least share of the traffic that crosses between groups of up to `group` ranks.

    A line along an axis that holds L ranks of a group keeps at most L - 1 pairs within it, or L if
    they are a whole ring. By Han's inequality, a rank's log(L) summed over the axes is on average
    at most log(group).
    """
    cart = case.processes["cart"]
    dims, weights = np.array(cart["dims"], float), np.array(cart["weights"], float)
    rings = np.array(cart["periods"])
    total = (weights * (1 - ~rings / dims)).sum()
    # Any price on that budget gives a bound on the pairs kept. Take the tightest.
    least = np.inf
    for price in np.geomspace(1e-4, 10, 400) * weights.max():
        runs = np.clip(weights / price, 1, dims)
        open_runs = weights * (1 - 1 / runs) - price * np.log(runs)
        whole_rings = rings * (weights - price * np.log(dims))
        least = min(least, np.maximum(open_runs, whole_rings).sum() + price * np.log(group))
    return max(1 - least / total, 0)
