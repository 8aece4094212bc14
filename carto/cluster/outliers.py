"""The kinds of host in a cluster, and the hosts that differ from the kind they most resemble."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from carto import hostlist
from carto.cluster.cluster import Cluster
from carto.cluster.records import Hardware, Record
from carto.graph.names import natural
from carto.host.diff import Difference, Profile, compare, profile

MAX_COMPARED = 64  # hardware is compared with this many of the most common others


class Outlier(Struct, frozen=True):
    """A host that differs from its peers."""

    host: str
    peer: Annotated[str, Meta(description="A host of the kind that it most resembles")]
    peers: Annotated[int, Meta(description="How many hosts are of that kind")]
    differences: list[Difference]


class Kind(Struct, frozen=True):
    """Hosts without differences, and which are no outliers."""

    hosts: Annotated[str, Meta(description="A Slurm host list", examples=["n[01-16]"])]
    count: int
    counts: Annotated[dict[str, int], Meta(description="The nodes of one such host, by type")]


class Outliers(Struct, frozen=True):
    """Each readable host is an outlier or in one kind. The most common kind comes first."""

    outliers: list[Outlier]
    kinds: list[Kind]


class _Alike(Struct):
    hardware: Hardware
    records: list[Record]


def outliers(cluster: Cluster) -> Outliers:
    """Name each host that differs from its peers, and how."""
    kinds: list[_Alike] = []
    found: list[Outlier] = []
    for group in _alike(cluster.records):
        if kind := _kind_it_differs_from(group, kinds[:MAX_COMPARED]):
            peer, peers = kind.records[0], len(kind.records)
            usual = profile(peer.host())
            for record in group.records:  # so that each message has that host's own names
                differences = compare(usual, profile(record.host())) or compare(
                    kind.hardware.profile, group.hardware.profile
                )
                found.append(Outlier(record.name, peer.name, peers, differences))
        else:
            kinds.append(group)
    return Outliers(sorted(found, key=lambda one: natural(one.host)), list(map(_summary, kinds)))


def _alike(records: Sequence[Record]) -> list[_Alike]:
    """Hardware can be stored apart and yet not differ, as when two sources describe it."""
    sharing = defaultdict(list)
    for record in records:
        sharing[record.hardware].append(record)
    groups: list[_Alike] = []
    for hardware in sorted(sharing, key=lambda hardware: -len(sharing[hardware])):
        for group in groups[:MAX_COMPARED]:
            if not compare(group.hardware.profile, hardware.profile):
                group.records += sharing[hardware]
                break
        else:
            groups.append(_Alike(hardware, sharing[hardware]))
    return sorted(groups, key=lambda group: (-len(group.records), group.hardware.has_errors))


def _kind_it_differs_from(group: _Alike, kinds: Sequence[_Alike]) -> _Alike | None:
    """The kind that these hosts most resemble, unless they are a kind of their own."""
    own = group.hardware.profile
    compared = [(compare(kind.hardware.profile, own), kind) for kind in kinds]
    for differences, kind in sorted(compared, key=lambda pair: len(pair[0])):
        if _same_build(kind.hardware.profile, own, differences):
            few, many = len(group.records), len(kind.records)
            rare = few < many and few <= max(2, many // 10)
            one_flaw = 2 * few <= many and len(differences) == 1
            if rare or one_flaw or group.hardware.has_errors > kind.hardware.has_errors:
                return kind
    return None


def _same_build(usual: Profile, own: Profile, differences: Sequence[Difference]) -> bool:
    """Whether both have the same make of processor and mostly the same cards.

    Faults and settings can cause many differences, but not those two.
    """
    cards = {part.key for p in (usual, own) for part in p.parts if part.kind in ("card", "node")}
    swapped = {
        found.key
        for found in differences
        if found.key in cards and (found.change != "changed" or found.fact in ("type", "model"))
    }
    before, after = (_processors(p) for p in (usual, own))
    cores = sorted(int(facts.get("cores", 0)) for facts in (before, after))
    if "model" not in before or "model" not in after:
        if 0 < 4 * cores[0] <= 3 * cores[1]:
            return False
    elif before["model"] != after["model"] and (swapped or cores[0] != cores[1]):
        return False
    return len(swapped) <= max(1, len(cards) // 2)


def _processors(of: Profile) -> dict[str, str | int | float]:
    return next((dict(part.facts) for part in of.parts if part.kind == "processors"), {})


def _summary(kind: _Alike) -> Kind:
    names = sorted((record.name for record in kind.records), key=natural)
    return Kind(hostlist.compress(names), len(names), kind.hardware.counts)
