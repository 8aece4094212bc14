"""Mapping any graph, by halving it and the machine together until each piece has its cell."""

from bisect import bisect_left, bisect_right
from collections import deque

import numpy as np

from carto.mapping.arrays import Array, run_starts
from carto.mapping.graphs.halving import Subgraph, extract, halve
from carto.mapping.machines.target import Target
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.progress import report
from carto.mapping.traffic import Traffic


def bisect(traffic: Traffic, target: Target, slots: Array, tries: int, smallest: int) -> Array:
    """Give each rank one of `slots`. Pieces of up to `smallest` ranks are left in order."""
    size, network = traffic.size, target.network
    ranks, slots, numbers = np.arange(size), slots.copy(), np.full(size, -1)
    if isinstance(network, TorusNetwork):
        machine: _Tiers = _Boxes(target, network, slots)
    else:
        machine = _Tiers(target, slots)
    waiting, done = deque([(0, size)]), 0
    work = size * max(1, (size // max(smallest, target.slots_per_node)).bit_length())
    while waiting:
        start, end = waiting.popleft()
        if end - start <= smallest or not (middle := machine.split(start, end)):
            continue
        subgraph = extract(traffic.links, ranks[start:end], numbers)
        chosen = halve(subgraph.inner, middle - start, machine.pull(subgraph, start, middle), tries)
        ranks[start:end] = np.concatenate([subgraph.ranks[chosen], subgraph.ranks[~chosen]])
        for half in (start, middle), (middle, end):
            machine.settle(ranks, *half)
            waiting.append(half)
        done += end - start
        report("Partitioning", min(done / work, 1))
    placed = np.empty_like(slots)
    placed[ranks] = slots
    return placed


class _Tiers:
    """Splits ranges of slots between the groups of a tree, from the top."""

    def __init__(self, target: Target, slots: Array) -> None:
        self._tiers = [starts.tolist() for starts, _ in target.tiers(slots)]

    def split(self, start: int, end: int) -> int | None:
        for starts in self._tiers:
            if inside := starts[bisect_right(starts, start) : bisect_left(starts, end)]:
                return int(min(inside, key=lambda position: abs(2 * position - start - end)))
        return None

    def pull(self, subgraph: Subgraph, start: int, middle: int) -> Array:
        """What each rank saves on links that leave the subgraph, if it joins the first half."""
        return np.zeros(len(subgraph.ranks))  # both halves are equally far from all else

    def settle(self, ranks: Array, start: int, end: int) -> None:
        """Note that these ranks will stay in this range."""


class _Boxes(_Tiers):
    """Splits a torus across its longest side, and then the inside of each node."""

    def __init__(self, target: Target, torus: TorusNetwork, slots: Array) -> None:
        self._torus, self._slots = torus, slots
        self._coords = torus.unrolled(slots // target.slots_per_node)
        self._target, self._axis = target, 0
        self._centres = np.empty(self._coords.shape)  # where each rank is thought to be
        self.settle(np.arange(len(slots)), 0, len(slots))

    def split(self, start: int, end: int) -> int | None:
        coords = self._coords[:, start:end]
        sides = coords.max(1) - coords.min(1)
        self._axis = axis = int(sides.argmax())
        if not sides[axis]:
            if not self._target.inside:
                return None
            middle = _Tiers(self._target, self._slots[start:end]).split(0, end - start)
            return middle and start + middle
        order = coords[axis].argsort(kind="stable")
        coords[:] = coords[:, order]
        self._slots[start:end] = self._slots[start:end][order]
        planes = run_starts(coords[axis])[1:]
        return start + int(planes[abs(2 * planes - (end - start)).argmin()])

    def pull(self, subgraph: Subgraph, start: int, middle: int) -> Array:
        axis, outer = self._axis, subgraph.outer
        along = self._coords[axis, start : start + len(subgraph.ranks)]
        first, second = along[: middle - start].mean(), along[middle - start :].mean()
        if first == second:
            return super().pull(subgraph, start, middle)
        offsets = self._centres[axis, outer.targets] - [[first], [second]]
        hops = abs(offsets)
        if self._torus.wraps[axis]:
            hops = np.minimum(hops, self._torus.dims[axis] - hops)
        savings = outer.weights * (hops[1] - hops[0]) / (second - first)
        return np.bincount(outer.sources, savings, len(subgraph.ranks)).round(3)

    def settle(self, ranks: Array, start: int, end: int) -> None:
        self._centres[:, ranks[start:end]] = self._coords[:, start:end].mean(1, keepdims=True)
