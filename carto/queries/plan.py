"""A plan for the ranks of a job."""

from collections.abc import Callable
from importlib import import_module
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict, replace

from carto.errors import BadInput
from carto.host import plan as planner
from carto.host.host import Host
from carto.host.plan.model import GpuIds, InUse, Plan, SlotUnit
from carto.queries.query import Parameters, query
from carto.queries.snapshot import Snapshot
from carto.text import plan as text

_THREAD_RANKS = 1024
_THREAD_BOUND_CPUS = 50_000

_Ids = Annotated[str, Meta(max_length=65_536)]
_Numbers = Annotated[list[int], Meta(max_length=1024)]
_Names = Annotated[list[str], Meta(max_length=1024)]
_Ports = Annotated[list[str], Meta(max_length=16_384)]


class Job(Parameters, frozen=True):
    """What a job needs on one host, and what is free there: by default, everything."""

    ranks: Annotated[int, Meta(ge=1, examples=[1])]
    cores_per_rank: (
        Annotated[int, Meta(ge=1, description="By default, the most that all get locally")] | None
    ) = None
    gpus_per_rank: (
        Annotated[int, Meta(ge=0, description="By default, an equal share, rounded down")] | None
    ) = None
    nic_type: Annotated[str | None, Meta(description="infiniband, rdma, ethernet or nic")] = None
    cpus: Annotated[_Ids | None, Meta(description="The free CPUs: `0-23,48-71`")] = None
    gpus: Annotated[
        _Names | _Ids | None, Meta(description="The free GPUs, by name, PCI address or UUID")
    ] = None
    memory: Annotated[
        _Ids | _Numbers | None, Meta(description="The NUMA nodes that may be used: `0-1` or [0, 1]")
    ] = None
    oversubscribe: Annotated[bool, Meta(description="Share cores and GPUs if too few")] = False
    rank: Annotated[int, Meta(ge=0, description="Answer for this rank alone")] | None = None
    cpuset: Annotated[
        _Ids | None, Meta(description="The CPUs of mpirun's cgroup, within which it counts slots")
    ] = None
    slot_unit: Annotated[SlotUnit | None, Meta(description="What mpirun's slots count")] = None
    bindings: Annotated[
        _Names | None, Meta(description="The CPUs of each rank, if the ranks are bound already")
    ] = None
    nics: Annotated[_Ports | _Ids | None, Meta(description="The ports that the job may open")] = (
        None
    )
    gpu_ids: Annotated[GpuIds, Meta(description="`index` for programs that reject UUIDs")] = "uuid"
    busy: Annotated[InUse | None, Meta(description="What other jobs have, as for `place`")] = None


def _many_ranks(snapshot: Snapshot, params: Job) -> bool:
    """Each binding may name every CPU."""
    bound = len(params.bindings) * len(snapshot.host.nodes("cpu")) if params.bindings else 0
    return params.ranks > _THREAD_RANKS or bound > _THREAD_BOUND_CPUS


def _written_by(function: str) -> Callable[[Plan], str]:
    """The launchers' formats are imported only when one is asked for."""
    return lambda plan: getattr(import_module("carto.formats.ranks.plan"), function)(plan)


@query(
    "POST /v1/plan",
    slow=True,
    isolated=_many_ranks,
    urgent=True,
    text=text.plan,
    shell=_written_by("shell"),
    srun=_written_by("srun"),
    rankfile=_written_by("logical_rankfile"),
    **{"rankfile-physical": _written_by("physical_rankfile")},
)
def plan(snapshot: Snapshot, params: Job) -> Plan:
    """Choose whole cores, local memory, GPUs and the nearest NICs for each rank."""
    wishes = asdict(params)
    rank = wishes.pop("rank")
    if rank is not None and rank >= params.ranks:
        raise BadInput(
            f"rank: {params.ranks} ranks are numbered 0 to {params.ranks - 1}, not {rank}"
        )
    if busy := wishes.pop("busy"):
        wishes |= _beside(snapshot.host, params, busy)
    answer = planner.plan(snapshot.host, **wishes)
    return answer if rank is None else replace(answer, ranks=[answer.ranks[rank]])


def _beside(host: Host, job: Job, busy: InUse) -> dict[str, object]:
    """The GPUs, ports and CPUs that `place` would give the job on this host."""
    from carto.host.offers.single import best_offer

    if job.oversubscribe or any(
        v is not None for v in (job.cpus, job.gpus, job.nics, job.bindings)
    ):
        raise BadInput("busy excludes cpus, gpus, nics, bindings and oversubscribe")
    free = best_offer(host, job.ranks, job.cores_per_rank, job.gpus_per_rank, job.nic_type, busy)
    return free._asdict()
