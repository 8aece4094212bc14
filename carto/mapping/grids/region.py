"""The part of a torus that a grid may take: a whole box of nodes, or nodes with holes between."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from carto.mapping.arrays import Array, inverse, positions_in_runs, sort_by
from carto.mapping.grids.squeeze import Folded, Scattered, SqueezeStyle, squeeze
from carto.mapping.machines.target import Target
from carto.mapping.machines.torus import TorusNetwork
from carto.process.grid import Grid


class Region(NamedTuple):
    sides: list[float]  # in nodes, not counting holes
    wraps: list[bool]
    holes: bool
    fill: Callable[[Folded, SqueezeStyle], Array]  # gives the slot of each rank


def region_for(target: Target, torus: TorusNetwork, ranks: int) -> Region:
    slots_per_node, required_slots = target.slots_per_node, target.required_slots
    if required_slots is None and torus.subset is None:
        return _box(torus, torus.dims, None, slots_per_node)
    nodes = (
        np.arange(torus.count)
        if required_slots is None
        else np.unique(required_slots // slots_per_node)
    )
    coords = torus.unrolled(nodes)
    box = Grid.first_fastest((coords.max(1) + 1).tolist())
    if box.size == len(nodes) and (required_slots is None or ranks == len(nodes) * slots_per_node):
        return _box(torus, list(box.dims), nodes[inverse(box.rank(coords))], slots_per_node)

    slots = target.compact(ranks)
    coords = torus.unrolled(slots // slots_per_node)
    dims, scattered = coords.max(1) + 1, Scattered(coords)
    fullness = ranks / slots_per_node / dims.prod(dtype=float)
    sides = np.maximum(dims * fullness ** (1 / max((dims > 1).sum(), 1)), 1)
    return Region(
        sides.tolist(),
        _wraps(torus, dims.tolist()),
        True,
        lambda folded, style: slots[scattered.fill(folded, style)],
    )


def _box(torus: TorusNetwork, dims: list[int], nodes: Array | None, slots_per_node: int) -> Region:
    """`nodes` are those in the box, unless it is the whole torus."""

    def fill(folded: Folded, style: SqueezeStyle) -> Array:
        chosen = squeeze(folded, style, dims, slots_per_node)
        chosen = chosen if nodes is None else nodes[chosen]
        slots = chosen * slots_per_node
        if slots_per_node > 1:
            order = sort_by(chosen)
            slots[order] += positions_in_runs(chosen[order])[0]
        return slots

    return Region(list(dims), _wraps(torus, dims), False, fill)


def _wraps(torus: TorusNetwork, dims: list[int]) -> list[bool]:
    axes = zip(torus.wraps, dims, torus.dims, strict=True)
    return [wraps and length == whole for wraps, length, whole in axes]
