"""Choosing among the mirror images and shifts of a mapping, which all cost the same."""

import numpy as np

from carto.mapping.best import BestMapping
from carto.mapping.machines.layout import Layout
from carto.mapping.machines.torus import TorusNetwork

_SAMPLE = 4096  # ranks


def transpose_grid(best: BestMapping) -> None:
    """Of dimensions that are alike, the one that leaves its node least becomes the fastest."""
    if not (shape := best.traffic.shape):
        return
    kinds = list(zip(shape.lengths, shape.periodic, shape.weights, strict=True))
    if len(set(kinds)) == len(kinds):
        return
    slots = best.slots.reshape(shape.lengths)
    nodes, axes = slots // best.target.slots_per_node, np.arange(len(kinds))
    steps = (abs(np.diff(nodes, axis=axis)) for axis in axes)
    leaving = [(np.count_nonzero(step), step.sum()) for step in steps]
    for kind in set(kinds):
        alike = [axis for axis, own in enumerate(kinds) if own == kind]
        axes[alike] = sorted(alike, key=leaving.__getitem__, reverse=True)
    best.slots = slots.transpose(axes.tolist()).ravel()


def turn_torus(best: BestMapping, layout: Layout) -> None:
    """Mirrors and shifts each axis so that most ranks have the coordinate of their home."""
    target, torus = best.target, best.target.network
    if not isinstance(torus, TorusNetwork):
        return
    if torus.subset is not None or target.required_slots is not None:
        return  # an image might fall on slots that are not to be had
    each, size = target.slots_per_node, best.traffic.size
    ranks = np.unique(np.arange(_SAMPLE) * 2_654_435_761 % size)
    nodes, slots = best.slots // each, best.slots
    now, homes = torus.coords(nodes[ranks]), torus.coords(layout.inward(ranks) // each)
    for axis, (length, stride) in enumerate(zip(torus.dims, torus.grid.strides, strict=True)):
        choices = []
        for sign in 1, -1:
            wanted = (homes[axis] - sign * now[axis]) % length
            shifts = np.unique(wanted) if torus.wraps[axis] else np.array([min(sign, 0) % length])
            counts = np.bincount(wanted, minlength=shifts[-1] + 1)[shifts] * 2 + (
                shifts == wanted[0]
            )
            choices.append((counts.max(), sign, shifts[counts.argmax()]))
        _, sign, shift = max(choices)
        if (sign, shift) != (1, 0):
            along = nodes // stride % length
            slots = slots + ((sign * along + shift) % length - along) * (stride * each)
    best.slots = slots
