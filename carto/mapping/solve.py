"""Trying the methods that suit a problem, and keeping the mapping of least true cost.

Effort is counted in steps and never in seconds, so that the answer is the same every time.
"""

import numpy as np

from carto.mapping import graphs, grids
from carto.mapping.contest import Contest
from carto.mapping.machines.layout import lay_out
from carto.mapping.model import Mapping
from carto.mapping.problem import Problem
from carto.mapping.progress import report
from carto.mapping.traffic import Traffic


def solve(problem: Problem, packed: bool) -> Mapping:
    layout, traffic = lay_out(problem), Traffic(problem.processes)
    in_order = layout.inward(np.arange(traffic.size))
    target = layout.target
    if packed and traffic.size < target.size:
        target.confined = np.sort(in_order)
    contest = Contest(traffic, target, in_order)
    identity_cost = contest.cost
    if not contest.settled:
        if traffic.shape:
            grids.compete(contest, traffic.shape)
        else:
            graphs.compete(contest)
    report("Done", 1)
    return Mapping(
        slots=layout.outward(contest.slots).tolist(),
        cost=contest.cost,
        identity_cost=identity_cost,
        hosts=problem.hosts,
        ranks_per_host=problem.ranks_per_host,
        cpus=[share.cpus for share in layout.shares] or None,
        cores=[share.slots for share in layout.shares] or None,
    )
