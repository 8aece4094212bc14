"""Cables that run slower than their peers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from carto.fabric.cabling import Cable, Rate
from carto.fabric.connections import Connections, place
from carto.fabric.peers import usual
from carto.fabric.rails import Rails
from carto.graph.findings import Finding, Severity

_FIX = "Reseat or replace the cable, and check both ports' speed settings."


def slow_cables(connections: Connections, rails: Rails) -> Iterator[Finding]:
    if len({c.rate.gbps for c in connections.cabling.cables if c.rate}) < 2:
        return
    yield from _by_host(_each_slow_cable(connections, rails), connections)
    yield from _slow_rails(rails)
    yield from _slow_spines(connections)


def _each_slow_cable(connections: Connections, rails: Rails) -> Iterator[Finding]:
    down, across, switches = connections.to_hosts, connections.to_switches, connections.levels
    fastest_across = {name: _fastest(across[name]) for name in switches}
    fastest = {name: max(_fastest(down[name]), fastest_across[name]) for name in switches}
    everywhere = _usual_gbps(cable for name in switches for cable in down[name])
    on_rails = _RailRates(rails)
    for name in switches:
        # A switch with a single host has no peers of its own to compare that host with.
        due = _usual_gbps(down[name]) if len(down[name]) > 1 else min(everywhere, fastest[name])
        yield from _to_hosts(name, down[name], due, on_rails)
        yield from _between_switches(connections, name, fastest, fastest_across)


def _by_host(findings: Iterable[Finding], connections: Connections) -> Iterator[Finding]:
    """A host all of whose cables are slow has one cause."""
    of_node: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        of_node[finding.node or ""].append(finding)
    for name, (first, *rest) in of_node.items():
        if name not in connections.levels and 1 < len(rest) == len(connections.cables_of(name)) - 1:
            message = f"{first.message}; so do its other {len(rest)} cables"
            affects = dict.fromkeys(n for finding in (first, *rest) for n in finding.affects)
            yield replace(first, message=message, affects=tuple(affects))
        else:
            yield from (first, *rest)


def _slow_rails(rails: Rails) -> Iterator[Finding]:
    """One port of four or more that is slower on every host. It may be meant for storage."""
    best: dict[frozenset[str], dict[str, float]] = defaultdict(dict)
    for rack in rails.racks:
        rates = best[frozenset(rack.rails)]
        for port in (port for port, rail in rack.rails.items() if rail.is_own):
            seen = _known(rails.ports[host].get(port) for host in rack.hosts)
            rates[port] = max([rates.get(port, 0), *seen])
    for rates in best.values():
        due = max(rates.values(), default=0)
        if len(slow := [p for p, gbps in rates.items() if 0 < gbps < due]) == 1 and len(rates) >= 4:
            gbps = rates[slow[0]]
            message = f"{slow[0]} runs at {gbps:g} Gb/s on every host, and other rails at {due:g}"
            yield Finding("warning", "slow-cable", None, message, (), _FIX)


def _slow_spines(connections: Connections) -> Iterator[Finding]:
    """A switch whose every cable is slower than most uplinks below it. It may just be older."""
    due = {name: _usual_gbps(connections.uplinks[name]) for name in connections.levels}
    for name, level in connections.levels.items():
        below = {
            c.other for c in connections.to_switches[name] if connections.levels[c.other] < level
        }
        best = _fastest(connections.cables_of(name))
        if len(below) > 1 and 0 < best < (least := min(due[lower] for lower in below)):
            message = (
                f"all cables of {name} run at {best:g} Gb/s or less, and its peers' at {least:g}"
            )
            yield Finding("warning", "slow-cable", name, message, (name,), _FIX)


class _RailRates:
    def __init__(self, rails: Rails) -> None:
        self._rails = rails
        rates: dict[str, set[float]] = defaultdict(set)
        for rack in rails.racks:
            for port in rack.rails:
                rates[port].update(_known(rails.ports[host].get(port) for host in rack.hosts))
        self._seen = rates

    def due(self, cable: Cable) -> float:
        """The rate of its host's fastest rail, if that same port reaches it on any host."""
        if not (cable.rate and len(seen := self._seen[cable.other_end or ""]) > 1):
            return 0
        if (rack := self._rails.rack_of.get(cable.other)) is None:
            return 0
        ports = self._rails.ports[cable.other]
        best = max(
            _known(ports.get(port) for port, rail in rack.rails.items() if rail.is_own), default=0
        )
        return best if best in seen else 0


def _to_hosts(leaf: str, cables: list[Cable], due: float, rails: _RailRates) -> Iterator[Finding]:
    slow = []
    for cable in cables:
        as_rail = rails.due(cable)
        if cable.rate and cable.rate.gbps < (wanted := max(due, as_rail)):
            # Half the speed may just be an adapter of the generation before, but not on one rail.
            certain = cable.rate.gbps < max(wanted / 2, as_rail)
            severity: Severity = "error" if certain else "warning"
            slow.append((_slow(severity, cable.other, cable, cable.rate, wanted), wanted))
    if len(slow) == len(cables) > 2:
        message = (
            f"all {len(cables)} cables from {leaf} to hosts run at {_fastest(cables):g} Gb/s or "
            f"less, where the hosts' other rails run at {slow[0][1]:g}"
        )
        hosts = tuple(cable.other for cable in cables)
        yield Finding("error", "slow-cable", leaf, message, hosts, "Check the leaf's port speeds.")
    else:
        yield from (finding for finding, _ in slow)


def _between_switches(
    connections: Connections,
    name: str,
    fastest: Mapping[str, float],
    fastest_across: Mapping[str, float],
) -> Iterator[Finding]:
    """Each cable is reported once, at its lower switch."""
    levels, best = connections.levels, fastest[name]
    for cable in connections.to_switches[name]:
        far = cable.other
        if cable.rate and cable.rate.gbps < best and (levels[name], name) < (levels[far], far):
            due = min(best, fastest[far])
            if cable.rate.lanes > 1:  # all cables between switches may be slower by design
                due = min(due, max(fastest_across[name], fastest_across[far]))
            if cable.rate.gbps < due:
                yield _slow("error", name, cable, cable.rate, due)


def _known(cables: Iterable[Cable | None]) -> list[float]:
    return [cable.rate.gbps for cable in cables if cable and cable.rate]


def _usual_gbps(cables: Iterable[Cable]) -> float:
    return usual(_known(cables) or [0])[0]


def _fastest(cables: Iterable[Cable]) -> float:
    return max(_known(cables), default=0)


def _slow(severity: Severity, node: str, cable: Cable, rate: Rate, due: float) -> Finding:
    speed = f"{rate.gbps:g} Gb/s"
    message = (
        f"{place(cable.one, cable.one_end)} to {place(cable.other, cable.other_end)} runs at "
        f"{f'{rate.label}, ' * (rate.label != speed)}{speed}, where its peers run at {due:g}"
    )
    return Finding(severity, "slow-cable", node, message, (cable.one, cable.other), _FIX)
