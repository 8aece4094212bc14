"""The steps of `select` and of `place` on a fabric: sound hosts, compact ones, and their order."""

from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from math import inf
from typing import TYPE_CHECKING

from carto.errors import Infeasible
from carto.fabric.select.request import Within
from carto.fabric.traffic import Domains, in_one_domain, least_traffic
from carto.graph.names import natural
from carto.process.parallel import MAX_HOSTS, Parallelism
from carto.words import counted

if TYPE_CHECKING:
    from carto.fabric.fabric import Fabric


class Selector:
    """It speaks in the fabric's own names. The hosts' records tell the NVLink `domains`."""

    def __init__(self, fabric: "Fabric", count: int, within: Within, domains: Domains) -> None:
        self._fabric, self._count, self._domains = fabric, count, domains
        self._in_domain = within == "nvlink"
        self._cables = within if isinstance(within, int) else None
        # Slurm's files show a plan, and not the cables.
        self._inspection = fabric.inspection if fabric.cabling.adapters else None

    def choose(
        self, free: set[str] | None, job: Parallelism | None, unsound: Set[str] = frozenset()
    ) -> list[str]:
        """None stands for all hosts. The `unsound` have faults that only their records show."""
        hosts, allowed = self._sound(free, unsound)
        levels, domains = self._fabric.levels if job or self._domains else None, self._domains
        if levels is None:
            return hosts
        others = self._all() if allowed is None else allowed
        if self._in_domain:
            others = {name for name in others if domains.get(name) == domains[hosts[0]]}

        def best_for(groups: Parallelism) -> list[str]:
            found = least_traffic(groups, levels, domains, others, plain, self._cables)
            return next(order for order in found if self._is_near_enough(order))

        plain = [hosts]
        if len(own := set(map(domains.get, hosts))) == 1 and None not in own:
            with suppress(Infeasible):  # a smaller domain may do as well
                snug = self._compact(in_one_domain(others, domains, self._count))
                plain = [min(snug, hosts, key=self._span)]
        elif domains and self._count <= MAX_HOSTS:  # a fabric's file does not show NVLink
            everyone = Parallelism(f"all={self._count}:all-to-all", self._count, 1)
            plain.append(sorted(best_for(everyone), key=natural))
        return best_for(job) if job else plain[-1]

    def _sound(self, free: set[str] | None, unsound: Set[str]) -> tuple[list[str], set[str] | None]:
        """The most compact hosts, and those that they were chosen from."""
        starved = self._inspection.starved if self._inspection else set()
        for allowed in self._pools(free, unsound):
            with suppress(Infeasible):
                found = [(self._compact(allowed), allowed - starved)]
                if not starved.isdisjoint(found[0][0]):
                    found = [(found[0][0], allowed)]
                    # A leaf that lacks an uplink is slower, but not as slow as one more level.
                    with suppress(Infeasible):
                        found.insert(0, (self._compact(allowed - starved), allowed - starved))
                return min(found, key=lambda one: self._span(one[0]) if found[1:] else 0)
        return self._compact(free), free

    def _pools(self, free: set[str] | None, unsound: Set[str]) -> Iterator[set[str]]:
        """Sound compute nodes, and then all of those. Whoever names a host means it to run jobs."""
        if inspection := self._inspection:
            compute = self._all() - inspection.service_hosts if free is None else free
            yield compute - inspection.faulty - unsound
            yield compute
        elif unsound:
            yield (self._all() if free is None else free) - unsound

    def _compact(self, free: set[str] | None) -> list[str]:
        if self._in_domain:
            names = self._domains if free is None else free
            free = in_one_domain(names, self._domains, self._count)
        if self._is_near_enough(hosts := self._fabric.most_compact(self._count, free)):
            return hosts
        cables = self._fabric.span(hosts)
        nearest = f"up to {counted(cables, 'cable')}" if cables else "an unknown distance"
        cause = f"no {self._count:,} free hosts are within {counted(self._cables or 0, 'cable')}"
        raise Infeasible(f"{cause}; the most compact are {nearest} apart")

    def _is_near_enough(self, hosts: Sequence[str]) -> bool:
        return self._cables is None or self._span(hosts) <= self._cables

    def _span(self, hosts: Sequence[str]) -> float:
        span = self._fabric.span(hosts)
        return inf if span is None else span

    def _all(self) -> set[str]:
        return set(self._fabric.cabling.schedulable() or (n.name for n in self._fabric.nodes()))
