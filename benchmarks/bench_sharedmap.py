"""Mapping onto full trees: carto.map_ranks against SharedMap's strong mode, which maps only those.

MAPPING_SEED picks other cases, as for the comparison with Scotch.
"""

import random
import time
from importlib.util import find_spec
from itertools import accumulate
from statistics import geometric_mean

import numpy as np

from benchmarks import mapping_judge as judge
from benchmarks.bench_mapping import SEED, ours
from benchmarks.mapping_cases import FAMILIES, Case, cart, tree
from benchmarks.measure import Figure, ms

TREES = [(4, 4, 2, 16), (4, 8, 2, 32), (6, 5, 2, 24), (8, 8, 2, 32)]
GRIDS = [(8, 8, 8), (64, 32), (12, 12, 10), (8, 8, 8, 8)]


def cases():
    chance = random.Random(SEED)
    for counts, dims in zip(TREES, GRIDS, strict=True):
        yield "grids", Case("exact", cart(list(dims)), tree(counts))
        for family in FAMILIES if np.prod(counts) == 2048 else chance.sample(FAMILIES, 2):
            graph = {"family": family, "size": int(np.prod(counts))}
            graph |= {"weighted": chance.random() < 0.3, "seed": chance.randrange(1 << 30)}
            yield "irregular graphs", Case("exact", graph, tree(counts))


def sharedmap(case):
    """Its cost, its CPU seconds, and the ranks for which their socket has no core.

    A socket's cores are equally far apart, so it maps onto sockets, with no imbalance allowed.
    """
    from chszlablib import Decomposition, Graph

    *upper, cores = case.machine["tree"]["levels"]
    matrix = judge.adjacency(case)
    graph = Graph.from_csr(matrix.indptr, matrix.indices, edge_weights=matrix.data)
    distances = list(accumulate((level["cost"] for level in upper[::-1]), initial=cores["cost"]))
    start = time.process_time()
    sockets = Decomposition.process_map(
        graph, [level["count"] for level in upper[::-1]], distances[1:], mode="strong", imbalance=0
    ).assignment
    seconds = time.process_time() - start
    first, second, _ = case.edges
    # Ranks of one socket are a core apart, even where it has too few cores for them.
    beside = np.average(sockets[first] == sockets[second], weights=case.edges[2])
    cost = judge.cost(case, sockets.astype(int) * cores["count"]) + beside * cores["cost"]
    return cost, seconds, int(np.maximum(np.bincount(sockets) - cores["count"], 0).sum())


def run(scratch):
    if not find_spec("chszlablib"):
        yield Figure("skipped, as chszlablib is not installed", "")
        return
    ratios = {}
    for number, (group, case) in enumerate(cases()):
        for _ in range(2 if number < 2 else 1):  # the first of each kind loads the libraries
            cost, seconds, _ = ours(case, scratch)
        their_cost, their_seconds, crowded = sharedmap(case)
        ratios.setdefault(group, []).append((cost / their_cost, seconds / their_seconds))
        yield Figure(
            str(case),
            f"{cost:.3g} in {ms(seconds)}",
            f"SharedMap {their_cost:.3g} in {ms(their_seconds)}"
            + f", {crowded} ranks share cores" * bool(crowded),
            f"{cost / their_cost:.2f} of the cost, {seconds / their_seconds:.3f} of the time",
        )
    for group, found in ratios.items():
        for what, own in zip(("cost", "CPU time"), zip(*found, strict=True), strict=True):
            result = f"{geometric_mean(own):.3f} of SharedMap's ({min(own):.3g} to {max(own):.3g})"
            yield Figure(f"**{group}: {what}**", f"{len(own)} cases", "", result)
