"""A plan for the ranks of a job on one host: GPUs first, then cores near them, then NICs."""

from collections.abc import Iterable, Sequence

from carto.cpuset import format_list as format_list
from carto.cpuset import id_set
from carto.errors import BadInput, Infeasible, TooLarge
from carto.graph.model import Node
from carto.host.host import Host
from carto.host.plan.affinity import NumaAffinity as NumaAffinity
from carto.host.plan.bound import cores_of as cores_of
from carto.host.plan.bound import nearest_gpus as nearest_gpus
from carto.host.plan.cores import Core, all_cores, best_cores, cpu_list
from carto.host.plan.gpus import GpuChooser as GpuChooser
from carto.host.plan.gpus import free_gpus, one_vendor
from carto.host.plan.model import Device, Plan, Rank, SlotUnit
from carto.host.plan.nics import NicSharer as NicSharer
from carto.host.plan.paths import worst as worst
from carto.host.plan.placement import place as place
from carto.host.plan.placement import share_threads as share_threads
from carto.host.plan.planner import Planner
from carto.host.plan.ports import choose_ports
from carto.host.plan.selectors import describe
from carto.host.plan.slots import Slots
from carto.integers import integer, listed
from carto.words import Words, counted

MAX_SHARES = 16_384  # ranks times their cores, or times their GPUs


def plan(
    host: Host,
    ranks: int,
    *,
    cores_per_rank: int | None = None,
    gpus_per_rank: int | None = None,
    nic_type: Words = None,
    cpus: str | Iterable[int] | None = None,
    gpus: Sequence[str] | str | None = None,
    memory: str | Iterable[int] | None = None,
    oversubscribe: bool = False,
    cpuset: str | Iterable[int] | None = None,
    slot_unit: SlotUnit | None = None,
    bindings: Sequence[str | Iterable[int]] | None = None,
) -> Plan:
    """Choose whole cores, memory, GPUs and NICs for each rank, or raise Infeasible.

    `cpus`, `gpus` and `memory` say what is free; by default, everything. `cpuset` and
    `slot_unit` describe what mpirun sees, for the ranks' `slots`. Ranks that are bound already
    keep their `bindings`, one set of CPUs each, and get the GPUs and NICs nearest to those.
    """
    ranks = integer(ranks, "ranks", 1)
    if cores_per_rank is not None:
        cores_per_rank = integer(cores_per_rank, "cores_per_rank", 1)
    if gpus_per_rank is not None:
        gpus_per_rank = integer(gpus_per_rank, "gpus_per_rank", 0)
    confined = None if cpuset is None else host.online_cpus(cpuset)
    bound = _bound_cpus(host, bindings, ranks, conflict=bool(cores_per_rank) or cpus is not None)
    if bound:
        cpus = frozenset[int]().union(*bound)
    cores = all_cores(host, confined if cpus is None else host.online_cpus(cpus))
    free = free_gpus(host, gpus)
    ports = choose_ports(host, nic_type)

    least_cores = cores_per_rank or 1
    usable = best_cores(cores, len(cores) if bound else ranks * least_cores)
    _check_fit(
        "core", ranks, least_cores, len(usable), oversubscribe or bool(bound), _where(usable)
    )
    candidates, gpus_per_rank, notes = _gpu_share(free, ranks, gpus_per_rank, oversubscribe)

    _mark_cores_near(ports, usable)
    planner = Planner(host, usable, ports, None if memory is None else id_set(memory, "memory"))
    if bound:
        shares = planner.for_bound_ranks(bound, candidates, gpus_per_rank)
    else:
        shares = planner.for_free_ranks(ranks, cores_per_rank, candidates, gpus_per_rank)
    planned = planner.with_nics(shares, Slots(host, cores, confined, slot_unit))
    return Plan(
        hostname=host.hostname,
        ranks=planned,
        devices=_devices(host, planned, free, ports),
        slot_unit=slot_unit or "core",
        notes=notes,
    )


def _bound_cpus(
    host: Host, bindings: Sequence[str | Iterable[int]] | None, ranks: int, *, conflict: bool
) -> list[frozenset[int]]:
    if bindings is None:
        return []
    bindings = listed(bindings, "bindings")
    if len(bindings) != ranks or conflict:
        raise BadInput("bindings: give one for each rank, and neither cpus nor cores_per_rank")
    return [host.online_cpus(own) for own in bindings]


def _gpu_share(
    free: Sequence[Node], ranks: int, each: int | None, oversubscribe: bool
) -> tuple[list[str], int, list[str]]:
    """The GPUs to choose from, how many each rank gets, and notes for the plan."""
    candidates = [gpu.name for gpu in one_vendor(free, ranks * (each or 1))]
    notes = []
    if each is None:
        each = len(candidates) // ranks or int(oversubscribe and bool(candidates))
        if candidates and not each:
            notes.append(f"no rank gets a GPU, as {ranks} ranks outnumber the {len(free)} free")
    _check_fit("GPU", ranks, each, len(candidates), oversubscribe, ", ".join(candidates))
    return candidates, each, notes


def _devices(
    host: Host, ranks: Sequence[Rank], free: Sequence[Node], ports: Sequence[Node]
) -> dict[str, Device]:
    used = {name for rank in ranks for name in (*rank.gpus, *rank.nics)}
    return describe(
        [node for node in (*free, *ports) if node.name in used], free, host.nodes("gpu")
    )


def _check_fit(what: str, ranks: int, each: int, free: int, may_share: bool, which: str) -> None:
    if each > free or (ranks * each > free and not may_share):
        advice = "ask to oversubscribe if ranks may share" if each <= free else None
        raise Infeasible(
            f"{counted(ranks, 'rank')} of {counted(each, what)} cannot fit in "
            f"{counted(free, f'free {what}')}{f' ({which})' if which else ''}",
            code="does-not-fit",
            advice=advice,
        )
    if ranks * each > MAX_SHARES:
        raise TooLarge(f"ranks times {what}s is {ranks * each:,}, past the limit of {MAX_SHARES:,}")


def _where(cores: Sequence[Core]) -> str:
    return f"CPUs {cpu_list(cores)}" if cores else ""


def _mark_cores_near(ports: Sequence[Node], cores: Sequence[Core]) -> None:
    places = {port.numa for port in ports}
    for core in cores:
        core.near_nic = core.numa in places
