"""A plan for the ranks of a job on one host: GPUs first, then cores near them, then NICs."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import TypeVar, get_args

from carto.cpuset import id_set
from carto.errors import BadInput, Infeasible, TooLarge, quoted
from carto.graph.model import Node
from carto.host.host import Host
from carto.host.plan import units
from carto.host.plan.cores import Core, all_cores, best_cores, cpu_list, stand_in_cores
from carto.host.plan.faults import sound_gpus, sound_ports
from carto.host.plan.model import NO_CORES, Device, GpuIds, Plan, SlotUnit
from carto.host.plan.planner import Planner
from carto.host.plan.ports import choose_ports, fallback_note, free_ports
from carto.host.plan.selectors import port_device, saved_gpu_devices
from carto.host.plan.slots import Slots
from carto.host.plan.units import Unit
from carto.integers import integer, listed
from carto.words import Words, counted, some

D = TypeVar("D", Node, Unit)

MAX_SHARES = 16_384  # ranks times their cores, or times their GPUs
MAX_RANKS_WITHOUT_CORES = 256


def plan(
    host: Host,
    ranks: int,
    *,
    cores_per_rank: int | None = None,
    gpus_per_rank: int | None = None,
    nic_type: Words = None,
    cpus: str | Iterable[int] | None = None,
    gpus: Sequence[str] | str | None = None,
    nics: Words = None,
    memory: str | Iterable[int] | None = None,
    oversubscribe: bool = False,
    cpuset: str | Iterable[int] | None = None,
    slot_unit: SlotUnit | None = None,
    bindings: Sequence[str | Iterable[int]] | None = None,
    gpu_ids: GpuIds = "uuid",
) -> Plan:
    """Choose whole cores, memory, GPUs and NICs for each rank, or raise Infeasible.

    `cpus`, `gpus`, `nics` and `memory` say what is free; by default, everything. `cpuset` and
    `slot_unit` describe what mpirun sees, for the ranks' `slots`. Ranks that are bound already
    keep their `bindings`, one set of CPUs each, and get the GPUs and NICs nearest to those.
    """
    ranks = integer(ranks, "ranks", 1)
    cores_per_rank = _count(cores_per_rank, "cores_per_rank", 1)
    gpus_per_rank = _count(gpus_per_rank, "gpus_per_rank", 0)
    confined = None if cpuset is None else host.online_cpus(cpuset)
    bound = _bound_cpus(host, bindings, ranks, conflict=bool(cores_per_rank) or cpus is not None)
    if bound:
        cpus = frozenset[int]().union(*bound)
    if gpu_ids not in get_args(GpuIds):
        raise BadInput(f"gpu_ids: {quoted(gpu_ids)} is neither uuid nor index")
    free_cpus = confined if cpus is None else host.online_cpus(cpus)
    cores = all_cores(host, free_cpus)
    free = units.free_units(host, gpus)
    free_nics = free_ports(host, nics)
    ports = choose_ports(host, nic_type, free_nics)

    if cores:
        usable = _usable_cores(cores, ranks, cores_per_rank or 1, oversubscribe, bool(bound))
    else:
        usable = _without_cores(host, free_cpus, ranks, wanted=bool(cores_per_rank or bound))
        cores_per_rank = 1
    wants_gpus = gpus_per_rank != 0
    offered, gpus_per_rank, notes = _gpu_share(
        sound_gpus(host, free, ranks * (gpus_per_rank or 0)), ranks, gpus_per_rank, oversubscribe
    )
    ports = ports if gpus_per_rank else sound_ports(host, ports)
    candidates = [unit.name for unit in offered]

    _mark_cores_near(ports, usable)
    planner = Planner(host, usable, ports, None if memory is None else id_set(memory, "memory"))
    if bound:
        shares = planner.for_bound_ranks(bound, candidates, gpus_per_rank)
    else:
        shares = planner.for_free_ranks(ranks, cores_per_rank, candidates, gpus_per_rank)
    planned = planner.with_nics(shares, Slots(host, cores, confined, slot_unit))
    used = {name for rank in planned for name in (*rank.gpus, *rank.nics)}
    given_ports = _among(ports, used)
    devices = _gpu_devices(host, free, used, gpu_ids) | _port_devices(given_ports)
    if wants_gpus:
        notes += units.notes_on(_among(offered, used), units.processors(host))
        notes += _unselectable(devices)
    notes += _unmatched_roles(host)
    if not cores:
        notes.append("this source tells no cores, so each rank has NUMA nodes but no CPUs")
    return Plan(
        hostname=host.hostname,
        ranks=planned,
        devices=devices,
        slot_unit=slot_unit or "core",
        gpu_class=planner.gpu_class(shares),
        gpu_ids=gpu_ids,
        notes=notes + fallback_note(host, nic_type, free_nics, given_ports),
    )


def _count(value: int | None, name: str, least: int) -> int | None:
    return None if value is None else integer(value, name, least)


def _among(devices: Iterable[D], names: Set[str]) -> list[D]:
    return [device for device in devices if device.name in names]


def _port_devices(ports: Iterable[Node]) -> dict[str, Device]:
    return {port.name: port_device(port) for port in ports}


def _unmatched_roles(host: Host) -> list[str]:
    return [w.message for w in host.warning_records if w.code == "roles-unmatched"]


def _usable_cores(
    cores: list[Core], ranks: int, each: int, oversubscribe: bool, is_bound: bool
) -> list[Core]:
    usable = best_cores(cores, len(cores) if is_bound else ranks * each)
    _check_fit("core", ranks, each, len(usable), oversubscribe or is_bound, _where(usable))
    return usable


def _without_cores(host: Host, free: Set[int] | None, ranks: int, *, wanted: bool) -> list[Core]:
    if ranks > MAX_RANKS_WITHOUT_CORES:
        raise TooLarge(f"without cores, the limit is {MAX_RANKS_WITHOUT_CORES} ranks")
    if wanted or not (cores := stand_in_cores(host, free, ranks)):
        raise Infeasible(NO_CORES)
    return cores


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
    free: Sequence[Unit], ranks: int, each: int | None, oversubscribe: bool
) -> tuple[list[Unit], int, list[str]]:
    """The GPUs to choose from, how many each rank gets, and notes for the plan."""
    offered, notes = units.candidates(free, ranks, each), []
    if each is None:
        each = len(offered) // ranks or int(oversubscribe and bool(offered))
        if any(unit.is_mig for unit in offered):
            each = min(each, 1)
        if offered and not each:
            notes.append(f"no rank gets a GPU, as {ranks} ranks outnumber the {len(offered)} free")
    which = some([unit.name for unit in offered], 16)
    if len(offered) < len(free) and any(unit.is_mig for unit in free):
        which = "; ".join(filter(None, [which, "a rank can use only one MIG instance"]))
    _check_fit("GPU", ranks, each, len(offered), oversubscribe, which)
    return offered, each, notes


def _gpu_devices(
    host: Host, free: Sequence[Unit], used: Set[str], ids: GpuIds
) -> dict[str, Device]:
    known = saved_gpu_devices(host.nodes("gpu,accelerator"), free, ids)
    return {name: device for name, device in known.items() if name in used}


def _unselectable(devices: Mapping[str, Device]) -> list[str]:
    if names := [n for n, d in devices.items() if d.type == "accelerator" and not d.selector]:
        return [
            f"the runtime's own numbers for {some(names)} are unknown, so no variable selects "
            "them; each rank must open those in CARTO_GPU_ADDRESSES"
        ]
    return []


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
