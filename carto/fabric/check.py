"""Faults in the cabling. No dump says what was planned, so peers are compared instead."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from carto.fabric.cabling import HOST, Cable, Cabling, Rate
from carto.fabric.zones import islands
from carto.graph.findings import Finding, Severity, worst_first
from carto.graph.model import fabric_details
from carto.graph.names import natural
from carto.hostlist import compress

T = TypeVar("T", int, float)

_MAX_NAMED = 8  # how many nodes a message names


def check(cabling: Cabling) -> list[Finding]:
    if cabling.tori:
        return []
    checker = _Checker(cabling)
    return worst_first(
        [
            *cabling.findings,
            *checker.slow_cables(),
            *(finding for family in checker.families() for finding in checker.uplinks(family)),
            *(finding for family in checker.families() for finding in checker.few_hosts(family)),
            *checker.missing_adapters(),
            *checker.split(),
            *checker.nameless(),
        ]
    )


class _Checker:
    def __init__(self, cabling: Cabling) -> None:
        self._cabling = cabling
        self._levels = {n.name: fabric_details(n).level for n in cabling.nodes if n.type != HOST}
        # For each node, its cables as seen from its own end: those to hosts, and to switches.
        self._down: dict[str, list[Cable]] = {node.name: [] for node in cabling.nodes}
        self._across: dict[str, list[Cable]] = {node.name: [] for node in cabling.nodes}
        for c in cabling.cables:
            for cable in c, Cable(c.other, c.one, c.rate, c.other_end, c.one_end):
                if cable.one != cable.other:
                    side = self._across if cable.other in self._levels else self._down
                    side[cable.one].append(cable)
        self._parents = {name: self._count_parents(name) for name in self._levels}

    def slow_cables(self) -> Iterator[Finding]:
        fastest = {name: _fastest(self._down[name] + self._across[name]) for name in self._levels}
        fastest_across = {name: _fastest(self._across[name]) for name in self._levels}
        everywhere = _usual_gbps(cable for name in self._levels for cable in self._down[name])
        for name in self._levels:
            down = self._down[name]
            # A switch with a single host has no peers of its own to compare that host with.
            usual = _usual_gbps(down) if len(down) > 1 else min(everywhere, fastest[name])
            yield from _slow_host_cables(down, usual)
            yield from self._slow_switch_cables(name, fastest, fastest_across)

    def _slow_switch_cables(
        self, name: str, fastest: Mapping[str, float], fastest_across: Mapping[str, float]
    ) -> Iterator[Finding]:
        """Each cable is reported once, at its lower switch."""
        for cable in self._across[name]:
            far = cable.other
            if cable.rate and (self._levels[name] or 0, name) < (self._levels[far] or 0, far):
                usual = min(fastest[name], fastest[far])
                if cable.rate.lanes > 1:  # all cables between switches may be slower by design
                    usual = min(usual, max(fastest_across[name], fastest_across[far]))
                if cable.rate.gbps < usual:
                    yield _slow("error", name, cable, cable.rate, usual)

    def families(self) -> list[list[str]]:
        """Switches that share a parent, and should therefore be cabled alike."""
        siblings: dict[str, list[str]] = {name: [] for name in self._levels}
        first_child: dict[tuple[str, int | None], str] = {}
        for name, parents in self._parents.items():
            for sibling in {first_child.setdefault((p, self._levels[name]), name) for p in parents}:
                siblings[name].append(sibling)
                siblings[sibling].append(name)
        return [sorted(family, key=natural) for family in islands(siblings) if len(family) > 1]

    def uplinks(self, family: list[str]) -> Iterator[Finding]:
        totals = {name: self._parents[name].total() for name in family}
        usual, votes = _usual(totals.values())
        to_parent: dict[str, list[int]] = defaultdict(list)
        for name in family:
            for parent, cables in self._parents[name].items():
                to_parent[parent].append(cables)
        common = {p: _usual(n)[0] for p, n in to_parent.items() if 2 * len(n) >= len(family)}
        for name, total in totals.items():
            if total < usual:
                own = self._parents[name]
                short = sorted((p for p in common if own[p] < common[p]), key=natural)
                where = "".join(f"; {own[p]} of {common[p]} to {p}" for p in short[:_MAX_NAMED])
                yield Finding(
                    "error" if 2 * votes > len(family) else "warning",
                    "missing-uplinks",
                    name,
                    f"{name} has {total} of the {usual} uplinks that its peers have{where}",
                    self._hosts_of([name]),
                )

    def few_hosts(self, family: list[str]) -> Iterator[Finding]:
        """A host that is down leaves an empty port in a dump. Slurm's files name no ports."""
        ports = {n: {c.one_end for c in self._down[n] if c.one_end} for n in family}
        usual, votes = _usual(map(len, ports.values()))
        if 3 * votes < 2 * len(family):
            return
        common = _mostly_used(list(ports.values()))
        for name, used in ports.items():
            if len(used) < usual:
                empty = ", ".join(port for port in common if port not in used)
                message = f"{name} has {len(used)} of the {usual} hosts that its peers have"
                if empty:
                    message += f"; none on port {empty}"
                yield Finding("warning", "few-hosts", name, message)

    def missing_adapters(self) -> Iterator[Finding]:
        """Hosts whose names differ only in their numbers should have as many cables."""
        kinds: dict[str, list[str]] = defaultdict(list)
        for name in self._cabling.host_names():
            if name not in self._cabling.nameless:
                kinds[re.sub(r"[0-9]+", "", name)].append(name)
        for names in kinds.values():
            usual, votes = _usual(len(self._across[name]) for name in names)
            if 2 * votes <= len(names):
                continue
            for name in names:
                if (cables := len(self._across[name])) < usual:
                    message = f"{name} has {cables} of the {usual} cables that its peers have"
                    yield Finding("warning", "missing-adapters", name, message)

    def split(self) -> Iterator[Finding]:
        neighbors = {name: [c.other for c in self._across[name]] for name in self._levels}
        parts = [(self._hosts_of(island), island[0]) for island in islands(neighbors)]
        largest = max((set(hosts) for hosts, _ in parts), key=len, default=set[str]())
        for hosts, name in parts:
            if apart := tuple(host for host in hosts if host not in largest):
                message = f"no path is known to the largest part of the fabric from {_some(apart)}"
                yield Finding("warning", "disconnected", name, message, apart)

    def nameless(self) -> Iterator[Finding]:
        if names := tuple(sorted(self._cabling.nameless)):
            message = f"adapters that name no host count as one host each: {len(names):,} of them"
            yield Finding("note", "nameless-adapters", None, message, names)

    def _count_parents(self, name: str) -> Counter[str]:
        level = self._levels[name] or 0
        return Counter(c.other for c in self._across[name] if (self._levels[c.other] or 0) > level)

    def _hosts_of(self, switches: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted({c.other for name in switches for c in self._down[name]}, key=natural))


def _usual(values: Iterable[T]) -> tuple[T, int]:
    """The most common value, the larger on a tie, and how often it occurs."""
    return max(Counter(values).items(), key=lambda item: item[::-1], default=(0, 0))


def _mostly_used(ports: list[set[str]]) -> list[str]:
    """The port numbers that more than half of these switches use."""
    uses = Counter(port for used in ports for port in used)
    return sorted((port for port, n in uses.items() if 2 * n > len(ports)), key=natural)


def _usual_gbps(cables: Iterable[Cable]) -> float:
    return _usual(cable.rate.gbps for cable in cables if cable.rate)[0]


def _fastest(cables: Iterable[Cable]) -> float:
    return max((cable.rate.gbps for cable in cables if cable.rate), default=0)


def _slow_host_cables(cables: Iterable[Cable], usual: float) -> Iterator[Finding]:
    for cable in cables:
        if cable.rate and cable.rate.gbps < usual:
            # Half the speed may just be an adapter of the generation before.
            severity: Severity = "error" if cable.rate.gbps < usual / 2 else "warning"
            yield _slow(severity, cable.other, cable, cable.rate, usual)


def _slow(severity: Severity, node: str, cable: Cable, rate: Rate, usual: float) -> Finding:
    message = (
        f"{cable.one}[{cable.one_end}] to {cable.other}[{cable.other_end}] runs at {rate.label}, "
        f"{rate.gbps:g} Gb/s, where its peers run at {usual:g}"
    )
    return Finding(severity, "slow-cable", node, message, (cable.one, cable.other))


def _some(hosts: tuple[str, ...]) -> str:
    if len(text := compress(hosts)) <= 100:
        return text
    return f"{compress(hosts[:3])} and {len(hosts) - 3:,} more"
