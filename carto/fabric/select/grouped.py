"""Choosing hosts and their order together, so that a job's groups stay under few switches.

The exact search of `select` says how many hosts each leaf gives, here by the traffic that so many
can keep among themselves. The job is then cut into pieces of those sizes, from the top down.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from carto.fabric.levels import Path, climbed
from carto.fabric.select.exact import best_split
from carto.fabric.select.moves import Moves
from carto.fabric.select.pieces import JobCutter, Kept
from carto.fabric.zones import Zone
from carto.process.parallel import Parallelism

_TRIED_SHAPES = 3  # besides the best of all shapes for each size
_SETTLED_HOSTS = 128  # in all arrangements that single moves improve
_SPARE = 2  # a zone's best children are searched until they hold the job so many times

Shares = dict[int, int]  # how many hosts each leaf gives


def arrangements(
    job: Parallelism,
    paths: Mapping[str, Path],
    spans: Sequence[int],
    compact: Sequence[str],
) -> Iterator[list[str]]:
    """Good choices among the hosts of `paths`, each in launch order and within the last span.

    One of them only orders the hosts of `compact`.
    """
    hosts: dict[Path, list[str]] = defaultdict(list)
    for name, path in paths.items():
        hosts[path].append(name)
    leaves, free = list(hosts), list(map(len, hosts.values()))
    roots = _zones(leaves, range(len(leaves)), spans)
    cutter = JobCutter(job)
    given = Counter(map(paths.__getitem__, compact))
    tried = [{leaf: given[path] for leaf, path in enumerate(leaves) if path in given}]
    if len(paths) > job.count:
        largest = [min(size, job.count) for size in sorted(tried[0].values())[-4:]]
        shapes = [cutter.kept[n] for n in cutter.best_walks(largest, _TRIED_SHAPES)]
        best = map(max, *shapes, *cutter.kept)
        for kept in dict.fromkeys(map(tuple, [best, *shapes])):
            if (shares := _shares(roots, free, kept)) and shares not in tried:
                tried.append(shares)
    found = []
    for shares in tried:
        at = [leaves[0]] * job.count
        for leaf, piece in _pieces(roots, list(range(job.count)), shares, cutter):
            for position in piece:
                at[position] = leaves[leaf]
        found.append(at)
    room = dict(zip(leaves, free, strict=True))
    found.sort(key=lambda at: climbed(job.teams, at, spans))
    for at in found[: max(_SETTLED_HOSTS // job.count, 1)]:
        Moves(cutter.teams, at, room, spans).settle()
    for at in found:
        unused = {leaf: iter(hosts[leaf]) for leaf in set(at)}
        yield [next(unused[leaf]) for leaf in at]


def _zones(paths: Sequence[Path], leaves: Sequence[int], spans: Sequence[int]) -> list[Zone]:
    if len(spans) == 1:
        return [Zone(frozenset([leaf]), 0) for leaf in leaves]
    parts: dict[int, list[int]] = defaultdict(list)
    for leaf in leaves:
        parts[paths[leaf][len(spans) - 1]].append(leaf)
    return [
        Zone(frozenset(part), spans[-1], _zones(paths, part, spans[:-1])) for part in parts.values()
    ]


def _shares(roots: Sequence[Zone], free: list[int], kept: Kept) -> Shares:
    count = len(kept) - 1
    fitting = [root for root in roots if root.children and root.size(free) >= count]
    found = [
        (*best_split(_pruned(root, free, kept).children, root.span, free, kept), root)
        for root in _promising(fitting, free, kept)
    ]
    if not found:
        return {}
    shares, _, root = min(found, key=lambda one: one[1])
    return _snug(root, shares, free)


def _pruned(zone: Zone, free: list[int], kept: Kept) -> Zone:
    children = [_pruned(child, free, kept) for child in _promising(zone.children, free, kept)]
    return Zone(zone.groups, zone.span, children)


def _promising(zones: Sequence[Zone], free: list[int], kept: Kept) -> list[Zone]:
    """Those whose largest leaves keep most traffic. Of equal ones, the smaller come first."""

    def promise(zone: Zone) -> tuple[int, int]:
        left, total = len(kept) - 1, 0
        for size in sorted(map(free.__getitem__, zone.groups), reverse=True):
            total, left = total + kept[min(size, left)], max(left - size, 0)
        return -total - kept[len(kept) - 1 - left], zone.size(free)

    best, hosts = [], 0
    for zone in sorted(zones, key=promise):
        if hosts < _SPARE * len(kept):
            best.append(zone)
            hosts += min(zone.size(free), len(kept))
    return best


def _snug(zone: Zone, shares: Shares, free: list[int]) -> Shares:
    """Each share moves to the fullest leaf beside it that has room, so free ones stay whole."""
    if zone.children[0].children:
        return {k: n for child in zone.children for k, n in _snug(child, shares, free).items()}
    unused = sorted(zone.groups, key=lambda leaf: (free[leaf], leaf))
    sizes = sorted((shares[leaf] for leaf in zone.groups if leaf in shares), reverse=True)
    return {unused.pop(bisect_left(unused, size, key=free.__getitem__)): size for size in sizes}


def _pieces(
    zones: Sequence[Zone], hosts: list[int], shares: Shares, cutter: JobCutter
) -> Iterator[tuple[int, list[int]]]:
    """Each leaf, and the places in the job that its hosts take."""
    sizes = {zone: sum(shares.get(leaf, 0) for leaf in zone.groups) for zone in zones}
    used = [zone for zone in zones if sizes[zone]]
    for zone, piece in zip(used, cutter.cut(hosts, [sizes[zone] for zone in used]), strict=True):
        if zone.children:
            yield from _pieces(zone.children, piece, shares, cutter)
        else:
            yield min(zone.groups), piece
