"""Choosing compact cells of a torus: the smallest box that holds enough, less its outliers."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from heapq import nsmallest
from itertools import accumulate, islice, permutations
from math import prod
from operator import add
from typing import NamedTuple

from carto.errors import TooLarge
from carto.fabric.select.boxes import Box, FreeCells
from carto.process.grid import Grid, axis_hops

MAX_CELLS = 1 << 20
_ORIENTATIONS = 6
_TRIED_CELLS = 1 << 11  # a small box is tried at many corners, and a large one at a single corner
_MARGINS = (1, 2, 4, 8)

Points = list[list[int]]  # for each axis, the coordinate of each point


class _Candidate(NamedTuple):
    """The least is the best."""

    hops: int
    free_around: list[int]  # within each margin; fewer is better, to keep free areas whole
    cells: list[int]


def choose_cells(grid: Grid, count: int, free: list[int] | None) -> list[int]:
    """`count` of the free cells, ascending. None stands for all cells."""
    dims = grid.dims
    if free is None or len(free) == grid.size:
        boxes = _growing_boxes(dims, sorted(range(len(dims)), key=dims.__getitem__))
        box = boxes[bisect_left(boxes, count, key=prod)]
        _, points = _most_central(_points(box, range(prod(box))), dims, count)
        return _cells(grid, [0] * len(dims), points)
    if grid.size > MAX_CELLS:
        raise TooLarge(f"candidates can be given on a torus of up to {MAX_CELLS:,} places")
    return min(_candidates(grid, FreeCells(dims, map(grid.coords, free)), count)).cells


def _candidates(grid: Grid, free: FreeCells, count: int) -> Iterator[_Candidate]:
    @cache
    def most_free(box: Box) -> int:
        return max(free.counts(box))

    orders = islice(permutations(range(len(grid.dims))), _ORIENTATIONS)
    for box in {_smallest(_growing_boxes(grid.dims, order), count, most_free) for order in orders}:
        for corner, free_around in _best_corners(free, box, count):
            hops, points = _most_central(_points(box, free.inside(box, corner)), grid.dims, count)
            yield _Candidate(hops, free_around, _cells(grid, corner, points))


def _growing_boxes(dims: Sequence[int], order: Sequence[int]) -> list[Box]:
    """From one cell to the whole torus, growing each side in turn."""
    box, boxes = [1] * len(dims), [(1,) * len(dims)]
    for side in range(2, max(dims) + 1):
        for axis in order:
            if side <= dims[axis]:
                box[axis] = side
                boxes.append(tuple(box))
    return boxes


def _smallest(boxes: list[Box], count: int, most_free: Callable[[Box], int]) -> Box:
    """The first box that holds `count` free cells somewhere. It is seldom far past that volume."""
    low = high = bisect_left(boxes, count, key=prod)
    step = 1
    while most_free(boxes[high]) < count:
        low, high, step = high + 1, min(high + step, len(boxes) - 1), step * 2
    return boxes[bisect_left(boxes, count, low, high, key=most_free)]


def _best_corners(free: FreeCells, box: Box, count: int) -> list[tuple[list[int], list[int]]]:
    """The corners at which the box has the most free cells, and then the fewest around it."""
    around = [free.counts(box, margin) for margin in _MARGINS]
    ranked = (
        (-inside, [counts[corner] for counts in around], corner)
        for corner, inside in enumerate(free.counts(box))
        if inside >= count
    )
    best = nsmallest(max(1, _TRIED_CELLS // max(count, 32)), ranked)
    return [(free.grid.coords(corner), free_around) for _, free_around, corner in best]


def _points(box: Box, cells: Sequence[int]) -> Points:
    axes = Grid.last_fastest(box).axes
    return [[cell // stride % side for cell in cells] for stride, side in axes]


def _cells(grid: Grid, corner: Sequence[int], points: Points) -> list[int]:
    """The torus's numbers for these points of the box at `corner`, ascending."""
    terms = [
        [(start + offset) % length * stride for offset in offsets]
        for start, offsets, (stride, length) in zip(corner, points, grid.axes, strict=True)
    ]
    return sorted(map(sum, zip(*terms, strict=True)))


def _most_central(points: Points, dims: Sequence[int], count: int) -> tuple[int, Points]:
    """Drops the most remote points until `count` are left. Gives the sum of their hops too."""
    while True:
        hops = [0] * len(points[0])
        for positions, length in zip(points, dims, strict=True):
            totals = _hops_to_all(positions, length)
            hops = list(map(add, hops, map(totals.__getitem__, positions)))
        spare = len(hops) - count
        if not spare:
            return sum(hops), points
        kept = sorted(range(len(hops)), key=hops.__getitem__)[: -max(1, spare // 4)]
        points = [[positions[i] for i in kept] for positions in points]


def _hops_to_all(positions: list[int], length: int) -> list[int]:
    """For 0, 1, 2... on a ring, the sum of the hops from there to all of `positions`.

    >>> _hops_to_all([0, 0, 3], 4)
    [1, 4, 5, 2]
    """
    counts = Counter(positions)
    length = min(length, 2 * max(counts) + 2)  # on a longer ring no path would wrap either
    half = length // 2
    before = list(accumulate([counts[i] for i in range(length)] * 3, initial=0))
    totals = [sum(axis_hops(position, length, True) * n for position, n in counts.items())]
    for i in range(length + 1, 2 * length):
        # A step forward nears the half of the ring ahead, and leaves the half behind.
        ahead, behind = before[i + half] - before[i], before[i] - before[i - half]
        totals.append(totals[-1] + behind - ahead)
    return totals
