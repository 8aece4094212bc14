"""The work of placing a job or a pod that is the same for every request."""

from collections import Counter
from contextlib import suppress

from carto.cluster.cluster import Cluster
from carto.cluster.gather import places_of
from carto.cluster.place.roster import roster_of
from carto.cluster.place.supply import parts_of
from carto.cluster.records import UNPACKED_HOSTS
from carto.cluster.settled import settled
from carto.errors import CartoError
from carto.fabric.fabric import Fabric
from carto.host.host import Host
from carto.host.plan.need import Need

_KINDS = UNPACKED_HOSTS // 2  # the most common; more would push each other out of the caches


def prepare(cluster: Cluster, fabric: Fabric | None, expected: Host | None) -> None:
    """Fill the caches that the first request would have to fill."""
    cluster = settled(cluster)
    roster = roster_of(cluster, fabric, expected)
    if fabric is not None:
        places_of(cluster, fabric)
    for kind, _ in Counter(record.judged for record in roster.records).most_common(_KINDS):
        host = kind.sample()
        # Any plan finds the paths from the GPUs, and the host keeps them.
        Need(gpus_per_rank=min(len(host.nodes("gpu")), 1)).shortfall(host)
        for nic_type in None, "infiniband" if host.nodes("infiniband") else "rdma":
            with suppress(CartoError):  # the request will tell what the host lacks
                parts_of(kind, nic_type)
