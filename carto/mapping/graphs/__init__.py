"""Mapping any graph: bisection, then annealing."""

from math import sqrt

from carto.mapping.contest import Contest, afford
from carto.mapping.graphs.annealing import anneal
from carto.mapping.graphs.bisection import bisect
from carto.mapping.graphs.tabu import tabu_search
from carto.mapping.machines.lattice import Lattice

_TINY = 48  # ranks
_PARTITIONED_LINKS = 1 << 22  # in all of METIS's tries at one level
_REFINED_LINKS = 1 << 28  # in all the rounds of annealing


def compete(contest: Contest) -> None:
    traffic, target, size = contest.traffic, contest.target, contest.traffic.size
    links = len(traffic.links.targets) + size
    if isinstance(target.network, Lattice):
        # Here annealing does most of the work, and orders the last few ranks by itself.
        tries, smallest, rounds = 2, 8, 400 if size > 1000 else 150
    else:
        tries, smallest, rounds = 8, 1, 40
    tries, rounds = afford(tries, _PARTITIONED_LINKS, links), afford(rounds, _REFINED_LINKS, links)
    heat = 0.7 * sqrt(links / size)  # a rank with more links takes more heat to move
    contest.enter(bisect(traffic, target, target.compact(size), tries, smallest))
    if not contest.settled:
        contest.enter(anneal(traffic, target, contest.slots, rounds, heat))
    if not contest.settled and size <= _TINY:
        contest.enter(tabu_search(traffic, target, contest.slots, 200 + 10 * size))
