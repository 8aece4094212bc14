"""Mapping a grid by its structure: folded into a torus, or cut into boxes for a tree."""

from itertools import chain, zip_longest
from random import Random
from typing import NamedTuple

import numpy as np

from carto.mapping import graphs
from carto.mapping.best import BestMapping, within_budget
from carto.mapping.graphs.annealing import anneal
from carto.mapping.graphs.bisection import bisect
from carto.mapping.grids.folds import Fold, FoldSearch
from carto.mapping.grids.region import Region, region_for
from carto.mapping.grids.squeeze import Folded, SqueezeStyle
from carto.mapping.grids.strips import Cutter
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.machines.tree import SwitchedNetwork
from carto.mapping.progress import report
from carto.mapping.traffic import GridShape

_SMALL = 4096  # ranks, below which every method together takes a fraction of a second
_PARTITIONED_RANKS = 1 << 15  # the most for which METIS gets a try on the hosts of a fabric
_BUILT_COORDINATES = 24 << 20  # the total over all mappings that are built to get their cost
_REFINED_PAIRS = 1 << 24  # the total over all rounds of annealing
_MOST_DIMENSIONS_SEARCHED = 64  # of grid and torus, summed over the searches for folds
_WORTH_BUILDING = 1.12  # build a mapping if its estimate is within this factor of the best cost
_WORTH_RESTYLING = 1.25  # vary the style if squeezing came within this factor of not squeezing
_TEMPERATURE = 0.6


def improve(best: BestMapping, shape: GridShape) -> None:
    traffic, target, size = best.traffic, best.target, best.traffic.size
    if isinstance(target.network, TorusNetwork):
        regular, rounds = _fold(best, shape, target.network), _effort(size, 0, 120, 100)
    else:
        regular, rounds = _cut(best, shape), 24
        # Switches with unequal numbers of hosts make for ragged strips.
        ragged = isinstance(target.network, SwitchedNetwork) and not regular
        if ragged and _SMALL <= size <= _PARTITIONED_RANKS:
            best.offer(bisect(traffic, target, target.compact(size), 2, 1))
    rounds = within_budget(rounds * (4 if size < _SMALL else 1), _REFINED_PAIRS, len(traffic.first))
    if rounds >= 12 and not (regular or best.is_optimal):
        best.offer(anneal(traffic, target, best.slots, rounds, _TEMPERATURE))
    if size < _SMALL and not best.is_optimal:
        graphs.improve(best)


def _effort(size: int, least: int, ranks_each: int, most: int) -> int:
    """A number of tries that grows with the size. Small grids are cheap, and get the most."""
    return most if size < _SMALL else min(least + size // ranks_each, most)


def _cut(best: BestMapping, shape: GridShape) -> bool:
    """Offers cuttings. Returns whether the best is of whole boxes, which swaps cannot improve."""
    target, size = best.target, best.traffic.size
    choices = [target.compact(size), *target.even(size)]
    tries = within_budget(48, _BUILT_COORDINATES, shape.coords.size)
    # The estimates are rough where cuts have steps, so later turns look well down the list.
    turns = [turn + turn**3 // 1000 for turn in range(-(-tries // len(choices)))]
    least, boxes = np.inf, None
    for slots in choices:
        cutter = Cutter(shape, target.tiers(slots))
        cuttings = cutter.search(600, 10)
        for done, turn in enumerate(turns):
            report("Cutting", done / len(turns))
            if turn >= len(cuttings) or cuttings[turn].estimate > _WORTH_BUILDING * least:
                break
            cost = best.offer(slots[cutter.cut(cuttings[turn])]) - target.floor
            if cost < least:
                whole = np.isclose(cost, cuttings[turn].estimate)
                least, boxes = cost, (slots, cutter, cuttings[turn]) if whole else None
    if boxes:
        slots, cutter, cutting = boxes
        if plainer := cutter.plainer(cutting):
            best.take_tie(slots[cutter.cut(plainer)])
    return boxes is not None


class _Trial(NamedTuple):
    cost: float
    fold: Fold
    style: SqueezeStyle


def _fold(best: BestMapping, shape: GridShape, torus: TorusNetwork) -> bool:
    """Offers folds. Returns whether the best fits unsqueezed, so that swaps will not improve it."""
    folding = _Folding(best, shape, region_for(best.target, torus, best.traffic.size))
    searches = folding.search()
    if fitting := [fold for fold in chain(*searches) if fold.fits]:
        folding.build(min(fitting, key=lambda fold: fold.estimate), folding.plain)
    unsqueezed = best.cost
    trials = folding.try_squeezes(searches)
    if any(trial.cost < _WORTH_RESTYLING * unsqueezed for trial in trials):
        folding.try_styles(trials)
    return bool(fitting) and best.cost == unsqueezed and not best.target.inside


class _Folding:
    """The steps of folding one grid into one region. Each mapping built is offered to `best`."""

    def __init__(self, best: BestMapping, shape: GridShape, region: Region) -> None:
        self._best, self._shape, self._region = best, shape, region
        self._size = size = best.traffic.size
        self._dimensions = len(shape.lengths) + len(region.sides)
        each = size * self._dimensions * (4 if region.holes else 1)
        self._tries = within_budget(_effort(size, 6, 1200, 32), _BUILT_COORDINATES, each)
        self.plain = SqueezeStyle.plain(len(region.sides))

    def search(self) -> list[list[Fold]]:
        """The promising folds that each of a few seeds finds. A perfect fold ends the search."""
        region, slots_per_node = self._region, self._best.target.slots_per_node
        folds = FoldSearch(self._shape, region.sides, region.wraps, slots_per_node, region.holes)
        wanted = _effort(self._size, 1, 6000, 6)
        searches = []
        for seed in range(within_budget(wanted, _MOST_DIMENSIONS_SEARCHED, self._dimensions)):
            searches.append(found := folds.search(400, 14, seed))
            if found[0].fits and found[0].estimate <= self._best.lower_bound * (1 + 1e-9):
                break
        return searches

    def build(self, fold: Fold, style: SqueezeStyle) -> _Trial:
        slots = self._region.fill(Folded(self._shape, fold), style)
        return _Trial(self._best.offer(slots), fold, style)

    def try_squeezes(self, searches: list[list[Fold]]) -> list[_Trial]:
        """Builds folds that need squeezing, from each search in turn and one for each estimate."""
        in_turn = filter(None, chain(*zip_longest(*searches)))
        trials: list[_Trial] = []
        for fold in {round(fold.estimate, 6): fold for fold in in_turn if not fold.fits}.values():
            if len(trials) == self._tries or self._best.is_optimal:
                break
            if fold.estimate < _WORTH_BUILDING * self._best.cost:
                trials.append(self.build(fold, self.plain))
                report("Folding", len(trials) / self._tries / 2)
        return trials

    def try_styles(self, trials: list[_Trial]) -> None:
        """Squeezes the best three folds in other ways, and towards the end only the best one."""
        tries, random = self._tries, Random(0)
        seen = {(trial.fold.estimate, trial.style) for trial in trials}
        for turn in range(tries):
            trials.sort(key=lambda trial: trial.cost)
            index = turn % min(max(1, round(3 * (1 - turn / tries) ** 2)), len(trials))
            _, fold, style = trial = trials[index]
            others = (style.varied(random) for _ in range(20))
            if other := next((each for each in others if (fold.estimate, each) not in seen), None):
                seen.add((fold.estimate, other))
                trials[index] = min(trial, self.build(fold, other), key=lambda trial: trial.cost)
            report("Folding", (tries + turn + 1) / tries / 2)
