"""The hosts of a job in launch order: the least traffic, and then the least left in pieces."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from carto.cluster.place.roster import Roster
from carto.cluster.place.shortlist import Bundle, Shortlist, ever_wider, shortlists
from carto.errors import Infeasible
from carto.fabric.select.request import Within
from carto.fabric.select.selector import Selector
from carto.fabric.traffic import above_leaves, by_leaf, in_one_domain, no_domain
from carto.host.offers.stock import Hosts, members, union
from carto.process.parallel import Parallelism
from carto.words import counted

_ORDERED_HOSTS = 96  # for a job with groups, in all the pools that are tried
_NARROWED_POOLS = 6


class Chooser:
    def __init__(self, roster: Roster, count: int, job: Parallelism | None, within: Within) -> None:
        self._roster, self.count, self._job = roster, count, job
        self._in_domain = within == "nvlink" and count > 1
        self._cables = within if isinstance(within, int) else None
        # On a torus or an uneven tree, only the fabric's own distances tell what is near enough.
        self._by_levels = roster.levels is not None and roster.levels.is_even

    def _regions(self) -> Iterator[list[Hosts]]:
        """Where the job may lie. Each later answer gives up some of what is known."""
        roster = self._roster
        if self._in_domain:
            yield roster.by_domain
        elif self.count == 1:
            yield [roster.everyone]
        else:
            yield (connected := roster.regions(self._cables if self._by_levels else None))
            if self._cables is None and (elsewhere := roster.everyone & ~roster.on_fabric):
                yield [elsewhere]
                yield [region | elsewhere for region in connected]

    def choose(self, bundles: Sequence[Bundle]) -> tuple[list[int], Shortlist] | None:
        """The hosts in launch order, and the shortlist that they came from."""
        unsound = self._roster.unsound
        for regions in self._regions():
            if found := self._best(shortlists(bundles, regions, self.count, unsound)):
                return found
        if self._cables is None or self._roster.fabric is None:
            return None
        if not (wider := ever_wider(bundles, self.count, unsound)):
            return None
        everyone = max(wider, key=lambda one: one.pool.bit_count())
        return self._first([everyone]) and self._first(wider)

    def _best(self, lists: Sequence[Shortlist]) -> tuple[list[int], Shortlist] | None:
        """None if their hosts are too far apart."""
        found = []
        for shortlist, pool in self._pools(lists) if lists else ():
            with suppress(Infeasible):
                hosts = self._swapped(self._ordered(pool), shortlist)
                found.append((self._traffic(hosts), hosts, shortlist))
        return min(found, key=lambda one: one[0])[1:] if found else None

    def _first(self, lists: Iterable[Shortlist]) -> tuple[list[int], Shortlist] | None:
        """The first of them that has hosts near enough."""
        tried = set()
        for shortlist in lists:
            if shortlist.pool not in tried:
                tried.add(shortlist.pool)
                with suppress(Infeasible):
                    return self._swapped(self._ordered(shortlist.pool), shortlist), shortlist
        return None

    def obstacle(self, able: Hosts, candidates: int) -> str:
        """Why these hosts, each of which could take its share, cannot take the job."""
        count, roster = self.count, self._roster
        if able.bit_count() < count:
            found = f"{able.bit_count():,} of the {candidates:,} candidates can take the job"
            return f"cannot place {counted(count, 'host')}: only {found}"
        most = max(((able & region).bit_count() for region in next(self._regions())), default=0)
        if self._in_domain:
            return no_domain(count, most)
        if roster.fabric is None:
            return "within: no fabric is known, so the cables between hosts cannot be counted"
        near = "connected" if self._cables is None else f"within {counted(self._cables, 'cable')}"
        most_found = f"; the most that are is {most:,}" * (most < count)
        return f"no {count:,} hosts that can take the job are {near}{most_found}"

    def _pools(self, lists: Sequence[Shortlist]) -> list[tuple[Shortlist, Hosts]]:
        """The most promising sets to choose from. Only their traffic tells them apart."""
        count = self.count
        pools = [(one, self._completed(one) if one.sure else one.pool) for one in lists]
        loose = [self._looseness(pool) for _, pool in pools]
        least = min(loose)
        pools = [pair for pair, own in zip(pools, loose, strict=True) if own == least]
        if self._job is None or least[1] == 1:
            pools.sort(key=lambda pair: _shortages(pair[1], _preferred(pair[0]), count))
            narrowed = (self._narrowed(*pair, least) for pair in pools[:_NARROWED_POOLS])
            return [min(narrowed, key=lambda one: one[0])[1]]
        pools.sort(key=lambda pair: -pair[1].bit_count())
        tried = pools[: max(_ORDERED_HOSTS // count, 1)]
        _, narrow = self._narrowed(*tried[0], least)
        return tried if narrow in tried or 2 * count > _ORDERED_HOSTS else [narrow, *tried]

    def _narrowed(
        self, shortlist: Shortlist, pool: Hosts, looseness: tuple[int, int]
    ) -> tuple[list[bool], tuple[Shortlist, Hosts]]:
        """Down to the hosts that it prefers, as far as those are as compact."""
        given_up = []
        can_tell = self._by_levels or self.count == 1 or not self._roster.on_fabric
        for preferred in _preferred(shortlist) if can_tell else ():
            fewer = pool & (preferred | shortlist.sure)
            enough = fewer.bit_count() >= self.count
            if fewer == pool or (enough and self._looseness(fewer) == looseness):
                pool = fewer
            given_up.append(pool != fewer)
        return given_up, (shortlist, pool)

    def _completed(self, shortlist: Shortlist) -> Hosts:
        """The sure hosts, and those of the pool that are nearest to them or to each other."""
        roster, sure = self._roster, shortlist.sure
        missing, paths = self.count - sure.bit_count(), roster.paths
        beside = Counter(zone for host in members(sure) for zone in enumerate(paths[host] or ()))
        free = Counter(zone for h in members(shortlist.pool) for zone in enumerate(paths[h] or ()))

        def nearness(host: int, most_first: bool) -> list[tuple[int, ...]]:
            zones = list(enumerate(paths[host] or ()))[::-1]
            return [(beside[z] + min(free[z], missing) * most_first, free[z], z[1]) for z in zones]

        ways = (
            sorted(members(shortlist.pool), key=lambda h: nearness(h, most_first), reverse=True)
            for most_first in (False, True)
        )
        found = (sure | union(1 << host for host in way[:missing]) for way in ways)
        return min(found, key=self._looseness)

    def _ordered(self, pool: Hosts) -> list[int]:
        roster, count, job = self._roster, self.count, self._job
        if self._in_domain:
            pool = roster.named(in_one_domain(roster.names(pool), roster.domains, count))
        known = members(pool & roster.on_fabric)
        places = set(map(roster.places.__getitem__, known))
        if roster.fabric is not None and (
            len(known) >= count or (self._cables is not None and count > 1)
        ):
            domains = roster.fabric_domains
            chosen = Selector(roster.fabric, count, self._cables, domains).choose(places, job)
            if job is None and roster.levels is not None:
                chosen = by_leaf(chosen, roster.levels, domains)
            return [roster.hosts_at[place] for place in chosen]
        known = [roster.hosts_at[p] for p in by_leaf(places, roster.levels, roster.fabric_domains)]
        others = by_leaf(roster.names(pool & ~roster.on_fabric), None, roster.domains)
        return [*known, *map(roster.numbers.__getitem__, others)][:count]

    def _swapped(self, hosts: list[int], shortlist: Shortlist) -> list[int]:
        """Hosts of one leaf and domain are equally near, so the preferred ones are taken."""
        roster = self._roster
        if shortlist.sure or (roster.on_fabric and roster.levels is None):
            return hosts
        cells = [(roster.paths[host], roster.records[host].nvlink_domain) for host in hosts]
        wanted = Counter(cells)
        taken: dict[object, list[int]] = defaultdict(list)
        for host in _best_first(shortlist.pool, _preferred(shortlist)):
            cell = roster.paths[host], roster.records[host].nvlink_domain
            if cell in wanted and len(taken[cell]) < wanted[cell]:
                taken[cell].append(host)
        in_order = {cell: iter(sorted(own)) for cell, own in taken.items()}
        swapped = [next(in_order[cell]) for cell in cells]
        # A host that lacks a cable may be farther than the others of its leaf.
        spans = (roster.span([roster.places.get(h, "") for h in own]) for own in (hosts, swapped))
        return swapped if swapped == hosts or len(set(spans)) == 1 else hosts

    def _looseness(self, hosts: Hosts) -> tuple[int, int]:
        """A domain may span more cables than the job allows."""
        domains = self._roster.by_domain if self._cables is None else ()
        if any((hosts & domain).bit_count() >= self.count for domain in domains):
            return -1, 1
        return self._roster.looseness(hosts, self.count)

    def _traffic(self, hosts: Sequence[int]) -> float:
        roster = self._roster
        if not (self._job and roster.levels and all(map(roster.places.__contains__, hosts))):
            return 0
        places = [roster.places[host] for host in hosts]
        return above_leaves(self._job.teams, places, roster.levels, roster.fabric_domains)


def _preferred(shortlist: Shortlist) -> list[Hosts]:
    """Those with free cores next to the GPUs, those in use already, and those used snugly."""
    local = used = snug = 0
    for stock, offers in shortlist.offers.items():
        used |= stock.used
        for offer in offers if stock.used else offers[:1]:
            hosts = union(own for _, own in stock.graded(offer))
            local |= hosts & stock.local(offer)
            snug |= hosts & stock.snug(offer)
    return [local, used, snug]


def _shortages(hosts: Hosts, wishes: Sequence[Hosts], count: int) -> list[bool]:
    """For each wish in turn, whether too few hosts would be left."""
    short = []
    for wish in wishes:
        short.append((hosts & wish).bit_count() < count)
        hosts &= -1 if short[-1] else wish
    return short


def _best_first(hosts: Hosts, wishes: Sequence[Hosts]) -> list[int]:
    if not (hosts and wishes):
        return members(hosts)
    return _best_first(hosts & wishes[0], wishes[1:]) + _best_first(hosts & ~wishes[0], wishes[1:])
