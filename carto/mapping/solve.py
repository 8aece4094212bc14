"""Trying the methods that suit a request, and keeping the mapping of least true cost.

Effort is counted in steps and never in seconds, so that the answer is the same every time.
"""

from collections.abc import Sequence

import numpy as np

from carto.mapping import graphs, grids
from carto.mapping.best import BestMapping
from carto.mapping.machines.layout import lay_out
from carto.mapping.model import Mapping
from carto.mapping.progress import report
from carto.mapping.request import MappingRequest
from carto.mapping.ties import settle
from carto.mapping.traffic import Traffic


def solve(request: MappingRequest, packed: bool, seats: Sequence[int] = ()) -> Mapping:
    """With `seats`, the slots of running processes, the answer's slots number those processes."""
    traffic = Traffic(request.processes)
    layout = lay_out(request, max(seats, default=traffic.size - 1) + 1)
    shapes = list(layout.shapes)
    if seats:
        layout = layout.of_processes(seats)
    in_order = layout.inward(np.arange(traffic.size))
    target = layout.target
    if packed and traffic.size < target.size:
        target.required_slots = np.sort(in_order)
    best = BestMapping(traffic, target, in_order)
    identity_cost = best.cost
    if not best.is_optimal:
        if traffic.shape:
            grids.improve(best, traffic.shape)
        else:
            graphs.improve(best)
    if best.cost < identity_cost:
        settle(best, layout, request.ranks_per_host)
    else:
        best.slots = in_order
    report("Done", 1)
    alike = shapes and all((s.cpus, s.cores) == (shapes[0].cpus, shapes[0].cores) for s in shapes)
    return Mapping(
        slots=layout.outward(best.slots).tolist(),
        cost=best.cost,
        identity_cost=identity_cost,
        hosts=request.hosts,
        ranks_per_host=request.ranks_per_host,
        cpus=shapes[0].cpus if alike else None,
        cores=shapes[0].cores if alike else None,
        shapes=shapes or None,
    )
