"""Putting the groups of a tree, and the ranks within each, in the launcher's order."""

from itertools import pairwise

import numpy as np

from carto.mapping.arrays import Array, inverse, sort_by
from carto.mapping.best import BestMapping
from carto.mapping.machines.layout import Layout
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.machines.tree import SwitchedNetwork


class Seating:
    """Rank r is on slots[at[r]], and its home is slots[homes[r]].

    Each empty one of `slots` has an extra rank without traffic, so `at` is a permutation.
    `starts` has the first position of each group of each tier, from the top.
    """

    def __init__(self, best: BestMapping, layout: Layout) -> None:
        self.best, target, size = best, best.target, best.traffic.size
        if target.required_slots is not None:
            self.slots = target.required_slots
        elif target.size <= 4 * size + 64:
            self.slots = np.arange(target.size)
        else:
            self.slots = np.union1d(best.slots, layout.inward(np.arange(size)))
        count = len(self.slots)
        at = best.slots if count == target.size else self.slots.searchsorted(best.slots)
        self.at = np.append(at, np.flatnonzero(np.bincount(at, minlength=count) == 0))
        self.homes = layout.outward(self.slots).argsort(kind="stable")
        self._turns = inverse(self.homes)  # the order in which the launcher fills the positions
        self.starts = [starts for starts, _ in target.tiers(self.slots)]

    def groups(self, tier: int) -> Array:
        """The group of each position."""
        starts = self.starts[tier] if tier >= 0 else np.zeros(1, int)
        return np.arange(len(starts)).repeat(np.diff(starts, append=len(self.slots)))

    def move(self, at: Array, free: bool = False) -> None:
        """Takes these positions if they are known to be `free`, or prove to cost no more."""
        slots = self.slots[at[: self.best.traffic.size]]
        if free or np.array_equal(slots, self.best.slots) or self.best.take_tie(slots):
            self.at, self.best.slots = at, slots

    def ascend(self, tier: int) -> None:
        """Puts each group's ranks in ascending order, in the groups where that costs nothing."""
        traffic, target = self.best.traffic, self.best.target
        groups = self.groups(tier)
        if groups[-1] == len(groups) - 1:
            return
        held, at = groups[self.at], np.empty_like(self.at)
        at[sort_by(held)] = self.homes[sort_by(groups[self.homes])]
        if tier == len(self.starts) - 1:
            self.move(at, free=True)
        elif not np.array_equal(at, self.at):
            old, new = (target.cost_by(traffic, self.slots[each], held) for each in (self.at, at))
            if (free := new <= old * (1 + 1e-12)).any():
                self.move(np.where(free[held], at, self.at))

    def relabel(self, tier: int) -> None:
        """Exchanges the ranks of groups that have one parent and are divided alike."""
        target = self.best.target
        if isinstance(target.network, TorusNetwork) and tier == 0:
            return
        starts, marks = self.starts[tier], np.ones(len(self.slots), np.uint8)
        for below in self.starts[tier + 1 :]:
            marks[below] += 1
        text, parents = marks.tobytes(), self.groups(tier - 1)[starts].tolist()
        divisions = [text[a:b] for a, b in pairwise([*starts.tolist(), len(text)])]
        keys, numbers = zip(parents, divisions, strict=True), dict[object, int]()
        kinds = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        groups, ranks = self.groups(tier), inverse(self.at)
        lowest, turns = (np.minimum.reduceat(each, starts) for each in (ranks, self._turns))
        # A group that is whole goes home, and the others follow in the order of their lowest ranks.
        homes = groups[self.homes[ranks]]
        home = np.minimum.reduceat(homes, starts)
        whole = (home == np.maximum.reduceat(homes, starts)) & (kinds[home] == kinds)
        turns[home[whole]] -= len(ranks)
        lowest[whole] = turns[home[whole]]
        to = np.empty_like(starts)
        to[np.lexsort((lowest, kinds))] = np.lexsort((turns, kinds))
        exact = not isinstance(target.network, SwitchedNetwork)
        self.move(self.at + (starts[to] - starts)[groups[self.at]], exact)
