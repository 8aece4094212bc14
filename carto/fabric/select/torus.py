"""Choosing compact cells of a torus: the smallest box that holds enough, less its outliers."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import islice, permutations
from math import prod

import numpy as np
from numpy.typing import NDArray

from carto.errors import TooLarge
from carto.grid import Grid, axis_hops

MAX_CELLS = 1 << 20
_ORIENTATIONS = 6
_TRIED_CELLS = 1 << 11  # small boxes are tried in many places, and large ones in one
_MARGINS = (1, 2, 4, 8)

Array = NDArray[np.int64]


def choose_cells(grid: Grid, count: int, free: list[int] | None) -> list[int]:
    """`count` of the free cells, ascending. None stands for all cells."""
    dims = grid.dims
    if free is None or len(free) == grid.size:
        boxes = _boxes(dims, sorted(range(len(dims)), key=dims.__getitem__))
        box = boxes[bisect_left(boxes, count, key=prod)]
        _, chosen = _trimmed(np.indices(box).reshape(len(box), -1), dims, count)
        return sorted(grid.rank(chosen).tolist())
    if grid.size > MAX_CELLS:
        raise TooLarge(f"candidates can be given on a torus of up to {MAX_CELLS:,} places")
    is_free = np.zeros(dims, np.int64)
    is_free[tuple(grid.coords(np.array(free, np.int64)))] = 1
    orders = islice(permutations(range(len(dims))), _ORIENTATIONS)
    trials = []
    for box in dict.fromkeys(_smallest_box(is_free, count, order) for order in orders):
        for around, corner in _best_corners(is_free, box, count):
            spans = [(c + np.arange(b)) % d for c, b, d in zip(corner, box, dims, strict=True)]
            cost, inside = _trimmed(np.array(np.nonzero(is_free[np.ix_(*spans)])), dims, count)
            cells = grid.rank(span[offsets] for span, offsets in zip(spans, inside, strict=True))
            trials.append((cost, around, sorted(cells.tolist())))
    best: list[int] = min(trials)[2]
    return best


def _boxes(dims: Sequence[int], order: Sequence[int]) -> list[tuple[int, ...]]:
    """From one cell to the whole torus, growing each side in turn."""
    box, boxes = [1] * len(dims), [(1,) * len(dims)]
    for side in range(2, max(dims) + 1):
        for axis in order:
            if side <= dims[axis]:
                box[axis] = side
                boxes.append(tuple(box))
    return boxes


def _smallest_box(is_free: Array, count: int, order: Sequence[int]) -> tuple[int, ...]:
    boxes = _boxes(is_free.shape, order)
    low = high = bisect_left(boxes, count, key=prod)
    step = 1
    while _box_sums(is_free, boxes[high]).max() < count:  # most often the first is the one
        low, high, step = high + 1, min(high + step, len(boxes) - 1), step * 2
    return boxes[bisect_left(boxes, count, low, high, key=lambda b: _box_sums(is_free, b).max())]


def _best_corners(
    is_free: Array, box: tuple[int, ...], count: int
) -> list[tuple[list[int], tuple[int, ...]]]:
    """Where the box is fullest and has the fewest free cells around it, with their numbers."""
    inside = _box_sums(is_free, box)
    corners = np.nonzero(inside >= count)
    around = []
    for margin in _MARGINS:
        wider = [min(side + 2 * margin, d) for side, d in zip(box, is_free.shape, strict=True)]
        outer = tuple((at - margin) % d for at, d in zip(corners, is_free.shape, strict=True))
        around.append(_box_sums(is_free, wider)[outer])
    best = np.lexsort([*around[::-1], -inside[corners]])[: max(1, _TRIED_CELLS // max(count, 32))]
    return [([int(sums[i]) for sums in around], tuple(axis[i] for axis in corners)) for i in best]


def _box_sums(is_free: Array, box: Sequence[int]) -> Array:
    """For each corner, the free cells in the box that starts there and may wrap."""
    sums = is_free
    for axis, side in enumerate(box):
        if side > 1:
            rows = np.moveaxis(sums, axis, 0)
            running = np.concatenate([rows[-1:], rows, rows[: side - 1]]).cumsum(0)
            sums = np.moveaxis(running[side:] - running[:-side], 0, axis)
    return sums


def _trimmed(coords: Array, dims: Sequence[int], count: int) -> tuple[int, Array]:
    """The `count` most central points of a box, and the sum of the hops between them."""
    while True:
        hops = sum(_hops_to_all(row, length) for row, length in zip(coords, dims, strict=True))
        spare = coords.shape[1] - count
        if not spare:
            return int(np.sum(hops)), coords
        coords = coords[:, np.argsort(hops, kind="stable")[: -max(1, spare // 4)]]


def _hops_to_all(positions: Array, length: int) -> Array:
    """Along one axis, from each position to all of them: a circular convolution."""
    length = min(length, 2 * int(positions.max()) + 2)
    counts, steps = (
        np.bincount(positions, minlength=length),
        axis_hops(np.arange(length), length, True),
    )
    totals: Array = (
        np.fft.irfft(np.fft.rfft(counts) * np.fft.rfft(steps), length).round().astype(np.int64)
    )
    return totals[positions]
