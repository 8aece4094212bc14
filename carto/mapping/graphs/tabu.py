"""Tabu search, which weighs every possible swap at each step, and so suits only tiny problems."""

from random import Random

import numpy as np

from carto.mapping.arrays import Array, swap_changes
from carto.mapping.machines.target import Target
from carto.mapping.traffic import Traffic


def tabu_search(traffic: Traffic, target: Target, placed: Array, steps: int) -> Array:
    """Take the best swap even if it is uphill, but let no rank return to where it just was."""
    size, links, random = traffic.size, traffic.links, Random(0)
    nearby = target.compact(min(2 * size, target.size))
    slots = np.append(placed, np.setdiff1d(nearby, placed))  # ranks without links hold the spares
    apart = target.distances(slots)
    flow = np.zeros_like(apart)
    flow[links.sources, links.targets] = links.weights
    # Exchanging two slots of one cell, or two ranks without links, would waste a step.
    cells = np.unique(apart, axis=0, return_inverse=True)[1].ravel()
    talks = flow.sum(1) > 0
    idle = ~(talks[:, None] | talks)

    at = np.arange(len(slots))  # each rank's index into `slots`
    loads = np.einsum("ij,jk->ik", flow, apart)  # what each rank would cost on each slot
    barred_until = np.zeros(apart.shape, int)  # by rank and cell
    excess, best = 0.0, at.copy()  # the cost above the best so far
    for step in range(steps):
        held = cells[at]
        rises = swap_changes(loads[:, at]) + 2 * flow * apart[at][:, at]
        barred = barred_until[:, held] > step
        barred = (barred | barred.T) & (rises + excess > -1e-9)
        rises[barred | idle | (held[:, None] == held)] = np.inf
        one, other = divmod(int(rises.argmin()), len(at))
        if rises[one, other] == np.inf:
            continue
        for rank in one, other:
            barred_until[rank, held[rank]] = step + 2 + int(size * random.random())
        loads += np.outer(flow[one] - flow[other], apart[at[other]] - apart[at[one]])
        at[one], at[other] = at[other], at[one]
        if (excess := excess + rises[one, other]) < 0:
            excess, best = 0.0, at.copy()
    return np.asarray(slots[best[:size]])
