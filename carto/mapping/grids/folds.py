"""Choosing how to fold a grid into a torus.

Each grid coordinate is written in digits, in reflected order, so that a step along the grid changes
one digit by one. The fastest digit picks a position within a node, and each other digit is dealt to
an axis of the torus. That makes a box, whose cost follows from the digits alone. A box that is
not the torus's shape must be squeezed into it, at a cost that is only estimated here.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from carto.mapping.arrays import Array
from carto.mapping.grids.evolve import evolve, factor_pool
from carto.mapping.traffic import GridShape

# What squeezing adds to a hop: for any squeeze at all, and for each factor of e in a length.
_SQUEEZE_BASE = 0.2
_SQUEEZE_SLOPE = 0.35
_KEPT = 24
_RULES = 6  # ways to choose a digit's radix


class Digit(NamedTuple):
    dimension: int  # of the grid
    axis: int  # of the torus
    radix: int
    mirrored: int  # 1 if the faster digits on its axis run backwards when it is odd


class Fold(NamedTuple):
    tile: list[int]  # the ranks along each dimension that share a node
    digits: list[Digit]  # fastest first, both along the grid and along the torus
    sides: list[float]  # the nodes that it takes along each axis
    fits: bool  # without squeezing
    estimate: float


class _Folds(NamedTuple):
    """Many folds at once. The last axis of each array runs over them."""

    tile: Array
    digits: Array
    sides: Array
    fits: Array
    estimate: Array


class FoldSearch:
    """`region` is the torus's length along each axis, or less if it has `holes`."""

    def __init__(
        self,
        shape: GridShape,
        region: Sequence[float],
        wraps: Sequence[bool],
        slots_per_node: int,
        holes: bool,
    ) -> None:
        self._shape, self._slots_per_node, self._holes = shape, slots_per_node, holes
        self._region = np.array(region, float)
        self._ring_lengths = np.where(wraps, self._region, np.inf)
        self._steps = len(shape.lengths) + len(region)

    def search(self, population: int, generations: int, seed: int) -> list[Fold]:
        """The most promising folds, best first."""
        lengths, region = self._shape.lengths.tolist(), np.ceil(self._region).astype(int).tolist()
        radices = factor_pool(max(2, min(max(lengths) // 2, max(region))), lengths + region)
        pools: list[Sequence[int]] = [
            factor_pool(self._slots_per_node, [self._slots_per_node]) for _ in lengths
        ]
        for pool in range(len(lengths)), range(len(region)), range(_RULES), radices:
            pools += [pool] * self._steps
        genomes = evolve(pools, lambda p: self._decode(p).estimate, population, generations, seed)
        found = self._decode(genomes)
        # The first few, and the best that needs no squeezing.
        kept = dict.fromkeys([*range(min(_KEPT, genomes.shape[1])), int(found.fits.argmax())])
        return [
            Fold(
                found.tile[:, i].astype(int).tolist(),
                [Digit(*d) for d in found.digits[..., i].astype(int).tolist() if d[2] > 1],
                found.sides[:, i].tolist(),
                bool(found.fits[i]),
                float(found.estimate[i]),
            )
            for i in kept
        ]

    def _decode(self, genomes: Array) -> _Folds:
        lengths, count = self._shape.lengths, genomes.shape[1]
        each = np.arange(count)
        tile, slots_left = (
            np.empty((len(lengths), count)),
            np.full(count, float(self._slots_per_node)),
        )
        for dimension, length in enumerate(lengths):
            tile[dimension] = np.minimum(np.minimum(genomes[dimension], length), slots_left)
            slots_left //= tile[dimension]
        genes = genomes[len(lengths) :].reshape(4, self._steps, count)

        left = np.ceil(lengths[:, None] / tile)  # what the digits to come must cover
        box = np.ones((len(self._region), count))
        steps = []
        for step in range(self._steps + len(lengths)):
            if step < self._steps:
                chosen, axis, rule, number = genes[:, step]
            else:  # what is left of each dimension goes where there is most space
                chosen = np.full(count, step - self._steps)
                axis = (self._region[:, None] / box).argmax(0)
            in_left, in_box = chosen * count + each, axis * count + each
            radix, stride = before, _ = left.take(in_left), box.take(in_box)
            if step < self._steps:
                radix = _radix(before, np.maximum(self._region[axis] // stride, 1), rule, number)
            after = np.ceil(before / radix)
            left.put(in_left, after)
            box.put(in_box, stride * radix)
            steps.append((chosen, axis, radix, stride, before, after))
        return self._judge(tile, box, np.array(steps))

    def _judge(self, tile: Array, box: Array, steps: Array) -> _Folds:
        shape, region, count = self._shape, self._region[:, None], box.shape[1]
        dimension, axis = steps[:, 0].astype(int), steps[:, 1].astype(int)
        radix, stride, before, after = steps[:, 2:].swapaxes(0, 1)
        fits = np.asarray((box <= region).all(0) & (not self._holes))

        size = shape.lengths.prod()
        sides = np.minimum(
            box * np.minimum(1, size / tile.prod(0) / box.prod(0)) ** (1 / len(box)), region
        )
        sides = np.maximum(sides, 1)
        for _ in region:  # lengthen the sides that can grow until the ranks fit
            lack = np.maximum(size / self._slots_per_node / sides.prod(0), 1)
            sides = np.minimum(sides * lack ** (1 / np.maximum((sides < region).sum(0), 1)), region)
        sides = np.where(fits, box, sides)
        stretch = sides / box

        own_axis = axis * count + np.arange(count)
        hop = stride * stretch.take(own_axis)
        # Two halves of a ring meet twice, so as mirror images they are half as far apart.
        mirrored = (radix == 2) & (stride > 1) & (2 * hop > self._ring_lengths[axis] - 1e-6)
        hop[mirrored] = (np.ceil(hop[mirrored] ** 2 / 2 - 1e-6) / hop[mirrored]).clip(min=1)
        span = hop * (radix - 1)
        back = np.minimum(span, np.maximum(self._ring_lengths[axis] - span, hop))
        hops = (before - after) * hop + back * (after % 2) * shape.periodic[dimension]
        share = shape.weights / shape.lengths
        share /= (share * (shape.lengths - 1 + shape.periodic)).sum()
        estimate = (hops * share[dimension]).sum(0)

        squeeze = _SQUEEZE_BASE + _SQUEEZE_SLOPE * abs(np.log(stretch)).sum(0)
        squeeze *= stretch.max(0) / tile.prod(0) ** (1 / len(tile))
        digits = np.stack([dimension, axis, radix, mirrored], 1)
        return _Folds(tile, digits, sides, fits, estimate + squeeze * ~fits)


def _radix(left: Array, region: Array, rule: Array, number: Array) -> Array:
    """Most rules give a radix that fills the axis or ends the dimension, as good folds have."""
    choices = (
        left,
        region,
        np.ceil(left / np.ceil(left / region)),
        np.gcd(left.astype(np.int32), region.astype(np.int32)),
        number,
        np.ceil(left / number),
    )
    return np.asarray(np.minimum(np.array(choices)[rule, np.arange(len(rule))], left))
