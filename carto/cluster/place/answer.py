"""A placement as the caller sees it, with all in which it had to give way."""

from collections.abc import Iterator, Mapping

from carto.cluster.place.candidates import CandidateHosts
from carto.cluster.place.model import JobPlacement, PlacedHost
from carto.cluster.place.roster import Roster
from carto.cluster.place.supply import Supply
from carto.fabric.traffic import group_spreads, rounded
from carto.graph.model import pci_details
from carto.host.plan.model import Plan
from carto.hostlist import abridged
from carto.process.parallel import Parallelism


def answer(
    candidates: CandidateHosts,
    supply: Supply,
    plans: Mapping[int, Plan],
    job: Parallelism | None,
    error: str | None,
) -> JobPlacement:
    """`plans` has the hosts in launch order."""
    roster = candidates.roster
    hosts, rails, shared = [], set(), {}
    for host, plan in plans.items():
        stock, name = supply.stock(host), roster.records[host].name
        ports = stock.menu.parts.in_order(nic for rank in plan.ranks for nic in rank.nics)
        rails.add(stock.menu.parts.rails(ports))
        if busy := stock.shared(ports, host):
            shared[name] = supply.own_names(busy, host)
        hosts.append(PlacedHost(name, supply.own_ranks(plan.ranks, host)))

    # A host that is not on the fabric goes by a name that nothing there can have.
    places = [roster.places.get(host) or f"\0{host}" for host in plans]
    domains = {
        place: domain
        for place, host in zip(places, plans, strict=True)
        if (domain := roster.records[host].nvlink_domain)
    }
    groups = group_spreads(job, places, roster.levels, domains, roster.span) if job else []
    traffics = [group.traffic for group in groups if group.traffic is not None]
    notes = [*_of_hosts(candidates, plans), *_of_shares(candidates, supply, plans)]
    if len(rails) > 1:
        notes.append("too few hosts have the same rails free, so the job's rails differ")
    if shared:
        notes.append(f"the job shares a NIC with another on {abridged(list(shared))}")
    if job and roster.fabric is not None and roster.levels is None:
        notes.append("on a torus the order does not follow the groups; carto map can order them")
    return JobPlacement(
        hosts=hosts,
        max_cables=roster.span(places),
        traffic=rounded(sum(traffics)) if job and len(traffics) == len(groups) else None,
        groups=groups,
        same_rails=len(rails) == 1,
        shared_nics=shared,
        cores_per_rank=candidates.need.cores_per_rank,
        notes=notes,
        error=error,
    )


def _of_hosts(candidates: CandidateHosts, plans: Mapping[int, Plan]) -> Iterator[str]:
    roster = candidates.roster
    names = [roster.records[host].name for host in plans]
    if faulty := [name for name in names if name in roster.faults]:
        fault = roster.faults[faulty[0]][0]
        yield (
            f"too few healthy hosts are free, so the job has {abridged(faulty)}; "
            f"on {faulty[0]}, {fault.code}: {fault.message}"
        )
    if len(plans) > 1 and (absent := _off_the_fabric(roster, plans)):
        yield (
            "no fabric is known, so the hosts were chosen by name"
            if roster.fabric is None
            else f"how near {abridged(absent)} are is unknown, as the fabric does not show them"
        )
    if starved := _starved(roster, plans):
        yield f"the leaf of {abridged(starved)} lacks an uplink, or has a slow one"
    if candidates.strangers:
        yield f"busy names hosts that have no record: {abridged(candidates.strangers)}"


def _starved(roster: Roster, hosts: Mapping[int, Plan]) -> list[str]:
    """A job under one leaf needs no uplinks."""
    fabric = roster.fabric
    if fabric is None or not fabric.cabling.adapters or len({roster.paths[h] for h in hosts}) < 2:
        return []
    starved = fabric.inspection.starved
    return [roster.records[host].name for host in hosts if roster.places.get(host) in starved]


def _off_the_fabric(roster: Roster, hosts: Mapping[int, Plan]) -> list[str]:
    return [roster.records[host].name for host in hosts if host not in roster.places]


def _of_shares(
    candidates: CandidateHosts, supply: Supply, plans: Mapping[int, Plan]
) -> Iterator[str]:
    need, records = candidates.need, candidates.roster.records
    distinct = {id(plan): (supply.stock(host).menu.parts, plan) for host, plan in plans.items()}
    yield from dict.fromkeys(note for _, plan in distinct.values() for note in plan.notes)
    if need.gpus_per_rank is None and all(parts.units for parts, _ in distinct.values()):
        yield "no rank gets a GPU, as gpus_per_rank was not given"
    models = {
        pci_details(parts.host.find_node(gpu)).device_id
        for parts, plan in distinct.values()
        for gpu in plan.ranks[0].gpus
    }
    if len(models - {None}) > 1:
        yield "the hosts have different models of GPU; name the hosts of one as candidates"
    parted = [
        records[host].name
        for host, plan in plans.items()
        if any(map(supply.stock(host).menu.parts.is_partition, plan.ranks[-1].gpus))
    ]
    if 0 < len(parted) < len(plans):
        yield f"whole GPUs are too few, so ranks have only partitions on {abridged(parted)}"
    unlinked = [
        records[host].name
        for host, plan in plans.items()
        if plan.gpu_class not in (None, "SELF", "NVL") and supply.stock(host).menu.can_be_linked
    ]
    if unlinked:
        yield f"NVLink does not join the job's GPUs on {abridged(unlinked)}"
