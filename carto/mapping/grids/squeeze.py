"""Laying a folded grid on the nodes of a torus, by cutting it into slabs along each axis."""

from collections.abc import Sequence
from math import ceil, prod
from random import Random
from typing import NamedTuple

import numpy as np

from carto.mapping.arrays import Array, positions_in_runs, sort_within
from carto.mapping.grids.folds import Fold
from carto.mapping.traffic import GridShape
from carto.process.grid import Grid

_RIPPLES = (0, 2, 4, 8, 16)


class SqueezeStyle(NamedTuple):
    """How to cut a box that does not fit."""

    axes: Sequence[int]  # in this order
    ripple: int  # a plane that two slabs share changes sides every so many ranks; 0 for once
    ahead: bool  # such a plane is divided along the axes still to be cut, before the others

    @classmethod
    def plain(cls, axes: int) -> "SqueezeStyle":
        return cls(tuple(range(axes)), 4, False)

    def varied(self, random: Random) -> "SqueezeStyle":
        shuffled = tuple(sorted(self.axes, key=lambda _: random.random()))
        return SqueezeStyle(
            shuffled if random.random() < 0.6 else self.axes,
            _RIPPLES[int(random.random() * len(_RIPPLES))]
            if random.random() < 0.6
            else self.ripple,
            self.ahead != (random.random() < 0.3),
        )


class Folded:
    """Where a fold puts each rank along each axis: `cells` in nodes, and `fine` in ranks."""

    def __init__(self, shape: GridShape, fold: Fold) -> None:
        self.fold = fold
        axes, lengths = len(fold.sides), shape.lengths.tolist()
        cells, fine = np.zeros((2, axes, *lengths), np.int32)
        self.box, self._grain = [1] * axes, [1] * axes
        rest, within = [], []
        for dimension, (length, tile) in enumerate(zip(lengths, fold.tile, strict=True)):
            along = np.arange(length).reshape(-1, *[1] * (len(lengths) - 1 - dimension))
            if not fold.fits:  # spread the padding, so that the layers are equally full
                padded = tile * prod(d.radix for d in fold.digits if d.dimension == dimension)
                along = (2 * along + 1) * padded // (2 * length)
            rest.append(along // tile)
            within.append(along % tile)
        unseen = set(range(len(lengths)))
        for dimension, axis, radix, mirrored in fold.digits:
            rest[dimension], digit = np.divmod(rest[dimension], radix)
            backwards = rest[dimension] % 2 == 1
            digit = np.where(backwards, radix - 1 - digit, digit)
            if mirrored:
                for each, length in (cells[axis], self.box[axis]), (fine[axis], self._grain[axis]):
                    each[:] = np.where(digit, length - 1 - each, each)
            cells[axis] += digit * self.box[axis]
            if dimension in unseen and self.box[axis] == 1:
                self._grain[axis] = tile = fold.tile[dimension]
                fine[axis] += np.where(backwards, tile - 1 - within[dimension], within[dimension])
            unseen.discard(dimension)
            self.box[axis] *= radix
        self.cells = cells.reshape(axes, -1)
        self._fine = fine.reshape(axes, -1) + self.cells * np.array(self._grain, np.int32)[:, None]

    def keys(self, axis: int, style: SqueezeStyle) -> Array:
        """Orders the ranks along `axis`, and within a plane along the other axes."""
        turn = list(style.axes).index(axis)
        earlier, later = list(style.axes[:turn]), list(style.axes[turn + 1 :])
        keys, scale = np.zeros(self._fine.shape[1]), 1.0
        others = [*later, *earlier[::-1]] if style.ahead else [*earlier[::-1], *later]
        for other in [axis, *others]:
            length, along = self.box[other] * self._grain[other], self._fine[other]
            if style.ripple and [other] == later[:1]:
                steps = np.arange(length)
                wave = abs(steps % (2 * style.ripple) - style.ripple + 0.25) + steps / length / 2
                along = wave.argsort().argsort().take(along)
            scale /= length
            keys += along * scale
        return keys


def squeeze(folded: Folded, style: SqueezeStyle, dims: Sequence[int], slots_per_node: int) -> Array:
    """The node of each rank, on a whole torus."""
    grid = Grid.first_fastest(dims)
    if folded.fold.fits:
        return np.asarray(grid.rank(folded.cells.astype(int)))
    sides = [min(ceil(side - 1e-6), n) for side, n in zip(folded.fold.sides, dims, strict=True)]
    parts, nodes = np.zeros((2, folded.cells.shape[1]), int)
    fullest = len(parts)
    for turn, axis in enumerate(style.axes):
        later = style.axes[turn + 1 :]
        slabs, count = folded.cells[axis].astype(int), folded.box[axis]
        capacity = slots_per_node * prod(sides[other] for other in later)
        if count > dims[axis] or np.bincount(parts * count + slabs).max() > capacity:
            wanted = round(folded.fold.sides[axis]) if later else 1
            count = min(max(wanted, -(-fullest // capacity)), dims[axis])
            order = sort_within(parts, folded.keys(axis, style))
            position, length = positions_in_runs(parts[order])
            slabs[order] = (2 * position + 1) * count // (2 * length)
        nodes += slabs * grid.strides[axis]
        parts = parts * count + slabs
        fullest = int(np.bincount(parts).max())
    return np.asarray(nodes)


class Scattered:
    """Slots at arbitrary `coords`. They are halved repeatedly, and `fill` halves ranks alike."""

    def __init__(self, coords: Array) -> None:
        lengths = coords.max(1) + 1
        pieces = np.ones_like(lengths)
        self._order = np.arange(coords.shape[1])
        parts = np.zeros_like(self._order)
        self._cuts = []
        while (pieces < lengths).any():
            axis = int((lengths / pieces).argmax())
            self._cuts.append((axis, parts))
            pieces[axis] *= 2
            halves = 2 * parts + coords[axis, self._order] * pieces[axis] // lengths[axis] % 2
            step = halves.argsort(kind="stable")
            self._order = self._order[step]
            parts = (np.diff(halves[step], prepend=halves.min()) > 0).cumsum()

    def fill(self, folded: Folded, style: SqueezeStyle) -> Array:
        """For each rank, which of the slots it gets."""
        keys = {axis: folded.keys(axis, style) for axis in style.axes}
        ranks = np.arange(len(self._order))
        for axis, parts in self._cuts:
            ranks = ranks[sort_within(parts, keys[axis][ranks])]
        chosen = np.empty_like(ranks)
        chosen[ranks] = self._order
        return chosen
