"""Cutting a grid into nested boxes for a tree.

Each group's part of the grid is cut into strips along one dimension after another, until every
subgroup has its own. Where sizes divide, the parts are boxes. Elsewhere a cut has a step in it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from carto.mapping.arrays import Array, inverse, run_starts
from carto.mapping.grids.evolve import evolve, factor_pool
from carto.mapping.traffic import GridShape

Tiers = Sequence[tuple[Array, float]]


class Cutting(NamedTuple):
    genes: Array  # for each tier, the strips along each dimension, and which dimension comes last
    estimate: float


class Cutter:
    """`tiers` are as Target.tiers gives them."""

    def __init__(self, shape: GridShape, tiers: Tiers) -> None:
        self._shape, self._tiers = shape, tiers
        self._size = size = shape.coords.shape[1]
        # The number of groups, if all were as large as the one that a typical rank is in.
        counts = [size**2 / (np.diff(starts, append=size) ** 2.0).sum() for starts, _ in tiers]
        self._fans = np.array(counts) / [1, *counts[:-1]]
        self._seen: list[tuple[Array, Array]] = []  # every generation, with its estimates

    def search(self, population: int, generations: int) -> list[Cutting]:
        """The most promising cuttings, best first."""
        lengths = self._shape.lengths.tolist()
        pools: list[Sequence[int]] = []
        for fan in self._fans:
            most = round(fan)
            pools += [factor_pool(min(most, length), [most, length]) for length in lengths]
            pools.append(range(len(lengths)))

        def score(genomes: Array) -> Array:
            self._seen.append((genomes, self._estimate(genomes)))
            return self._seen[-1][1]

        genomes = evolve(pools, score, population, generations)
        return list(map(Cutting, genomes.T, self._estimate(genomes).tolist()))

    def plainer(self, cutting: Cutting) -> Cutting | None:
        """One of the same estimate that cuts the fast dimensions less, as the default does."""
        tied = [
            seen[:, np.isclose(scores, cutting.estimate, 1e-9, 0)] for seen, scores in self._seen
        ]
        genomes = np.hstack([cutting.genes[:, None], *tied])
        speeds = np.arange(len(self._shape.lengths))
        breaks = np.sum([speeds @ np.log(cuts) for cuts, _ in self._decode(genomes)], 0)
        index = int(breaks.round(6).argmin())
        return Cutting(genomes[:, index], cutting.estimate) if index else None

    def cut(self, cutting: Cutting) -> Array:
        """For each rank, its position among the slots."""
        shape, size = self._shape, self._size
        ranks, parts = np.arange(size), np.zeros(size, int)
        extents = shape.lengths[None, :].astype(float)  # of each part
        part_sizes = np.array([size])
        decoded = self._decode(cutting.genes[:, None])
        for (starts, _), (cuts, last) in zip(self._tiers, decoded, strict=True):
            sides = shape.lengths / cuts[:, 0]
            middles = starts + np.diff(starts, append=size) / 2
            # Long cuts go first, because a step in them costs least.
            order = np.argsort(sides - extents.mean(0) * (1 + 1e-9), kind="stable").tolist()
            for dimension in [*(d for d in order if d != last[0]), last[0]]:
                owner = parts[starts]
                firsts = np.arange(len(starts))
                if dimension != last[0]:  # each group joins the strip that its middle is in
                    strips = np.maximum(np.rint(extents[:, dimension] / sides[dimension]), 1)
                    offsets = middles - (part_sizes.cumsum() - part_sizes)[owner]
                    strip = (offsets * strips[owner] / part_sizes[owner]).astype(int)
                    firsts = run_starts(owner * size + strip)
                if len(firsts) == len(extents):
                    continue
                owners = np.empty(size, np.min_scalar_type(len(extents)))
                owners[ranks] = parts
                ranks = self._order(dimension, extents.mean(0))
                if len(extents) > 1:  # a radix sort, for up to 65,535 parts
                    ranks = ranks.take(owners.take(ranks).argsort(kind="stable"))
                sizes, owner = np.diff(starts[firsts], append=size), owner[firsts]
                extents = extents[owner]
                extents[:, dimension] *= sizes / part_sizes[owner]
                parts, part_sizes = np.arange(len(sizes)).repeat(sizes), sizes
        return inverse(ranks)

    def _order(self, dimension: int, extents: Array) -> Array:
        """The ranks along `dimension`, and each plane so that a step in it is cheapest."""
        across = np.argsort(self._shape.weights / extents, kind="stable").tolist()
        grid = np.arange(self._size).reshape(self._shape.lengths)
        return grid.transpose([dimension, *(d for d in across if d != dimension)]).ravel()

    def _decode(self, genomes: Array) -> Iterator[tuple[Array, Array]]:
        """For each tier, the parts along each dimension so far, and the dimension cut last."""
        lengths, each = self._shape.lengths, np.arange(genomes.shape[1])
        cuts = np.ones((len(lengths), len(each)))
        for fan, genes in zip(
            self._fans, genomes.reshape(len(self._fans), -1, len(each)), strict=True
        ):
            cuts, last, left = cuts.copy(), genes[-1], np.full(len(each), fan)
            for dimension in range(len(lengths)):
                strips = np.minimum(genes[dimension], np.maximum(np.rint(left), 1))
                strips[last == dimension] = 1
                cuts[dimension] *= strips
                left /= strips
            cuts[last, each] *= left
            yield cuts, last

    def _estimate(self, genomes: Array) -> Array:
        """The faces that are cut, and a step in each cut that falls between two planes."""
        lengths, weights = self._shape.lengths[:, None], self._shape.weights[:, None]
        periodic, dimensions = self._shape.periodic[:, None], np.arange(len(lengths))[:, None]
        total, steps = np.zeros((2, genomes.shape[1]))
        earlier, faces_earlier = np.ones((len(lengths), 1)), np.zeros((len(lengths), 1))
        uneven = np.zeros(genomes.shape[1], bool)
        for (_, cost), (cuts, last) in zip(self._tiers, self._decode(genomes), strict=True):
            faces = (np.maximum(cuts, 1) - 1 + periodic * np.clip(cuts - 1, 0, 1)) / lengths
            uneven |= (_is_fraction(cuts / earlier) & (cuts > earlier)).any(0)
            stepped = uneven | _is_fraction(lengths / cuts)
            step = np.where(
                dimensions == last,
                _cheapest_other(weights * cuts / lengths),
                _cheapest_other(weights * earlier / lengths),
            )
            steps += ((faces - faces_earlier) * stepped * step).sum(0)
            too_thin = np.maximum(cuts / lengths - 1, 0).sum(0) + np.maximum(
                earlier / cuts - 1, 0
            ).sum(0)
            total += cost * ((faces * weights).sum(0) + steps + too_thin * weights.max())
            earlier, faces_earlier = cuts, faces
        return np.asarray(total / (weights * (lengths - 1 + periodic) / lengths).sum())


def _is_fraction(values: Array) -> Array:
    return np.asarray(abs(values - np.rint(values)) > 1e-6)


def _cheapest_other(values: Array) -> Array:
    """For each row, the least of the other rows; 0 if there are none."""
    if len(values) == 1:
        return values * 0
    least, second = np.sort(values, 0)[:2]
    return np.asarray(np.where(values == least, second, least))
