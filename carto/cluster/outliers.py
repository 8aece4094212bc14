"""Each host that differs from its peers, with every difference."""

from typing import Annotated

from msgspec import Meta, Struct

from carto import hostlist
from carto.cluster.cluster import Cluster
from carto.cluster.kinds import kinds_of
from carto.fabric.select.request import HostList
from carto.graph.names import natural
from carto.host.diff import Difference, compare, profile


class Outlier(Struct, frozen=True):
    """A host that differs from its peers."""

    host: str
    peer: Annotated[str, Meta(description="A host of the kind that it most resembles")]
    peers: Annotated[int, Meta(description="How many hosts are of that kind")]
    differences: list[Difference]


class Kind(Struct, frozen=True):
    """Hosts without differences, and which are no outliers."""

    hosts: HostList
    count: int
    counts: Annotated[dict[str, int], Meta(description="The nodes of one such host, by type")]


class Outliers(Struct, frozen=True):
    """Each readable host is an outlier or in one kind. The most common kind comes first."""

    outliers: list[Outlier]
    kinds: list[Kind]


def outliers(cluster: Cluster) -> Outliers:
    """Name each host that differs from its peers, and how."""
    found: list[Outlier] = []
    kinds: list[Kind] = []
    for kind in kinds_of(cluster.records):
        usual = kind.hardware.profile
        records = [record for group in (kind, *kind.odd) for record in group.records]
        against = {h: compare(usual, h.profile) for h in {record.hardware for record in records}}
        same = [record for record in records if not against[record.hardware]]
        odd = [record for record in records if against[record.hardware]]
        peer = profile(same[0].host()) if odd else usual
        for record in odd:  # so that each message has that host's own names
            differences = compare(peer, profile(record.host())) or against[record.hardware]
            found.append(Outlier(record.name, same[0].name, len(same), differences))
        names = sorted((record.name for record in same), key=natural)
        kinds.append(Kind(hostlist.compress(names), len(names), kind.hardware.counts))
    kinds.sort(key=lambda kind: -kind.count)
    return Outliers(sorted(found, key=lambda one: natural(one.host)), kinds)
