"""The part of a lattice that a grid may take: a whole box of nodes, or nodes with holes between."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from carto.mapping.arrays import Array, inverse, places_in_runs, sort_within
from carto.mapping.grids.squeeze import Folded, Scattered, Style, squeeze
from carto.mapping.machines.lattice import Lattice
from carto.mapping.machines.target import Target
from carto.process.grid import Grid


class Room(NamedTuple):
    sides: list[float]  # in nodes, not counting holes
    wraps: list[bool]
    holes: bool
    fill: Callable[[Folded, Style], Array]  # gives the slot of each rank


def room_for(target: Target, lattice: Lattice, ranks: int) -> Room:
    seats, confined = target.seats, target.confined
    if confined is None and lattice.places is None:
        return _box(lattice, lattice.dims, None, seats)
    nodes = np.arange(lattice.count) if confined is None else np.unique(confined // seats)
    coords = lattice.unrolled(nodes)
    box = Grid.first_fastest((coords.max(1) + 1).tolist())
    if box.size == len(nodes) and (confined is None or ranks == len(nodes) * seats):
        return _box(lattice, list(box.dims), nodes[inverse(box.rank(coords))], seats)

    slots = target.compact(ranks)
    coords = lattice.unrolled(slots // seats)
    dims, scattered = coords.max(1) + 1, Scattered(coords)
    fullness = ranks / seats / dims.prod(dtype=float)
    sides = np.maximum(dims * fullness ** (1 / max((dims > 1).sum(), 1)), 1)
    return Room(
        sides.tolist(),
        _wraps(lattice, dims.tolist()),
        True,
        lambda folded, style: slots[scattered.fill(folded, style)],
    )


def _box(lattice: Lattice, dims: list[int], nodes: Array | None, seats: int) -> Room:
    """`nodes` are those in the box, unless it is the whole lattice."""

    def fill(folded: Folded, style: Style) -> Array:
        chosen = squeeze(folded, style, dims, seats)
        chosen = chosen if nodes is None else nodes[chosen]
        slots = chosen * seats
        if seats > 1:
            order = sort_within(chosen, np.zeros(len(chosen)))
            slots[order] += places_in_runs(chosen[order])[0]
        return slots

    return Room(list(dims), _wraps(lattice, dims), False, fill)


def _wraps(lattice: Lattice, dims: list[int]) -> list[bool]:
    axes = zip(lattice.wraps, dims, lattice.dims, strict=True)
    return [wraps and length == whole for wraps, length, whole in axes]
