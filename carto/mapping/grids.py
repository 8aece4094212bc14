"""Mapping a grid by its structure: folded into a lattice, or cut into boxes for a hierarchy."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from carto.grid import Grid
from carto.mapping import graphs
from carto.mapping.annealing import anneal
from carto.mapping.arrays import Array, inverse, places_in_runs, sort_within
from carto.mapping.contest import Contest
from carto.mapping.folds import Folder
from carto.mapping.lattice import Lattice
from carto.mapping.progress import report
from carto.mapping.squeeze import Folded, Scattered, Style, squeeze
from carto.mapping.strips import Cutter
from carto.mapping.traffic import Shape


def compete(contest: Contest) -> None:
    traffic, target = contest.traffic, contest.target
    assert traffic.shape
    tries = min(16, max(2, (1 << 22) // traffic.size))
    if isinstance(target.network, Lattice):
        _fold(contest, traffic.shape, target.network, tries)
    else:
        _cut(contest, traffic.shape, tries)
    if not contest.settled and traffic.size <= 1 << 18:
        contest.enter(anneal(traffic, target, contest.slots, 24, 0.3))
    if not contest.settled and traffic.size < 2048:
        graphs.compete(contest)


def _cut(contest: Contest, shape: Shape, tries: int) -> None:
    slots = contest.target.compact(contest.traffic.size)
    cutter = Cutter(shape, contest.target.tiers(slots))
    for turn, (_, plan) in enumerate(islice(cutter.search(400, 10), tries)):
        report("Cutting", turn / tries)
        contest.enter(slots[cutter.cut(plan)])


def _fold(contest: Contest, shape: Shape, lattice: Lattice, tries: int) -> None:
    folder, place = _prepare(contest, shape, lattice)
    for turn, fold in enumerate(folder.search(400, 16, 0)[:tries]):
        report("Folding", turn / tries)
        contest.enter(place(Folded(shape, fold), Style(range(len(fold.sides)), 4)))
        if contest.settled:
            return


def _prepare(
    contest: Contest, shape: Shape, lattice: Lattice
) -> tuple[Folder, Callable[[Folded, Style], Array]]:
    """The search for folds, and the way from one to slots: in a box of nodes, or among holes."""
    target, seats = contest.target, contest.target.seats
    dims, nodes = lattice.dims, None
    if target.confined is not None or lattice.places is not None:
        held = (
            np.arange(lattice.count)
            if target.confined is None
            else np.unique(target.confined // seats)
        )
        coords = lattice.unrolled(held)
        dims = (coords.max(1) + 1).tolist()
        box = Grid.first_fastest(dims)
        whole_nodes = target.confined is None or len(target.confined) == len(held) * seats
        if box.size > len(held) or not whole_nodes:
            slots = target.compact(contest.traffic.size)
            coords = lattice.unrolled(slots // seats)
            sides = coords.max(1) + 1.0
            room = sides * (len(slots) / seats / sides.prod()) ** (1 / len(sides))
            wraps = (np.array(lattice.wraps) & (sides == lattice.dims)).tolist()
            scattered = Scattered(coords)
            folder = Folder(shape, np.maximum(room, 1).tolist(), wraps, seats, holes=True)
            return folder, lambda folded, style: slots[scattered.fill(folded, style)]
        nodes = held[inverse(box.rank(coords))]

    def place(folded: Folded, style: Style) -> Array:
        chosen = squeeze(folded, style, dims, seats)
        return _seated(chosen if nodes is None else nodes[chosen], seats)

    wraps = [
        w and n == whole for w, n, whole in zip(lattice.wraps, dims, lattice.dims, strict=True)
    ]
    return Folder(shape, dims, wraps, seats, holes=False), place


def _seated(nodes: Array, seats: int) -> Array:
    """Slots for ranks that have their nodes."""
    if seats == 1:
        return nodes
    order = sort_within(nodes, np.zeros(len(nodes)))
    slots = nodes * seats
    slots[order] += places_in_runs(nodes[order])[0]
    return slots
