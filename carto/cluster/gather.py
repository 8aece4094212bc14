"""Scoring hosts by how near they are to the rest of a group."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from zlib import crc32

from carto.cluster.cluster import Cluster
from carto.cluster.crossing import on_fabric
from carto.cluster.fit import Requirement, refusals
from carto.cluster.records import Record

if TYPE_CHECKING:
    from carto.fabric.fabric import Fabric

TOP_SCORE = 10  # as kube-scheduler defines it
MAX_MEMBERS = 8  # a larger group is sampled evenly
_UNREACHABLE = 1 << 16  # cables
_GOLDEN = 0x9E3779B1  # mixes the bits of a checksum


def scores(
    cluster: Cluster, fabric: "Fabric | None", group: str, need: Requirement, names: Sequence[str]
) -> list[int]:
    """10 for the hosts nearest to the group, down to 1; 0 where that is unknown."""
    members = sorted(set(cluster.groups.get(group, ())))
    if fabric is None:
        return [TOP_SCORE * (name in members) for name in names]
    starts = [place for place in _places(cluster, fabric, members) if place]
    if not members:
        starts = _first_host(cluster, fabric, group, need)
    starts = starts[:: -(-len(starts) // MAX_MEMBERS) or 1]
    places = _places(cluster, fabric, names)
    known = [place for place in places if place]
    rows = [[_UNREACHABLE if n is None else n for n in fabric.hops(s, known)] for s in starts]
    cables = dict(zip(known, map(sum, zip(*rows, strict=True)), strict=bool(rows)))
    # By rank and not in proportion, so that one far host does not make all others look alike.
    levels = sorted({total for total in cables.values() if total < _UNREACHABLE * len(rows)})
    steps = max(len(levels) - 1, 1)
    score = {total: TOP_SCORE + (1 - TOP_SCORE) * i // steps for i, total in enumerate(levels)}
    return [score.get(cables.get(place or "", -1), 0) for place in places]


def _places(cluster: Cluster, fabric: "Fabric", names: Sequence[str]) -> list[str | None]:
    entries = list(map(cluster.entries.get, names))
    found = iter(
        on_fabric(cluster, fabric, [entry for entry in entries if isinstance(entry, Record)])
    )
    return [next(found) if isinstance(entry, Record) else None for entry in entries]


def _first_host(cluster: Cluster, fabric: "Fabric", group: str, need: Requirement) -> list[str]:
    """Pods that start together are scored before any is bound, so the group's name picks a host.

    Every replica picks the same one, whichever hosts are still free.
    """
    refused = refusals(cluster, need, cluster.entries)
    able = [name for name in cluster.entries if name not in refused]
    places = filter(None, _places(cluster, fabric, able))
    seed = crc32(group.encode())
    best = max(places, key=lambda p: crc32(p.encode(), seed) * _GOLDEN % (1 << 32), default=None)
    return [best] if best else []
