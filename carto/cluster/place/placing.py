"""Placing a job, and its two halves: which hosts can take it, and which are near each other."""

from collections.abc import Iterable, Iterator

from carto import hostlist
from carto.cluster.cluster import Cluster
from carto.cluster.place.answer import answer
from carto.cluster.place.candidates import CandidateHosts
from carto.cluster.place.choice import Chooser
from carto.cluster.place.model import Fit, JobPlacement
from carto.cluster.place.request import FitRequest, PlaceRequest
from carto.cluster.place.roster import roster_of
from carto.cluster.place.shortlist import Bundle, Shortlist, bundles
from carto.cluster.place.supply import Supply
from carto.errors import Infeasible
from carto.fabric.fabric import Fabric
from carto.fabric.select.request import Within
from carto.host.host import Host
from carto.host.offers.stock import Flaws, union
from carto.host.plan.model import Plan
from carto.process.parallel import parallelism


def fit(
    cluster: Cluster, fabric: Fabric | None, request: FitRequest, expected: Host | None = None
) -> Fit:
    """The hosts on which a job of one host could be placed."""
    candidates = CandidateHosts(cluster, fabric, expected, request)
    able = candidates.fitting()
    return Fit(hostlist.compress(able), able, candidates.refused, cluster.error)


def place(
    cluster: Cluster, fabric: Fabric | None, request: PlaceRequest, expected: Host | None = None
) -> JobPlacement:
    job = parallelism(request.parallel, request.count, request.ranks, request.order)
    candidates = CandidateHosts(cluster, fabric, expected, request)
    roster = candidates.roster
    chooser = Chooser(roster, request.count, job, request.within)
    # Each faulty host may be a kind of its own, so those are looked at only if they are needed.
    for hosts in dict.fromkeys([candidates.able & ~roster.unsound, candidates.able]):
        if hosts.bit_count() >= request.count:
            supply = candidates.supply(hosts)
            if plans := _planned(supply, chooser):
                return answer(candidates, supply, plans, job, cluster.error)
    able = roster.named(candidates.fitting())
    raise Infeasible(chooser.obstacle(able, len(candidates.names)) + candidates.reasons())


def select(
    cluster: Cluster,
    fabric: Fabric | None,
    count: int,
    candidates: Iterable[str],
    within: Within = None,
    expected: Host | None = None,
) -> list[str]:
    """As `place` would choose among hosts that can each take the job, and are idle."""
    roster = roster_of(cluster, fabric, expected)
    chooser, free = Chooser(roster, count, None, within), roster.named(candidates)
    for hosts in dict.fromkeys([free & ~roster.unsound, free]):
        if found := chooser.choose([Bundle({}, False, False, {Flaws(): hosts})]):
            return [roster.records[host].name for host in found[0]]
    raise Infeasible(chooser.obstacle(free, free.bit_count()))


def _planned(supply: Supply, chooser: Chooser) -> dict[int, Plan]:
    """In launch order, or else empty. Where an offer's plan falls short, it chooses again."""
    *alike, everything = bundles(supply.stocks, chooser.count)
    while True:
        found = chooser.choose([*alike, everything])
        if not (found or everything.unlisted) and (unlisted := supply.unlisted()):
            everything = everything._replace(unlisted=unlisted)
        elif not found:
            return {}
        else:
            plans = dict(_plans(supply, *found))
            sound = {host: plan for host in found[0] if (plan := plans[host])}
            if len(sound) == chooser.count:
                return sound


def _plans(
    supply: Supply, hosts: list[int], shortlist: Shortlist
) -> Iterator[tuple[int, Plan | None]]:
    chosen, done = union(1 << host for host in hosts), set()
    for stock, offers in shortlist.offers.items():
        for offer, host in stock.best(offers, chosen) if stock.hosts & chosen else ():
            done.add(host)
            yield host, stock.plan(offer, host)
    yield from ((h, supply.stock(h).plan(None, h)) for h in hosts if h not in done)
