"""Mapping: carto.map_ranks against scotch_gmap, in cost and in CPU time.

MAPPING_RANKS=100000 leaves out the three cases on which Scotch spends nine tenths of the time.
MAPPING_SEED picks other generated cases. The methods were tuned on seeds 1 to 3 only.
"""

import math
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import numpy as np

import carto
from benchmarks import mapping_judge as judge
from benchmarks.mapping_cases import Case, cart, fixed_cases, generated_cases, torus, tree
from benchmarks.measure import Figure, ms
from carto.mapping import Hosts

SEED = int(os.environ.get("MAPPING_SEED", 4))
MOST_RANKS = float(os.environ.get("MAPPING_RANKS", "inf"))
GOALS = {"grids on tori": (0.5, 0.5), "grids on trees": (0.8, 0.5), "irregular graphs": (1.0, 10)}


class Result(NamedTuple):
    case: Case
    cost: float
    seconds: float
    in_order: float
    scotch_cost: float
    scotch_seconds: float
    crowded: int  # the ranks that Scotch put on a slot that another has


def request(case, scratch):
    """The arguments of map_ranks."""
    processes = case.processes
    if "cart" not in processes:
        matrix = judge.adjacency(case)
        processes = carto.ProcessGraph(matrix.indptr[1:], matrix.indices, matrix.data)
    if not case.hosts:
        return (processes, case.machine), {}
    if "torus" in case.machine:
        source = "torus:" + "x".join(map(str, case.machine["torus"]["dims"]))
    else:
        pods, leaves, hosts = (level["count"] for level in case.machine["tree"]["levels"])
        lines = [f"SwitchName=top Switches=pod[0-{pods - 1}]"]
        for name, count, fan, below in (
            ("pod", pods, leaves, "Switches=leaf"),
            ("leaf", pods * leaves, hosts, "Nodes=node"),
        ):
            for i in range(count):
                lines.append(f"SwitchName={name}{i} {below}[{i * fan}-{(i + 1) * fan - 1}]")
        (source := scratch / "topology.conf").write_text("\n".join(lines))
    machine = Hosts([f"node{host}" for host in case.hosts], case.ranks_per_host)
    return (processes, machine), {"fabric": carto.load_fabric(source)}


def ours(case, scratch):
    """The cost as the judge finds it, the CPU seconds, and the cost in order."""
    arguments, options = request(case, scratch)
    start = time.process_time()
    mapping = carto.map_ranks(*arguments, **options)
    seconds = time.process_time() - start
    slots, per_node = np.array(mapping.slots), judge.ranks_per_node(case)
    assert len(np.unique(slots)) == case.size
    assert 0 <= slots.min() <= slots.max() < judge.node_count(case) * per_node
    cost, in_order = (judge.cost(case, each // per_node) for each in (slots, np.arange(case.size)))
    assert math.isclose(cost, mapping.cost, rel_tol=1e-6)
    assert math.isclose(in_order, mapping.identity_cost, rel_tol=1e-6)
    assert cost <= in_order
    return cost, seconds, in_order


def compare(case, scratch):
    """Scotch's mapping is scored as it stands: ranks that share a slot are 0 apart."""
    scratch = Path(tempfile.mkdtemp(dir=scratch))
    nodes, seconds = judge.scotch(case, scratch)
    crowded = np.maximum(np.bincount(nodes) - judge.ranks_per_node(case), 0).sum()
    return Result(case, *ours(case, scratch), judge.cost(case, nodes), seconds, int(crowded))


def row(r):
    crowded = f", {r.crowded} ranks share slots" if r.crowded else ""
    return Figure(
        f"{r.case} ({r.case.kind}; in order {r.in_order:.3g})",
        f"{r.cost:.3g} in {ms(r.seconds)}",
        f"Scotch {r.scotch_cost:.3g} in {ms(r.scotch_seconds)}{crowded}",
        f"{r.cost / r.scotch_cost:.2f} of the cost, {r.seconds / r.scotch_seconds:.2f} of the time",
    )


def summary(name, results):
    cost_goal, time_goal = GOALS[name]
    large = [r for r in results if r.case.size >= 4096]

    def mean(what, ratios, goal=""):
        spread = f"{min(ratios):.3g} to {max(ratios):.3g}, median {median(ratios):.3g}"
        result = f"{geometric_mean(ratios):.3f} of Scotch's ({spread})"
        return Figure(f"**{name}: {what}**", f"{len(ratios)} cases", "", result, str(goal))

    def costs(chosen):
        return [r.cost / r.scotch_cost for r in chosen]

    yield mean("cost", costs(results), cost_goal)
    yield mean("cost from 4,096 ranks", costs(large))
    for kind in dict.fromkeys(r.case.kind for r in results):
        yield mean(f"cost, {kind}", costs(r for r in results if r.case.kind == kind))
    if name.startswith("grids"):
        yield mean("lower bound", [judge.lower_bound(r.case) / r.scotch_cost for r in results])
    timed, which = (large, " from 4,096 ranks") if name.startswith("grids") else (results, "")
    yield mean(f"CPU time{which}", [r.seconds / r.scotch_seconds for r in timed], time_goal)
    crowded = sum(r.crowded > 0 for r in results)
    yield Figure(f"**{name}: cases with shared slots**", "0", f"Scotch {crowded}")


def warm_up(scratch):
    """Loads the libraries, which is not timed."""
    scratch = Path(tempfile.mkdtemp(dir=scratch))
    for group in generated_cases(SEED).values():
        ours(next(case for case in group if case.hosts), scratch)


def run(scratch):
    groups = {"fixed": fixed_cases(), **generated_cases(SEED)}
    groups = {name: [c for c in group if c.size <= MOST_RANKS] for name, group in groups.items()}
    cases = sorted(chain(*groups.values()), key=lambda case: -case.size)
    # Scotch takes minutes on the largest cases, so they start first and share the time.
    with ProcessPoolExecutor(2, initializer=warm_up, initargs=[scratch]) as pool:
        running = {id(case): pool.submit(compare, case, scratch) for case in cases}
        for name, group in groups.items():
            results = [running[id(case)].result() for case in group]
            yield from map(row, results)
            yield from summary(name, results) if name in GOALS else ()
    for case in (
        Case("exact", cart([1024, 1024]), torus([128, 128, 64])),
        Case("prime", cart([1009, 1013]), torus([101, 101, 101])),
        Case("prime", cart([101, 103, 97]), torus([40, 40, 40], 16)),
        Case("prime", cart([101, 103, 97]), tree([64, 128, 2, 64])),
    ):
        cost, seconds, in_order = ours(case, scratch)
        yield Figure(
            f"{case} (in order {in_order:.3g})", f"{cost:.3g} in {ms(seconds)}", goal="5 s"
        )
