"""Placing a job, and its two halves: which hosts can take it, and which are near each other."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from carto import hostlist
from carto.cluster.cluster import Cluster
from carto.cluster.place.answer import answer
from carto.cluster.place.candidates import Candidates
from carto.cluster.place.choice import Chooser
from carto.cluster.place.model import Fit, JobPlacement
from carto.cluster.place.request import FitRequest, PlaceRequest
from carto.cluster.place.roster import roster_of
from carto.cluster.place.shortlist import Shortlist, bundles, shortlists
from carto.cluster.place.supply import Supply
from carto.errors import Infeasible
from carto.fabric.fabric import Fabric
from carto.fabric.select.request import Within
from carto.host.host import Host
from carto.host.offers.stock import Hosts, union
from carto.host.plan.model import Plan
from carto.process.parallel import parallelism


def fit(
    cluster: Cluster, fabric: Fabric | None, request: FitRequest, expected: Host | None = None
) -> Fit:
    """The hosts on which a job of one host could be placed."""
    candidates = Candidates(cluster, fabric, expected, request)
    able = [name for name in candidates.names if name not in candidates.refused]
    return Fit(hostlist.compress(able), able, candidates.refused, cluster.error)


def place(
    cluster: Cluster, fabric: Fabric | None, request: PlaceRequest, expected: Host | None = None
) -> JobPlacement:
    job = parallelism(request.parallel, request.count, request.ranks, request.order)
    candidates = Candidates(cluster, fabric, expected, request)
    roster = candidates.roster
    chooser = Chooser(roster, request.count, job, request.within)
    for regions in chooser.regions():
        # Each faulty host may be a kind of its own, so those are looked at only if they are needed.
        for hosts in dict.fromkeys([candidates.able & ~roster.unsound, candidates.able]):
            if hosts.bit_count() >= request.count:
                supply = candidates.supply(hosts)
                if plans := _planned(supply, chooser, regions, request.count, roster.unsound):
                    return answer(candidates, supply, plans, job, cluster.error)
    able = roster.named(name for name in candidates.names if name not in candidates.refused)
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
    for regions in chooser.regions():
        if found := shortlists(bundles([], 1), regions, count, roster.unsound, free):
            with suppress(Infeasible):
                return [roster.records[host].name for host in chooser.choose(found)[0]]
    raise Infeasible(chooser.obstacle(free, free.bit_count()))


def _planned(
    supply: Supply, chooser: Chooser, regions: Sequence[Hosts], count: int, unsound: Hosts
) -> dict[int, Plan]:
    """In launch order, or else empty. Where an offer's plan falls short, it chooses again."""
    together, unlisted = bundles(supply.stocks, count), 0
    while True:
        found = shortlists(together, regions, count, unsound, unlisted)
        if not found and not unlisted:
            unlisted = union(stock.unlisted() for stock in supply.stocks)
            found = shortlists(together, regions, count, unsound, unlisted) if unlisted else []
        if not found:
            return {}
        try:
            hosts, shortlist = chooser.choose(found)
        except Infeasible:  # only the fabric's own distances tell that they are too far apart
            return {}
        plans = dict(_plans(supply, hosts, shortlist))
        if len(sound := {host: plan for host in hosts if (plan := plans[host])}) == count:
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
