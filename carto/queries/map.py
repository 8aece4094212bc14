"""Mapping ranks onto a machine."""

from typing import Annotated, Any

from msgspec import Meta

from carto.formats.ranks import rank_order
from carto.mapping import Machine, Mapping, Processes, map_ranks
from carto.queries.query import Parameters, query
from carto.queries.snapshot import Snapshot
from carto.text import mapping as text


class Placing(Parameters, frozen=True):
    processes: Annotated[
        Processes, Meta(examples=[{"cart": {"dims": [4, 4], "periods": [True, True]}}])
    ]
    machine: Annotated[Machine, Meta(examples=[{"torus": {"dims": [2, 2, 4]}}])]
    packed: Annotated[bool, Meta(description="Use only the first slots, one for each rank")] = False


def places(snapshot: Snapshot, machine: Machine) -> dict[str, Any]:
    """The parts of the site that `machine` is about."""
    if machine.torus or machine.tree or machine.hosts is None:
        return {}
    return {"fabric": snapshot.fabric, "host": snapshot.host if machine.within_hosts else None}


@query(
    "POST /v1/map",
    isolated=True,
    text=text.mapping,
    rankfile=rank_order.rankfile,
    srun=rank_order.srun,
    mpich=rank_order.mpich,
)
def mapping(snapshot: Snapshot, params: Placing) -> Mapping:
    """Give each rank a slot, so that ranks that talk are close."""
    return map_ranks(
        params.processes, params.machine, packed=params.packed, **places(snapshot, params.machine)
    )
