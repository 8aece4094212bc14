"""The least traffic on a tree, by dynamic programming.

Two hosts are as far apart as the span of the lowest zone that holds both. So each zone saves
a fixed number of cables for the traffic within it, and the best split of k hosts among a zone's
children follows from the best of each child.
"""

from collections.abc import Callable, Sequence

from carto.fabric.zones import Zone

# One score orders three aims: cables saved, then fewer groups, then fuller groups.
_GROUP = 1 << 14
_CABLE = 1 << 27
_NEVER = -(1 << 61)

Scores = list[int]  # the best score for 0, 1, 2... hosts
Split = Callable[[int], dict[int, int]]  # for a number of hosts, how many each group gives


def best_split(
    children: Sequence[Zone], span: int, free: list[int], kept: Sequence[int]
) -> tuple[dict[int, int], int]:
    """How many hosts to take of each group in these disjoint zones, and traffic times cables.

    `kept` gives the traffic among 0, 1, 2... hosts, up to the whole job.
    """
    scores, split = _score_together(children, span, free, kept)
    count = len(kept) - 1
    saved = -(-scores[count] // _CABLE)
    return split(count), span * kept[count] - saved


def all_pairs(count: int) -> list[int]:
    """What hosts keep among themselves if every two exchange as much."""
    return [hosts * (hosts - 1) // 2 for hosts in range(count + 1)]


def _score(
    zone: Zone, outer_span: int, free: list[int], kept: Sequence[int]
) -> tuple[Scores, Split]:
    if zone.children:
        scores, split = _score_together(zone.children, zone.span, free, kept)
    else:
        (group,) = zone.groups
        scores = [0] + [-_GROUP - min(free[group], 255)] * min(free[group], len(kept) - 1)

        def split(hosts: int, /) -> dict[int, int]:
            return {group: hosts} if hosts else {}

    saving = _CABLE * (outer_span - (zone.span if zone.children else 2))
    return [score + saving * within for score, within in zip(scores, kept, strict=False)], split


def _score_together(
    children: Sequence[Zone], span: int, free: list[int], kept: Sequence[int]
) -> tuple[Scores, Split]:
    scores = [0]
    steps: list[tuple[Scores, Scores, Split]] = []  # the scores before each child, and its own
    for child in children:
        own, split = _score(child, span, free, kept)
        if len(own) > 1:
            steps.append((scores, own, split))
            scores = best_sums(scores, own, len(kept) - 1)

    def split_all(hosts: int) -> dict[int, int]:
        taken: dict[int, int] = {}
        for before, own, split in reversed(steps):
            shares = range(max(0, hosts - len(before) + 1), min(hosts + 1, len(own)))
            _, share = max((before[hosts - share] + own[share], share) for share in shares)
            taken |= split(share)
            hosts -= share
        return taken

    return scores, split_all


def best_sums(first: Scores, second: Scores, most: int) -> Scores:
    """For each total up to `most`, the highest `first[i] + second[j]` where i + j is that total.

    Where both lists curve upwards, moving a host one way or the other loses nothing. So it is
    enough to try the pairs in which i or j is a corner, and there is about one for each leaf.

    >>> best_sums([0, 1, 5], [0, 2, 3], 3)
    [0, 2, 5, 7]
    """
    best = [_NEVER] * min(len(first) + len(second) - 1, most + 1)
    for fixed, varied in (first, second), (second, first):
        for corner in _corners(fixed):
            base, totals = fixed[corner], slice(corner, corner + len(varied))
            best[totals] = [
                known if known > base + score else base + score
                for known, score in zip(best[totals], varied, strict=False)
            ]
    return best


def _corners(scores: Scores) -> set[int]:
    """Both ends, and the indices at which the scores curve downwards."""
    last = len(scores) - 1
    return {0, last, *(i for i in range(1, last) if scores[i - 1] + scores[i + 1] < 2 * scores[i])}
