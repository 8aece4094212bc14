"""The least sum of distances on a tree, by dynamic programming.

Two hosts are as far apart as the span of the lowest domain that holds both. So each domain saves
a fixed number of cables for each pair in it, and the best split of k hosts among a domain's
parts follows from the best of each part.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from carto.fabric.domains import Domain

# One score orders three aims: cables saved, then fewer groups, then fuller groups.
_GROUP = 1 << 14
_CABLE = 1 << 27
_NEVER = -(1 << 61)

Scores = NDArray[np.int64]  # the best for 0, 1, 2... hosts
Split = Callable[[int], dict[int, int]]  # how many of each group give that score


def best_split(
    parts: Sequence[Domain], span: int, free: list[int], count: int
) -> tuple[dict[int, int], int]:
    """How many hosts to take of each group in these disjoint parts, and their sum of distances."""
    scores, split = _joined(parts, span, free, count)
    saved = -(-int(scores[count]) // _CABLE)
    return split(count), span * count * (count - 1) // 2 - saved


def _scored(domain: Domain, outer: int, free: list[int], count: int) -> tuple[Scores, Split]:
    if domain.parts:
        scores, split = _joined(domain.parts, domain.span, free, count)
    else:
        (group,) = domain.groups
        scores = np.full(min(free[group], count) + 1, -_GROUP - min(free[group], 255), np.int64)
        scores[0] = 0

        def split(hosts: int, /) -> dict[int, int]:
            return {group: hosts} if hosts else {}

    hosts = np.arange(len(scores))
    saving = outer - (domain.span if domain.parts else 2)
    return scores + _CABLE * saving * (hosts * (hosts - 1) // 2), split


def _joined(
    parts: Sequence[Domain], span: int, free: list[int], count: int
) -> tuple[Scores, Split]:
    scores: Scores = np.zeros(1, np.int64)
    steps: list[tuple[Scores, Split]] = []  # each part's share of every total so far
    for part in parts:
        own, split = _scored(part, span, free, count)
        if len(own) > 1:
            edge = np.full(len(own) - 1, _NEVER)
            windows = sliding_window_view(np.concatenate([edge, scores, edge]), len(own))
            sums = windows[: count + 1] + own[::-1]
            best = sums.argmax(axis=1)
            scores = sums[np.arange(len(best)), best]
            steps.append((len(own) - 1 - best, split))

    def split_all(hosts: int) -> dict[int, int]:
        taken: dict[int, int] = {}
        for shares, split in reversed(steps):
            taken |= split(int(shares[hosts]))
            hosts -= int(shares[hosts])
        return taken

    return scores, split_all
