"""A plan for the ranks of a job on one host: GPUs first, then cores near them, then NICs."""

from collections.abc import Iterable, Sequence

from carto.cpuset import format_list, parse_list
from carto.errors import BadInput, Infeasible, TooLarge
from carto.graph.model import Node
from carto.host.host import Host
from carto.host.plan.affinity import NumaAffinity
from carto.host.plan.bound import cores_of, nearest_gpus
from carto.host.plan.cores import Core, all_cores, best_cores, cpu_list
from carto.host.plan.gpus import GpuChooser, free_gpus, one_make
from carto.host.plan.model import Plan, Rank, SlotUnit
from carto.host.plan.nics import NicSharer
from carto.host.plan.paths import worst
from carto.host.plan.placement import place, share_threads
from carto.host.plan.ports import choose_ports
from carto.host.plan.selectors import describe
from carto.host.plan.slots import Slots
from carto.integers import integer
from carto.words import counted, split_commas

MAX_SHARES = 16_384  # ranks times their cores, or times their GPUs


def plan(
    host: Host,
    ranks: int,
    *,
    cores_per_rank: int | None = None,
    gpus_per_rank: int | None = None,
    nic_type: str | None = None,
    cpus: str | Iterable[int] | None = None,
    gpus: Sequence[str] | str | None = None,
    memory: str | None = None,
    oversubscribe: bool = False,
    cpuset: str | None = None,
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
    if isinstance(gpus, str):
        gpus = split_commas(gpus)
    confined = None if cpuset is None else host.online_cpus(cpuset)
    bound = None if bindings is None else [host.online_cpus(own) for own in bindings]
    if bound is not None:
        if len(bound) != ranks or cores_per_rank or cpus is not None:
            raise BadInput("bindings: give one for each rank, and neither cpus nor cores_per_rank")
        cpus = frozenset[int]().union(*bound)
    cores = all_cores(host, confined if cpus is None else host.online_cpus(cpus))
    free = free_gpus(host, gpus)
    ports = choose_ports(host, nic_type)

    usable = best_cores(cores, len(cores) if bound else ranks * (cores_per_rank or 1))
    may_share = oversubscribe or bool(bound)
    _check_fit("core", ranks, cores_per_rank or 1, len(usable), may_share, _where(usable))
    candidates = [gpu.name for gpu in one_make(free, ranks * (gpus_per_rank or 1))]
    notes = []
    if gpus_per_rank is None:
        gpus_per_rank = len(candidates) // ranks or int(oversubscribe and bool(candidates))
        if candidates and not gpus_per_rank:
            notes.append(f"no rank gets a GPU, as {ranks} ranks outnumber the {len(free)} free")
    _check_fit("GPU", ranks, gpus_per_rank, len(candidates), oversubscribe, ", ".join(candidates))

    _mark_cores_near(ports, usable)
    homes = NumaAffinity(host, usable, None if memory is None else parse_list(memory))
    sharer = NicSharer(host, ports)
    chooser = GpuChooser(host, homes, sharer.class_rank)
    if bound:
        core_sets = cores_of(usable, bound)
        gpu_sets = nearest_gpus(host, core_sets, candidates, gpus_per_rank, sharer.class_rank)
    else:
        gpu_sets = chooser.choose(candidates, ranks, gpus_per_rank, cores_per_rank or 1)
        core_sets = place(homes, gpu_sets, cores_per_rank)
    cpu_sets = [sorted(own) for own in bound] if bound else share_threads(core_sets)
    places = [list(dict.fromkeys([core.numa for core in own])) for own in core_sets]
    nics = sharer.share(gpu_sets if gpus_per_rank else [[*map(homes.cpu, own)] for own in places])
    slots = Slots(host, cores, confined, slot_unit)
    planned = [
        Rank(
            rank=rank,
            cpus=format_list(own_cpus),
            memory=sorted({node for at in places[rank] for node in homes.memory(at)}),
            gpus=list(own_gpus),
            nics=nics[rank][0],
            cpu_class=worst(homes.route(g, at).path_class for g in own_gpus for at in places[rank]),
            gpu_class=chooser.worst_class(own_gpus),
            nic_class=nics[rank][1],
            slots=slots.of(own_cpus),
        )
        for rank, (own_cpus, own_gpus) in enumerate(zip(cpu_sets, gpu_sets, strict=True))
    ]
    used = {name for rank in planned for name in (*rank.gpus, *rank.nics)}
    devices = describe([n for n in (*free, *ports) if n.name in used], free, host.nodes("gpu"))
    return Plan(
        hostname=host.hostname,
        ranks=planned,
        devices=devices,
        slot_unit=slot_unit or "core",
        notes=notes,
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
