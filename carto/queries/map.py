"""Mapping ranks onto a machine."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from carto.errors import Infeasible
from carto.formats.ranks import rank_order
from carto.mapping import Machine, Mapping, Processes, map_ranks
from carto.queries.query import Parameters, query
from carto.queries.snapshot import Snapshot
from carto.text import mapping as text

if TYPE_CHECKING:
    from carto.cluster.cluster import Cluster
    from carto.fabric.fabric import Fabric
    from carto.host.host import Host


class MapParameters(Parameters, frozen=True):
    processes: Annotated[
        Processes, Meta(examples=[{"cart": {"dims": [4, 4], "periods": [True, True]}}])
    ]
    machine: Annotated[Machine, Meta(examples=[{"torus": {"dims": [2, 2, 4]}}])]
    packed: Annotated[bool, Meta(description="Use only the first slots, one for each rank")] = False


def fabric_and_host(
    snapshot: Snapshot, machine: Machine
) -> tuple["Fabric | None", "Host | Cluster | None"]:
    """Reads only what `machine` needs, because a worker process must copy whatever is read."""
    if machine.torus or machine.tree or machine.hosts is None:
        return None, None
    fabric = snapshot.fabric
    if machine.hosts_alike:
        return fabric, snapshot.host
    if not machine.within_hosts:
        return fabric, None
    if snapshot.cluster_awaited or snapshot.loaded_cluster is not None:
        return fabric, snapshot.cluster
    if snapshot.live:  # a login node or a server seldom looks like the hosts of a job
        raise Infeasible(
            "the hosts' sockets and caches are unknown, as only this machine's graph is loaded",
            code="unknown-shape",
            advice="load their records (carto map --cluster, carto serve --hosts), or say "
            "hosts_alike (--hosts-alike) if they are all like this machine",
        )
    return fabric, snapshot.host


@query(
    "POST /v1/map",
    isolated=True,
    text=text.mapping,
    rankfile=rank_order.rankfile,
    srun=rank_order.srun,
    mpich=rank_order.mpich,
)
def mapping(snapshot: Snapshot, params: MapParameters) -> Mapping:
    """Give each rank a slot, so that ranks that talk are close."""
    fabric, host = fabric_and_host(snapshot, params.machine)
    return map_ranks(
        params.processes, params.machine, fabric=fabric, host=host, packed=params.packed
    )
