"""Putting the groups of a tree, and the ranks within each, in the launcher's order."""

from collections.abc import Hashable, Iterable
from itertools import pairwise

import numpy as np

from carto.mapping.arrays import Array, disjoint_pairs, inverse, sort_by
from carto.mapping.best import BestMapping
from carto.mapping.machines.layout import Layout
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.machines.tree import SwitchedNetwork


class Seating:
    """Rank r is on slots[at[r]], and its home is slots[homes[r]].

    Each empty one of `slots` has an extra rank without traffic, so `at` is a permutation.
    `starts` has the first position of each group of each tier, from the top.
    """

    def __init__(self, best: BestMapping, layout: Layout, ranks_per_host: int) -> None:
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
        hosts = self.slots // max(ranks_per_host, target.slots_per_node)
        whole = [tier for tier, starts in enumerate(self.starts) if np.diff(hosts[starts]).all()]
        self.host_tier = max(whole, default=0)  # the lowest that divides no host
        # The ranks whose homes decide where a group goes. Silent ones can go home by themselves.
        self.counted = np.zeros(count, bool)
        self.counted[best.traffic.first] = self.counted[best.traffic.second] = True

    def groups(self, tier: int) -> Array:
        """The group of each position."""
        starts = self.starts[tier] if tier >= 0 else np.zeros(1, int)
        return np.arange(len(starts)).repeat(np.diff(starts, append=len(self.slots)))

    def move(self, at: Array, free: bool = False) -> bool:
        """Takes these positions if they are known to be `free`, or prove to cost no more."""
        slots = self.slots[at[: self.best.traffic.size]]
        if taken := free or np.array_equal(slots, self.best.slots) or self.best.take_tie(slots):
            self.at, self.best.slots = at, slots
        return taken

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
        kinds = list(zip(parents, divisions, strict=True))
        # On a fabric that is no tree, only hosts with the same cables are sure to be alike.
        exact = tier > self.host_tier or not isinstance(target.network, SwitchedNetwork)
        if not self.move(self._exchanged(tier, kinds), exact) and tier == self.host_tier:
            rows = target.locate(self.slots[starts])[0].tolist()
            self.move(self._exchanged(tier, zip(kinds, rows, strict=True)))

    def _exchanged(self, tier: int, keys: Iterable[Hashable]) -> Array:
        """In the order of their lowest ranks, but down to the hosts, where most are at home."""
        starts, groups, numbers = self.starts[tier], self.groups(tier), dict[Hashable, int]()
        kinds = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        lowest = np.minimum.reduceat(inverse(self.at), starts)
        turns = np.minimum.reduceat(self._turns, starts)
        to, held = np.empty_like(starts), groups[self.at]
        to[np.lexsort((lowest, kinds))] = np.lexsort((turns, kinds))
        if tier <= self.host_tier:
            homes = groups[self.homes]
            counted = self.counted & (kinds[held] == kinds[homes])
            to = _matched(to, held[counted], homes[counted])
        return np.asarray(self.at + (starts[to] - starts)[held])


def _matched(to: Array, held: Array, homes: Array) -> Array:
    """Swaps entries of `to` for as long as that takes more of `held` to `homes`."""
    count = len(to)
    pairs, sizes = np.unique(held * count + homes, return_counts=True)
    groups, places = np.divmod(pairs, count)
    pairs, padded = np.append(pairs, count**2), np.append(sizes, 0)

    def at_home(groups: Array, places: Array) -> Array:
        index = pairs.searchsorted(wanted := groups * count + places)
        return np.asarray(padded[index] * (pairs[index] == wanted))

    while True:
        others, now = inverse(to)[places], at_home(np.arange(count), to)
        # Of the two groups of a swap that gains, one brings more than half of what both had.
        before = now[groups] + now[others]
        tried = np.flatnonzero(2 * sizes > before)
        one, other = groups[tried], others[tried]
        gains = sizes[tried] + at_home(other, to[one]) - before[tried]
        if not (gains > 0).any():
            return to
        order = np.flatnonzero(gains > 0)
        order = order[(-gains[order]).argsort(kind="stable")]
        one, other = disjoint_pairs(one[order], other[order], count)
        to[one], to[other] = to[other], to[one]
