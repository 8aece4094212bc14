"""Hosts that are missing, short of cables, cut off or nameless."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Set

from carto.fabric.cabling import Cabling
from carto.fabric.connections import Connections
from carto.fabric.peers import mostly_used, usual
from carto.fabric.rails import Rails
from carto.fabric.zones import islands
from carto.graph.findings import Finding
from carto.hostlist import abridged
from carto.words import counted, some


def few_hosts(
    connections: Connections, families: list[list[str]], rails: Rails, vacant: Counter[str]
) -> Iterator[Finding]:
    """A host that is down leaves an empty port on each of its rack's leaves, which is one cause.

    `vacant` counts the empty ports that other findings explain.
    """
    rack_at = {
        rail.leaf: rack.hosts[0]
        for rack in rails.racks
        for rail in rack.rails.values()
        if rail.is_own
    }
    short: dict[object, list[tuple[str, str]]] = defaultdict(list)
    for family in families:
        ports = {n: {c.one_end for c in connections.to_hosts[n] if c.one_end} for n in family}
        due, votes = usual(len(used) + vacant[name] for name, used in ports.items())
        if 3 * votes < 2 * len(family):
            continue
        common = mostly_used(list(ports.values()))
        for name, used in ports.items():
            if lacking := max(due - len(used) - vacant[name], 0):
                empty = some([port for port in common if port not in used], 8)
                text = f"{len(used)} of the {due} hosts that its peers have"
                text += f"; none on port {empty}" * bool(empty)
                short[rack_at.get(name, name), lacking].append((name, text))
    for (name, text), *others in short.values():
        likewise = f"; likewise {counted(len(others), 'other rail')} of its rack" * bool(others)
        yield Finding("warning", "few-hosts", name, f"{name} has {text}{likewise}")


def few_cables(connections: Connections, explained: Set[str]) -> Iterator[Finding]:
    """Hosts whose names differ only in their numbers should have as many cables."""
    domains = connections.cabling.nvlink_switches()
    kinds: dict[str, list[str]] = defaultdict(list)
    for name, stem in connections.stems.items():
        kinds[stem].append(name)
    for names in kinds.values():
        cables = {n: sum(c.other not in domains for c in connections.to_switches[n]) for n in names}
        due, votes = usual(cables.values())
        short: dict[int, list[str]] = defaultdict(list)
        for name, count in cables.items():
            if count < due and name not in explained and 2 * votes > len(names):
                short[count].append(name)
        for count, hosts in short.items():
            node, verb = (hosts[0], "has") if len(hosts) == 1 else (None, "have")
            message = (
                f"{abridged(hosts)} {verb} {count} of the {due} cables that most like them have"
            )
            yield Finding("warning", "missing-adapters", node, message, tuple(hosts))


def cut_off(connections: Connections, explained: Set[str | None]) -> Iterator[Finding]:
    across = connections.to_switches
    neighbors = {name: [cable.other for cable in across[name]] for name in connections.levels}
    if len(found := islands(neighbors)) < 2:
        return
    parts = [(connections.hosts_of(island), island[0]) for island in found]
    largest = max((set(hosts) for hosts, _ in parts), key=len, default=set[str]())
    for hosts, name in parts:
        if name not in explained and (apart := tuple(h for h in hosts if h not in largest)):
            message = f"no path is known to the largest part of the fabric from {abridged(apart)}"
            yield Finding("warning", "disconnected", name, message, apart)


def nameless(cabling: Cabling) -> Iterator[Finding]:
    if names := tuple(sorted(cabling.nameless)):
        message = f"adapters that name no host count as one host each: {len(names):,} of them"
        yield Finding("note", "nameless-adapters", None, message, names)
