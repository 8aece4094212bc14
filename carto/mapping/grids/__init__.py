"""Mapping a grid by its structure: folded into a lattice, or cut into boxes for a hierarchy."""

from itertools import chain, zip_longest
from random import Random
from typing import NamedTuple

import numpy as np

from carto.mapping import graphs
from carto.mapping.contest import Contest, afford
from carto.mapping.graphs.annealing import anneal
from carto.mapping.graphs.bisection import bisect
from carto.mapping.grids.folds import Fold, Folder
from carto.mapping.grids.room import room_for
from carto.mapping.grids.squeeze import Folded, Style
from carto.mapping.grids.strips import Cutter
from carto.mapping.machines.hierarchy import Switched
from carto.mapping.machines.lattice import Lattice
from carto.mapping.progress import report
from carto.mapping.traffic import Shape

_SMALL = 4096  # ranks, below which every method together takes a fraction of a second
_PARTITIONED_RANKS = 1 << 15  # the most for which METIS gets a try on the hosts of a fabric
_BUILT_COORDINATES = 24 << 20  # in all the mappings that are built to learn their true cost
_REFINED_PAIRS = 1 << 24  # in all the rounds of annealing
_MOST_DIMENSIONS_SEARCHED = 64  # of grid and lattice, summed over the searches for folds
_WORTH_BUILDING = 1.12  # an estimate, against the least true cost so far
_WORTH_RESTYLING = 1.25  # a squeezed fold's true cost, against the least without squeezing
_HEAT = 0.6


def compete(contest: Contest, shape: Shape) -> None:
    traffic, target, size = contest.traffic, contest.target, contest.traffic.size
    if isinstance(target.network, Lattice):
        regular, rounds = _fold(contest, shape, target.network), _effort(size, 0, 120, 100)
    else:
        regular, rounds = _cut(contest, shape), 24
        # Switches with unequal numbers of hosts make for ragged strips.
        ragged = isinstance(target.network, Switched) and not regular
        if ragged and _SMALL <= size <= _PARTITIONED_RANKS:
            contest.enter(bisect(traffic, target, target.compact(size), 2, 1))
    rounds = afford(rounds * (4 if size < _SMALL else 1), _REFINED_PAIRS, len(traffic.first))
    if rounds >= 12 and not (regular or contest.settled):
        contest.enter(anneal(traffic, target, contest.slots, rounds, _HEAT))
    if size < _SMALL and not contest.settled:
        graphs.compete(contest)


def _effort(size: int, least: int, ranks_each: int, most: int) -> int:
    """A count that grows with the size, so that time does too. Small grids get the most."""
    return most if size < _SMALL else min(least + size // ranks_each, most)


def _cut(contest: Contest, shape: Shape) -> bool:
    """Returns whether the best parts are boxes, which swaps will not improve."""
    target, size = contest.target, contest.traffic.size
    choices = [target.compact(size), *target.even(size)]
    tries = afford(48, _BUILT_COORDINATES, shape.coords.size)
    # The estimates are rough where cuts have steps, so later turns look well down the list.
    turns = [turn + turn**3 // 1000 for turn in range(-(-tries // len(choices)))]
    best, in_boxes = np.inf, False
    for slots in choices:
        cutter = Cutter(shape, target.tiers(slots))
        plans = cutter.search(600, 10)
        for done, turn in enumerate(turns):
            report("Cutting", done / len(turns))
            if turn >= len(plans) or plans[turn].estimate > _WORTH_BUILDING * best:
                break
            cost = contest.enter(slots[cutter.cut(plans[turn])]) - target.floor
            if cost < best:
                best, in_boxes = cost, bool(np.isclose(cost, plans[turn].estimate))
    return in_boxes


class _Trial(NamedTuple):
    cost: float
    fold: Fold
    style: Style


def _fold(contest: Contest, shape: Shape, lattice: Lattice) -> bool:
    """Returns whether the best fold fits without squeezing, so that swaps will not improve it."""
    size, seats = contest.traffic.size, contest.target.seats
    room = room_for(contest.target, lattice, size)
    folder = Folder(shape, room.sides, room.wraps, seats, room.holes)
    dimensions = len(shape.lengths) + len(room.sides)
    searches = []
    for seed in range(afford(_effort(size, 1, 6000, 6), _MOST_DIMENSIONS_SEARCHED, dimensions)):
        searches.append(folder.search(400, 14, seed))
        if searches[-1][0].fits and searches[-1][0].estimate <= contest.least * (1 + 1e-9):
            break

    def build(fold: Fold, style: Style) -> _Trial:
        return _Trial(contest.enter(room.fill(Folded(shape, fold), style)), fold, style)

    plain = Style.plain(len(room.sides))
    if fitting := [fold for fold in chain(*searches) if fold.fits]:
        build(min(fitting, key=lambda fold: fold.estimate), plain)
    unsqueezed = contest.cost

    # Half of the tries find good folds to squeeze, and the rest find good styles for the best.
    tries = afford(
        _effort(size, 6, 1200, 32), _BUILT_COORDINATES, size * dimensions * (4 if room.holes else 1)
    )
    in_turn = filter(None, chain(*zip_longest(*searches)))
    trials: list[_Trial] = []
    for fold in {round(fold.estimate, 6): fold for fold in in_turn if not fold.fits}.values():
        if len(trials) == tries or contest.settled:
            break
        if fold.estimate < _WORTH_BUILDING * contest.cost:
            trials.append(build(fold, plain))
            report("Folding", len(trials) / tries / 2)
    random, seen = Random(0), {(trial.fold.estimate, plain) for trial in trials}
    promising = any(trial.cost < _WORTH_RESTYLING * unsqueezed for trial in trials)
    for turn in range(tries if promising else 0):
        trials.sort(key=lambda trial: trial.cost)
        place = turn % min(max(1, round(3 * (1 - turn / tries) ** 2)), len(trials))
        _, fold, style = trials[place]
        others = (style.varied(random) for _ in range(20))
        if other := next((each for each in others if (fold.estimate, each) not in seen), None):
            seen.add((fold.estimate, other))
            trials[place] = min(trials[place], build(fold, other), key=lambda trial: trial.cost)
        report("Folding", (tries + turn + 1) / tries / 2)
    return bool(fitting) and contest.cost == unsqueezed and not contest.target.inside
