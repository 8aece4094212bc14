"""Mapping any graph: bisection, then annealing."""

from carto.mapping.annealing import anneal
from carto.mapping.contest import Contest
from carto.mapping.lattice import Lattice


def compete(contest: Contest) -> None:
    from carto.mapping.bisection import bisect  # most grids never need METIS

    traffic, target = contest.traffic, contest.target
    slots = target.compact(traffic.size)
    if isinstance(target.network, Lattice):
        contest.enter(bisect(traffic, target, slots, 2, 1 if target.seats > 1 else 8, 0))
        contest.enter(anneal(traffic, target, contest.slots, 200, 2))
    else:
        contest.enter(bisect(traffic, target, slots, 8, 1, 0))
        contest.enter(anneal(traffic, target, contest.slots, 50, target.tiers(slots)[-1][1]))
