"""Switches with fewer uplinks than their peers, or with uplinks to the wrong places."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from carto.fabric.connections import Connections
from carto.fabric.peers import Peers, mostly_used, usual
from carto.fabric.rails import Rails
from carto.graph.findings import Finding, Severity
from carto.graph.names import natural
from carto.words import some

_MAX_NAMED = 8
_FIX = "Check the cable and the ports at both of its ends."


class UplinkCheck:
    """`side_leaves` have few uplinks by design, as they serve management or storage."""

    def __init__(self, connections: Connections, peers: Peers, rails: Rails) -> None:
        self._connections, self._parents, self._rails = connections, peers.parents, rails
        self._totals = {name: parents.total() for name, parents in peers.parents.items()}
        self.side_leaves = {leaf for family in peers.families for leaf in self._aside(family)}
        planes = [[n for n in plane if n not in self.side_leaves] for plane in peers.planes]
        planes = [plane for plane in planes if len(plane) > 1]
        self._on_level = Counter(
            (connections.levels[name], self._totals[name]) for plane in planes for name in plane
        )
        self.findings = [f for plane in planes for f in self._compare(plane, plane)]
        in_planes = {name for plane in planes for name in plane}
        for family in peers.families:
            for alike in self._by_purpose(family):
                if rest := [name for name in alike if name not in in_planes]:
                    self.findings += self._compare(rest, alike)
        self.findings += self._lost_parents(planes)
        self.findings += self._cut_off()

    def _kinds(self, leaf: str) -> set[tuple[str, bool]]:
        stems, hosts = self._connections.stems, self._connections.to_hosts[leaf]
        return {(stems[c.other], c.other in self._rails.rack_of) for c in hosts if c.other in stems}

    def _aside(self, family: list[str]) -> list[str]:
        """Leaves with at most half the uplinks of the others, and none of their kinds of host."""
        hosts = self._connections.to_hosts
        most, _ = usual(self._totals[n] for n in family for _ in range(len(hosts[n]) or 1))
        if not (few := [name for name in family if 2 * self._totals[name] <= most]):
            return []
        main = {kind for name in set(family).difference(few) for kind in self._kinds(name)}
        return [name for name in few if (own := self._kinds(name)) and main and not own & main]

    def _by_purpose(self, family: list[str]) -> list[list[str]]:
        groups: dict[object, list[str]] = defaultdict(list)
        for name in family:
            groups[name in self.side_leaves and frozenset(self._kinds(name))].append(name)
        return list(groups.values())

    def _compare(self, names: list[str], peers: list[str]) -> Iterator[Finding]:
        due, votes = usual(self._totals[name] for name in peers)
        to_parent: dict[str, list[int]] = defaultdict(list)
        for name in peers:
            for parent, cables in self._parents[name].items():
                to_parent[parent].append(cables)
        common = Counter({p: usual(n)[0] for p, n in to_parent.items() if 2 * len(n) >= len(peers)})
        is_design = 3 * sum(self._parents[name] == common for name in peers) >= 2 * len(peers)
        ports = mostly_used([self._ports(name) for name in peers])
        for name in names:
            total, level = self._totals[name], self._connections.levels[name]
            astray = (self._parents[name] - common).total()  # many are a design of their own
            if total < due:
                agreed = 2 * votes > len(peers) or self._is_usual_on(level, due, votes)
                yield self._missing("error" if agreed else "warning", name, due, common, ports)
            elif is_design and total == due and 0 < astray <= max(2, due // 4):
                message = f"{name} has its {due} uplinks on other switches than its peers"
                message += self._unlike(name, common, (self._parents[name] | common))
                hosts = self._connections.hosts_of([name])
                yield Finding("warning", "uneven-uplinks", name, message, hosts)

    def _is_usual_on(self, level: int, due: int, votes: int) -> bool:
        """Other planes can settle a tie."""
        everyone = sum(n for (at, _), n in self._on_level.items() if at == level)
        return self._on_level[level, due] > max(votes, everyone // 2)

    def _missing(
        self, severity: Severity, name: str, due: int, common: Counter[str], ports: list[str]
    ) -> Finding:
        total, used = self._totals[name], self._ports(name)
        message = f"{name} has {total} of the {due} uplinks that its peers have"
        message += self._unlike(name, common, common - self._parents[name])
        if len(empty := [port for port in ports if port not in used]) == due - total:
            message += f"; none on port {some(empty, _MAX_NAMED)}"
        parents = sorted(common - self._parents[name], key=natural)
        affects = *self._connections.hosts_of([name]), *parents
        return Finding(severity, "missing-uplinks", name, message, affects, _FIX)

    def _unlike(self, name: str, common: Counter[str], among: Counter[str]) -> str:
        own = self._parents[name]
        parents = sorted((p for p in among if own[p] != common[p]), key=natural)
        return "".join(f"; {own[p]} of {common[p]} to {p}" for p in parents[:_MAX_NAMED])

    def _ports(self, name: str) -> set[str]:
        return {cable.one_end for cable in self._connections.uplinks[name] if cable.one_end}

    def _cut_off(self) -> Iterator[Finding]:
        """A leaf without uplinks shares no parent with its peers, so its hosts' ports name them."""
        connections, stems = self._connections, self._connections.stems
        serves = {
            name: {
                (stems[c.other], c.other_end) for c in cables if c.other in stems and c.other_end
            }
            for name, cables in connections.to_hosts.items()
            if name in connections.levels
        }
        linked = {kind for name, own in serves.items() if self._totals[name] for kind in own}
        for name, own in serves.items():
            if not connections.to_switches[name] and 2 * len(own & linked) > len(own):
                message = f"{name} has no uplink, unlike the leaves of the same ports elsewhere"
                hosts = connections.hosts_of([name])
                yield Finding("error", "missing-uplinks", name, message, hosts, _FIX)

    def _lost_parents(self, planes: list[list[str]]) -> Iterator[Finding]:
        """A dead spine leaves all of its plane alike, but with one parent less than the others."""
        levels: dict[int, list[tuple[list[str], int]]] = defaultdict(list)
        for plane in planes:
            parents, _ = usual(len(self._parents[name]) for name in plane)
            levels[self._connections.levels[plane[0]]].append((plane, parents))
        for alike in levels.values():
            due, votes = usual(parents for _, parents in alike)
            for plane, parents in alike:
                if parents == due - 1 and 2 * votes >= len(alike):
                    message = (
                        f"{some(plane)} reach {parents} switches above them, where others on their "
                        f"level reach {due}: one may be dead"
                    )
                    hosts = self._connections.hosts_of(plane)
                    yield Finding("warning", "missing-spine", plane[0], message, hosts)
