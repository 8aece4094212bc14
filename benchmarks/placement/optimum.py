"""The least traffic that any placement can have: exactly for small jobs, and a bound for any.

A pair pays once if it leaves its leaf and once more if it leaves its pod. So the traffic is twice
the weight between hosts, less what leaves keep inside and what pods keep inside.
"""

from collections import Counter
from functools import cache, reduce
from math import lcm

import numpy as np

from benchmarks.placement.traffic_judge import host_axes, host_weights


def optimum(tree, layout, free):
    """Tries every way to deal the job's hosts to leaves, by sets. For 16 hosts, without domains."""
    assert tree.domain == 1
    weights = host_weights(layout)
    members = np.arange(1 << layout.count)[:, None] >> np.arange(layout.count) & 1
    inside, sizes = (members @ weights * members).sum(axis=1), members.sum(axis=1)
    pods = {}
    for leaf, room in Counter(host // tree.leaf for host in free).items():
        pods.setdefault(leaf // tree.leaves, []).append(np.where(sizes <= room, inside, -np.inf))
    kept = reduce(_best_split, (reduce(_best_split, leaves) + inside for leaves in pods.values()))
    return _rounded(2 * weights.sum() - kept[-1])


def _best_split(one, other):
    """For each set, the most that `one` of a subset and `other` of the rest add up to."""
    if len(one) <= 1024:
        subsets, rests, starts = _splits(len(one))
        return np.maximum.reduceat(one[subsets] + other[rests], starts)
    (one_low, one_high), (other_low, other_high) = np.split(one, 2), np.split(other, 2)
    high = np.maximum(_best_split(one_high, other_low), _best_split(one_low, other_high))
    return np.concatenate([_best_split(one_low, other_low), high])


@cache
def _splits(count):
    every = np.arange(count)
    sets, subsets = np.nonzero(every[:, None] & every == every)
    return subsets, sets ^ subsets, np.searchsorted(sets, every)


def lower_bound(tree, layout, free):
    """Lets leaves and pods each keep the most that sets of their sizes could, whether or not
    those sets tile the job. Leaves that domains join count as one.
    """
    weights, total = host_weights(layout), 0
    for width in lcm(tree.leaf, tree.domain), tree.pod:
        rooms = Counter(host // width for host in free).values()
        most = _most_inside(weights, host_axes(layout), min(max(rooms), layout.count))
        kept = np.full(layout.count + 1, -np.inf)
        kept[0] = 0
        for room in rooms:
            before = kept.copy()
            for taken in range(1, min(room, layout.count) + 1):
                np.maximum(kept[taken:], before[:-taken] + most[taken], out=kept[taken:])
        total += weights.sum() - kept[-1]
    return _rounded(total)


def _most_inside(weights, spans, limit):
    """For each size up to `limit`, a weight that no set of as many hosts exceeds within itself.

    The hosts form a product of rings, chains and cliques. In each of these the first members are a
    heaviest set, so pushing a set to the start of an axis loses no weight. Its slices along that
    axis then never grow, and each is bounded by the axes before.
    """
    most, stride = np.zeros(2), 1
    for span in spans:
        line = weights[: stride * span : stride, : stride * span : stride]
        gains = np.tril(line + line.T).sum(axis=1)
        # Rows are the size of the last slice, and columns the hosts so far.
        best = np.full((len(most), min(limit, stride * span) + 1), -np.inf)
        best[-1, 0] = 0
        for gain in gains:
            before = np.maximum.accumulate(best[::-1])[::-1]
            best = np.full_like(best, -np.inf)
            for size, inside in enumerate(most):
                best[size, size:] = before[size, : best.shape[1] - size] + inside + gain * size
        most, stride = best.max(axis=0), stride * span
    return most


def _rounded(value):
    return max(0.0, round(float(value), 5))
