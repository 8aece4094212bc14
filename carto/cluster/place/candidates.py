"""The hosts that a request names: which can take its job, and why the others cannot."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

import msgspec

from carto import hostlist
from carto.budget import Budget
from carto.cluster.cluster import Cluster
from carto.cluster.fit import refusals
from carto.cluster.place.request import FitRequest
from carto.cluster.place.roster import roster_of
from carto.cluster.place.supply import Supply
from carto.errors import BadInput, quoted
from carto.fabric.fabric import Fabric
from carto.host.host import Host
from carto.host.offers.stock import Hosts, members
from carto.host.plan.model import InUse
from carto.host.plan.need import Need

_SHOWN_REASONS = 4
_MAX_LISTED = 1 << 17


class CandidateHosts:
    """Those that are `able` could take the job if they were idle."""

    def __init__(
        self, cluster: Cluster, fabric: Fabric | None, expected: Host | None, request: FitRequest
    ) -> None:
        self.roster = roster = roster_of(cluster, fabric, expected)
        self.need = msgspec.convert(request, Need, from_attributes=True)
        self.names = cluster.names
        if request.candidates is not None:
            listed = hostlist.expand(request.candidates)
            self.names = list(dict.fromkeys(map(cluster.spelt, listed)))
        self._refused = refusals(cluster, self.need, self.names, fabric, expected)
        named = roster.everyone if request.candidates is None else roster.named(self.names)
        self.able = named & ~roster.named(self._refused)
        self.strangers: list[str] = []  # said to be busy, but without a record
        self._busy: dict[int, InUse] = {}
        for given, used in _by_host(request.busy or {}):
            if (host := roster.numbers.get(name := cluster.spelt(given))) is None:
                self.strangers += [given] * (name not in cluster.entries)
            elif self._busy.setdefault(host, used) is not used:
                raise BadInput(f"busy: {quoted(name)} is there twice, once as {quoted(given)}")

    def supply(self, hosts: Hosts) -> Supply:
        return Supply(self.roster, self.need, hosts, self._busy)

    @cached_property
    def refused(self) -> dict[str, str]:
        """With what is in use counted, in the order of the candidates."""
        refused, records = dict(self._refused), self.roster.records
        if busy := self.able & self.roster.named(records[host].name for host in self._busy):
            supply = self.supply(busy)
            for stock in supply.stocks:
                for host in members(stock.hosts & ~stock.able()):
                    refused[records[host].name] = stock.lack(host)
            refused |= {records[host].name: reason for host, reason in supply.doubtful.items()}
        return {name: refused[name] for name in self.names if name in refused}

    def fitting(self) -> list[str]:
        """Those that can take the job beside what is in use."""
        return [name for name in self.names if name not in self.refused]

    def reasons(self) -> str:
        """The most common, for a message."""
        alike: dict[str, list[str]] = defaultdict(list)
        for name, reason in self.refused.items():
            alike[reason].append(name)
        common = sorted(alike, key=lambda reason: -len(alike[reason]))
        shown = [f"; not {hostlist.abridged(alike[r])}: {r}" for r in common[:_SHOWN_REASONS]]
        return "".join(shown) + "; fit gives all reasons" * (len(common) > _SHOWN_REASONS)


def _by_host(busy: Mapping[str, InUse]) -> Iterator[tuple[str, InUse]]:
    """A key may be a host list."""
    names = Budget(_MAX_LISTED, "busy: its host lists add up to more than {} names")
    for key, used in busy.items():
        if "[" in key or "," in key:
            names.spend(len(listed := hostlist.expand(key, _MAX_LISTED)))
            yield from ((name, used) for name in listed)
        else:
            yield key, used
