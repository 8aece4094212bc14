"""Mapping any graph: bisection, then annealing."""

from math import sqrt

from carto.mapping.best import BestMapping, within_budget
from carto.mapping.graphs.annealing import anneal
from carto.mapping.graphs.bisection import bisect
from carto.mapping.graphs.tabu import tabu_search
from carto.mapping.machines.torus import TorusNetwork

_TINY = 48  # ranks
_PARTITIONED_LINKS = 1 << 22  # the total over METIS's tries at one level
_REFINED_LINKS = 1 << 28  # the total over all rounds of annealing


def improve(best: BestMapping) -> None:
    traffic, target, size = best.traffic, best.target, best.traffic.size
    links = len(traffic.links.targets) + size
    if isinstance(target.network, TorusNetwork):
        # Here annealing does most of the work, and orders the last few ranks by itself.
        tries, smallest, rounds = 2, 8, 400 if size > 1000 else 150
    else:
        tries, smallest, rounds = 8, 1, 40
    tries, rounds = (
        within_budget(tries, _PARTITIONED_LINKS, links),
        within_budget(rounds, _REFINED_LINKS, links),
    )
    temperature = 0.7 * sqrt(links / size)  # a rank with more links is harder to move
    best.offer(bisect(traffic, target, target.compact(size), tries, smallest))
    if not best.is_optimal:
        best.offer(anneal(traffic, target, best.slots, rounds, temperature))
    if not best.is_optimal and size <= _TINY:
        best.offer(tabu_search(traffic, target, best.slots, 200 + 10 * size))
