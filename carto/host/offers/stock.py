"""Which of many alike hosts have an offer free, and the plan that it gives on one of them.

A set of hosts is a number with one bit for each, so that a question to thousands takes one step.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from itertools import groupby, product
from operator import itemgetter, or_
from typing import NamedTuple

from carto.host.offers.menu import Bank, Demands, Menu, Offer
from carto.host.offers.parts import CoreSet
from carto.host.plan.model import Plan

Hosts = int


class Flaws(NamedTuple):
    """Of a job's share of one host, the worst first."""

    miscabled: bool = False  # the fabric shows a fault on one of its ports
    lesser: bool = False  # it has partitions, or the processor's built-in graphics
    unlinked: bool = False  # NVLink does not join all of its GPUs
    shared: bool = False  # another job has one of its ports
    worse_linked: bool = False  # other GPUs of the host would have more NVLinks


class Free(NamedTuple):
    gpus: tuple[str, ...]
    ports: tuple[str, ...] | None  # None for any
    cores: CoreSet


class Stock:
    """Tell it what is in use before asking what is free."""

    def __init__(self, menu: Menu, hosts: Hosts) -> None:
        self.menu, self.hosts = menu, hosts
        self.used: Hosts = 0
        self._parts = menu.parts
        self._gpus: dict[str, Hosts] = defaultdict(int)  # where each is in use
        self._ports: dict[str, Hosts] = defaultdict(int)
        self._miscabled: dict[str, Hosts] = defaultdict(int)
        self._failed: dict[Offer, Hosts] = defaultdict(int)
        self._cores: dict[CoreSet, Hosts] = defaultdict(int)
        self._cores_on: dict[int, CoreSet] = {}
        self._plans: dict[object, list[tuple[CoreSet, Plan]]] = {}
        self._at_least = cache(self._count_gpus)
        self._by_free_cores = cache(self._count_cores)
        self._with_cores = cache(self._enough_cores)
        self.graded = cache(self._graded)

    def take_gpus(self, names: Iterable[str], hosts: Hosts, *, with_ports: bool) -> None:
        for gpu in [gpu for name in names for gpu in self._parts.gpus_of(name)]:
            self._gpus[gpu] |= hosts
            self.used |= hosts
            for port in self._parts.own_ports(gpu) if with_ports else ():
                self._ports[port] |= hosts

    def take_ports(self, names: Iterable[str], hosts: Hosts) -> None:
        for port in [port for name in names for port in self._parts.ports_of(name)]:
            self._ports[port] |= hosts
            self.used |= hosts

    def avoid_port(self, port: str, hosts: Hosts) -> None:
        self._miscabled[port] |= hosts

    def take_cpus(self, cpus: str, host: int) -> None:
        if cores := self._parts.cores_of(cpus):
            self._cores_on[host] = cores
            self._cores[cores] |= (bit := 1 << host)
            self.used |= bit

    def local(self, offer: Offer) -> Hosts:
        """Where its ranks can have cores next to their GPUs."""
        return self._meeting(offer.local_cores)

    def snug(self, offer: Offer) -> Hosts:
        """Where it takes what is beside another job's GPUs, and so breaks no free pair."""
        if not offer.is_best:
            return 0
        beside = (gpu for bank, _ in offer.gpus for gpu in self._parts.neighbors(bank[0]))
        own = (bank[0] for bank, _ in offer.gpus)
        return union(map(self._gpus.__getitem__, (*beside, *own)))

    def able(self) -> Hosts:
        """The hosts that can take the job. Only a plan tells for certain how near the cores are."""
        while self.menu.need.cpu_class:
            plans = [self.plan(*pair) for pair in self.best(self.menu.offers, self.hosts)]
            if None not in plans:
                break
        return self._listed() | self.unlisted()

    def _listed(self) -> Hosts:
        return union(hosts for offer in self.menu.offers for _, hosts in self.graded(offer))

    def unlisted(self) -> Hosts:
        """The hosts that can take the job although they have no offer free."""
        if self.menu.complete:
            return 0
        gpus = tuple(unit.name for unit in self._parts.units)
        enough = self._at_least(gpus)[min(self.menu.need.gpus, len(gpus))] & ~self._listed()
        return union(1 << host for host in members(enough) if self.plan(None, host))

    def free(self, offer: Offer | None, host: int) -> Free:
        """What the job may have of the host. Without an offer, all that is not in use."""
        cores = self._parts.all_cores & ~self._cores_on.get(host, 0)
        if offer is None:
            return Free(tuple(self._free((u.name for u in self._parts.units), host)), None, cores)
        gpus = self._parts.in_order(self._gpus_for(offer, host))
        return Free(gpus, offer.ports, cores & offer.area)

    def plan(self, offer: Offer | None, host: int) -> Plan | None:
        """Without an offer, the best of all that is free.

        None if it does not meet the need after all. The offer is then no longer free there.
        """
        chosen, ports, free = self.free(offer, host)
        if offer is None:
            return self.menu.plan(chosen, ports, free)
        idle = self.menu.plan(chosen, ports, self._parts.all_cores & offer.area)
        # A plan takes a millisecond, so one serves every host that has its cores free.
        known = self._plans.setdefault(
            (chosen, offer), [self._with_its_cores(idle)] if idle else []
        )
        if found := next((plan for cores, plan in known if cores & free == cores), None):
            return found
        if not (found := idle and self.menu.plan(chosen, ports, free)):
            self._failed[offer] |= 1 << host if idle else self.hosts
            self.graded.cache_clear()
        elif self.local(offer) >> host & 1:
            known.append(self._with_its_cores(found))
        return found

    def best(self, offers: Sequence[Offer], hosts: Hosts) -> Iterator[tuple[Offer, int]]:
        """Each host that has one of the offers free, with the best."""
        graded = [(flaws, o, own & hosts) for o in offers for flaws, own in self.graded(o)]
        for _, equal in groupby(sorted(graded, key=itemgetter(0)), itemgetter(0)):
            found = [(offer, own) for _, offer, own in equal if own & hosts]
            for local, snug in product((True, False), repeat=2):
                for offer, own in found:
                    own &= hosts & (self.local(offer) if local else -1)
                    if own and (own := own & (self.snug(offer) if snug else -1)):
                        hosts ^= own
                        yield from ((offer, host) for host in members(own))

    def shared(self, ports: Iterable[str], host: int) -> list[str]:
        return [port for port in ports if self._ports[port] >> host & 1]

    def lack(self, host: int) -> str:
        """Why the host has nothing to offer."""
        gpus, _, cores = self.free(None, host)
        if len(gpus) < self.menu.need.gpus:
            return "too few of its GPUs are free"
        if self._parts.all_cores and cores.bit_count() < self.menu.need.cores:
            return "too few of its cores are free"
        return "what is free on it does not meet the need"

    def _graded(self, offer: Offer) -> list[tuple[Flaws, Hosts]]:
        """The hosts that have it free, by what would be wrong with it there."""
        hosts = self._meeting(offer.cores) & ~self._failed[offer]
        for bank, count in offer.gpus:
            hosts &= self._at_least(bank)[count]
        faulty = union(map(self._miscabled.__getitem__, offer.ports))
        sharing = union(map(self._ports.__getitem__, offer.ports))
        unlinked, worse = offer.unlinked > 0, offer.unlinked > self.menu.least_unlinked
        return [
            (Flaws(miscabled, offer.lesser, unlinked, shared, worse), found)
            for miscabled, some in ((False, hosts & ~faulty), (True, hosts & faulty))
            for shared, found in ((False, some & ~sharing), (True, some & sharing))
            if found
        ]

    def _gpus_for(self, offer: Offer, host: int) -> Iterator[str]:
        for bank, count in offer.gpus:
            free = self._free(bank, host)
            if len(free) > count:
                free.sort(key=lambda gpu: set(self._parts.own_ports(gpu)).isdisjoint(offer.ports))
            yield from free[:count]

    def _free(self, gpus: Iterable[str], host: int) -> list[str]:
        return [gpu for gpu in gpus if not self._gpus[gpu] >> host & 1]

    def _with_its_cores(self, plan: Plan) -> tuple[CoreSet, Plan]:
        return self._parts.cores_of(",".join(rank.cpus for rank in plan.ranks if rank.cpus)), plan

    def _meeting(self, demands: Demands) -> Hosts:
        hosts = self.hosts
        for area, count in demands:
            hosts &= self._with_cores(area, count)
        return hosts

    def _count_gpus(self, bank: Bank) -> list[Hosts]:
        """The hosts that have at least 0, 1, 2... of these free."""
        counts = [self.hosts]
        for gpu in bank:
            more = (hosts & ~self._gpus[gpu] for hosts in counts)
            counts = [self.hosts, *map(or_, [*counts[1:], 0], more)]
        return counts

    def _count_cores(self, area: CoreSet) -> dict[int, Hosts]:
        """The hosts by how many cores of the area they have in use, if they have any."""
        counts: dict[int, Hosts] = defaultdict(int)
        for cores, hosts in self._cores.items():
            if cores & area:
                counts[(cores & area).bit_count()] |= hosts
        return counts

    def _enough_cores(self, area: CoreSet, count: int) -> Hosts:
        if (spare := area.bit_count() - count) < 0:
            return 0
        return ~union(hosts for used, hosts in self._by_free_cores(area).items() if used > spare)


def union(sets: Iterable[Hosts]) -> Hosts:
    return reduce(or_, sets, 0)


def members(hosts: Hosts) -> list[int]:
    """
    >>> members(0b1101)
    [0, 2, 3]
    """
    return [found.start() for found in re.finditer("1", f"{hosts:b}"[::-1])]
