"""A switched fabric as a strict tree: each host has one leaf, each leaf one pod, and so on."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from carto.fabric.groups import Groups
from carto.fabric.leaves import one_leaf_each
from carto.fabric.zones import Zone, islands
from carto.graph.names import natural
from carto.process.parallel import Team, parted

Path = tuple[int, ...]  # a host's leaf, its pod and so on; each is numbered within its level


class Levels:
    """Hosts with the same `paths[host][n]` are at most `spans[n]` cables apart.

    Those that differ even at the last level are not connected. A host without a switch has no path.
    """

    def __init__(self, groups: Groups, heights: Mapping[str, int]) -> None:
        attached = {
            host: switches
            for hosts, peers in zip(groups.hosts, groups.peers, strict=True)
            if (switches := heights.keys() & peers)
            for host in hosts
        }
        networks = {
            name: n for n, island in enumerate(islands(groups.neighbors)) for name in island
        }
        leaves = one_leaf_each(attached, heights, networks)
        # A host with a stray cable is near two leaves, so the usual hosts speak for each.
        usual = [Counter(map(groups.of.__getitem__, leaf.hosts)).most_common(1) for leaf in leaves]
        columns = [list(range(len(leaves)))]
        self.spans = [2]
        self.is_even = not any(zone.span % 2 for zone in groups.zones)  # else spans only bound
        for span in sorted({max(zone.span + zone.span % 2, 4) for zone in groups.zones}):
            zones = [zone for zone in groups.zones if 0 < zone.span <= span]
            wider = _joined(columns[-1], [group for ((group, _),) in usual], zones)
            if len(set(wider)) < len(set(columns[-1])):
                columns.append(wider)
                self.spans.append(span)
        self.paths: dict[str, Path] = {
            host: path
            for leaf, path in zip(leaves, zip(*columns, strict=True), strict=True)
            for host in sorted(leaf.hosts, key=natural)
        }


def climbed(
    teams: Sequence[Team], paths: Sequence[Sequence[object]], spans: Sequence[int]
) -> float:
    """The weight of each pair of hosts, times the levels at which their paths differ."""
    steps = ((wider - span) // 2 for span, wider in pairwise(spans))
    return sum(step * parted(teams, [p[n] for p in paths]) for n, step in enumerate(steps))


def _joined(below: Sequence[int], usual: Sequence[int], zones: Sequence[Zone]) -> list[int]:
    """For each leaf, the largest zone that holds all of its part `below`, if any does."""
    parts: dict[int, set[int]] = defaultdict(set)
    for part, group in zip(below, usual, strict=True):
        parts[part].add(group)
    above = {part: part for part in parts}
    part_of = dict(zip(usual, below, strict=True))
    for zone in sorted(zones, key=lambda zone: -len(zone.groups)):
        near = {part_of[group] for group in zone.groups if group in part_of}
        if whole := [part for part in near if part in parts and parts[part] <= zone.groups]:
            above |= dict.fromkeys(whole, min(whole))
            for part in whole:
                del parts[part]
    return [above[part] for part in below]
