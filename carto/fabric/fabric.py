"""The questions that every fabric answers. Distance counts cables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from carto import hostlist
from carto.errors import BadInput, Infeasible, NotFound, TooLarge, quoted
from carto.fabric.adapters import HOST_AND_PORT, Adapters
from carto.fabric.cabling import HOST, MAX_TORUS_DIMENSIONS, SWITCH, Adapter, Cabling, narrowest
from carto.fabric.check import Inspection, Plugged
from carto.fabric.hierarchy import Hierarchy, hierarchy, slurm_names
from carto.fabric.host_names import HostNames, short_name
from carto.fabric.levels import Levels
from carto.fabric.select.selector import Selector
from carto.graph.findings import Finding
from carto.graph.graph import Graph, name_of
from carto.graph.model import Link, Neighbor, Node, Route
from carto.graph.names import natural
from carto.integers import integer
from carto.process.parallel import Parallel, parallelism
from carto.words import Words, some

MAX_SPREAD_GROUPS = 4096


class Spread(Struct, frozen=True):
    """Hosts in groups that attach to the same switches.

    Two different hosts `i` and `j` are `cables[group[i]][group[j]]` apart; None if unreachable.
    """

    group: list[int]
    cables: list[list[int | None]]


class Placement(Struct, frozen=True):
    """Where hosts sit on one torus, which wraps in every dimension."""

    dims: tuple[int, ...]
    coords: list[tuple[int, ...]]


class Fabric(Graph, ABC):
    """The network between hosts. `carto.load_fabric` gives a SwitchedFabric or a TorusFabric."""

    TYPE_WORDS: ClassVar[dict[str, tuple[str, ...]]] = {HOST: (), SWITCH: ()}

    def __init__(self, cabling: Cabling, links: Sequence[Link] = ()) -> None:
        super().__init__(cabling.nodes, links)
        self.cabling = cabling
        self._host_names = set(cabling.host_names())

    def __reduce__(self) -> tuple[type[Self], tuple[Cabling]]:
        """A copy for another process is rebuilt from the cabling, without the caches."""
        return type(self), (self.cabling,)

    @property
    def computed_nodes(self) -> int:
        """How many nodes come from a formula. They take no memory until an answer lists them."""
        return 0

    @property
    def longest_computed_path(self) -> int:
        return 0

    def indexed(self) -> Self:
        """With its paths indexed now, so that a server's first distance is as quick as the rest."""
        return self

    def find_node(self, name: str | Node) -> Node:
        """The node with this name, description or GUID. A host's domain is optional."""
        name = name_of(name)
        try:
            return super().find_node(name)
        except NotFound:
            if found := self.find_host(name.strip()):
                return found
            if ports := self.ports_named(name):
                return self._nodes[ports[0].host]
            raise

    def ports_named(self, name: str | Node) -> list[Adapter]:
        """The ports that `n1 mlx5_0`, `n1/mlx5_0:1` or a GUID means. None, if it means a node."""
        if (name := name_of(name)) in self or not self.cabling.adapters:
            return []
        if (parts := HOST_AND_PORT.fullmatch(name)) and (host := self.find_host(parts[1])):
            if ports := self._ports.named(host.name, parts[2]):
                return ports
            if known := [p.end for p in self._ports.of_host[host.name] if p.end and ":" in p.end]:
                cause = f"{host.name} has no cable at {quoted(parts[2])}"
                raise NotFound(cause, advice=f"it has {some(sorted(known, key=natural), 16)}")
        return self._ports.with_guid(name)

    def distance(self, source: str | Node, target: str | Node) -> Route:
        """The fewest cables. An end that names an adapter uses that adapter's cables only."""
        starts, ends = self.ports_named(source), self.ports_named(target)
        if not (starts or ends):
            return super().distance(source, target)
        first: Sequence[Adapter | str] = starts or [name_of(source)]
        last: Sequence[Adapter | str] = ends or [name_of(target)]
        routes = [self.between(start, end) for start in first for end in last]
        return min(routes, key=lambda r: (not r.path, r.distance, -(r.bandwidth_gbps or 0)))

    def distances(
        self, source: str | Node, type: Words = None, limit: int | None = None
    ) -> list[Neighbor]:
        if not (ports := self.ports_named(source)):
            return super().distances(source, type, limit)
        limit = None if limit is None else integer(limit, "limit", 0)
        ways = [self._through(port, type) for port in ports]
        names = [node.name for node in self.nodes(type) if node.name != ports[0].host]
        best = (min((way[name] for way in ways), key=_farness) for name in names)
        return sorted(best, key=lambda near: _farness(near)[:2])[:limit]

    def cables(self, name: str | Node) -> list[Plugged]:
        """Where each cable of a host or switch goes, and where a misplaced one belongs."""
        node = self.find_node(name)
        if not self.cabling.tori:
            ends = {port.end for port in self.ports_named(name)}
            return [c for c in self.inspection.plugged(node.name) if not ends or c.port in ends]
        nearest = self.distances(node, limit=2 * MAX_TORUS_DIMENSIONS)
        return [Plugged(None, n.name, None, None, None, None) for n in nearest if n.distance == 1]

    def find_host(self, name: str | None = None, guids: Iterable[str] = ()) -> Node | None:
        """The host that has one of these port or node GUIDs, or else this short or full name."""
        for guid in guids:
            if found := self._ports.with_guid(guid):
                return self._nodes[found[0].host]
        if name is None:
            return None
        if name in self._host_names:
            return self._nodes[name]
        fitting = self._spellings.fitting(name)
        return self._nodes[fitting[0]] if len(fitting) == 1 else None

    def find_adapter(self, *guids: str | None) -> Adapter | None:
        """The port with one of these GUIDs. A node GUID finds it if no other port shares it."""
        for guid in guids:
            if len(ports := self._ports.with_guid(guid)) == 1:
                return ports[0]
        return None

    def between(self, source: Adapter | str, target: Adapter | str) -> Route:
        """Like `distance`, but an end that is an Adapter uses that port's cable and no other."""
        first, last = (
            end.host if isinstance(end, Adapter) else self.find_node(end).name
            for end in (source, target)
        )
        if first == last and (source == target or str in (type(source), type(target))):
            return self.distance(first, last)
        ports = [end for end in (source, target) if isinstance(end, Adapter)]
        widths = [port.bandwidth_gbps for port in ports]
        path = []
        if all(self._nodes[port.peer].transit for port in ports):
            inner = self.distance(_peer_or(source, first), _peer_or(target, last))
            path = _with_ends(inner.path, first, last)
            widths.append(inner.bandwidth_gbps)
        elif all({port.host, port.peer} == {first, last} for port in ports):
            path = [first, last]  # a cable straight from one host to the other
        if not path:
            return Route(first, last, None, None, None, [])
        bandwidth = narrowest(widths)
        return Route(first, last, len(path) - 1, None, bandwidth, path)

    @abstractmethod
    def hops(self, source: str, hosts: Iterable[str]) -> list[int | None]:
        """The cables from one node to each of many hosts; None for those that it cannot reach."""

    @abstractmethod
    def spread(self, hosts: Iterable[str]) -> Spread:
        """All distances between these hosts, in a table with one row for each group of them."""

    def placement(self, hosts: Iterable[str]) -> Placement | None:
        """The coordinates of these hosts, if they are all on one torus or ring."""
        return None

    def select(
        self,
        count: int,
        candidates: str | Iterable[str] | None = None,
        *,
        ranks: int = 1,
        parallel: Parallel = None,
        order: str | None = None,
        within: int | None = None,
    ) -> list[str]:
        """The most compact `count` hosts among the candidates, which are one or more host lists.

        With `parallel`, those that send least above the leaves, in launch order. Hosts with a
        faulty cable are taken only if the others are too few.
        """
        count = integer(count, "count", 1)
        job = parallelism(parallel, count, integer(ranks, "ranks", 1), order)
        within = None if within is None else integer(within, "within", 0)
        spelled = self.spellings(candidates)
        free = None if spelled is None else set(spelled)
        return self.as_spelled(Selector(self, count, within, {}).choose(free, job), spelled)

    def spellings(self, candidates: str | Iterable[str] | None) -> dict[str, str] | None:
        """For the fabric's own name of each candidate, the one to answer with."""
        if candidates is None:
            return None
        listed = hostlist.expand(candidates)
        if self._host_names.issuperset(listed):
            return dict(zip(listed, listed, strict=True))
        return dict(zip(self.host_names(listed), self.scheduler_names(listed), strict=True))

    def as_spelled(self, names: Iterable[str], spelled: Mapping[str, str] | None) -> list[str]:
        spelled = self._discovered if spelled is None else spelled
        return [spelled.get(name, name) for name in names]

    @property
    def levels(self) -> Levels | None:
        """None for a fabric without switches."""
        return None

    @abstractmethod
    def span(self, hosts: Iterable[str]) -> int | None:
        """No two of these connected hosts are more cables apart; None if that is unknown."""

    def faulty(self, hosts: Sequence[str]) -> list[str]:
        """Those of these hosts that have a cable that is missing, slow or in the wrong place."""
        faulty = self.inspection.faulty if self.cabling.adapters else ()
        named = zip(hosts, self.host_names(hosts), strict=True) if faulty else ()
        return [given for given, own in named if own in faulty]

    def check(self, hosts: str | Iterable[str] | None = None) -> list[Finding]:
        """What is amiss with the cabling, and which of `hosts` are not on the fabric."""
        findings = [] if self.cabling.tori else list(self.inspection.findings)
        if absent := [name for name in hostlist.expand(hosts or "") if not self.find_host(name)]:
            message = f"not on the fabric: {hostlist.compress(absent)}"
            findings.insert(0, Finding("error", "absent-hosts", None, message, tuple(absent)))
        return findings

    def hierarchy(self) -> Hierarchy:
        """The fabric as the lines of a topology.conf."""
        return hierarchy(self.cabling)

    def host_names(self, names: Iterable[str]) -> list[str]:
        """The fabric's own name for each of these hosts. An unknown one is an error."""
        known = self._host_names
        names = hostlist.expand(names) if isinstance(names, str) else names
        return [name if name in known else self._host_name(name) for name in names]

    def scheduler_names(self, names: Sequence[str]) -> list[str]:
        """What to call these hosts in an answer that goes back to a scheduler.

        Slurm's own files have its spelling. A dump may not, so there the caller's is kept.
        """
        spelled = []
        for given, own in zip(names, self.host_names(names), strict=True):
            if own in self._discovered and short_name(given) == short_name(own):
                spelled.append(given)
            else:
                spelled.append(self._discovered.get(own, own))
        return spelled

    def _through(self, port: Adapter, type: Words) -> dict[str, Neighbor]:
        peer = self._nodes[port.peer]
        found = {peer.name: Neighbor(peer.name, peer.type, 1, None, port.bandwidth_gbps, True)}
        for near in super().distances(peer, type):
            if near.distance is None or not peer.transit:
                found[near.name] = replace(near, distance=None, bandwidth_gbps=None)
            else:
                gbps = narrowest([near.bandwidth_gbps, port.bandwidth_gbps])
                found[near.name] = replace(near, distance=near.distance + 1, bandwidth_gbps=gbps)
        return found

    def _host_name(self, name: str) -> str:
        node = self.find_host(name) or self.find_node(name)
        if node.type != HOST:
            raise BadInput(f"{quoted(name)} is a {node.type}, not a host")
        return node.name

    @abstractmethod
    def most_compact(self, count: int, candidates: set[str] | None) -> list[str]:
        """By distance alone, and in the fabric's own names. None stands for all hosts."""

    def _shortage(self, count: int, candidates: int, connected: int) -> Infeasible:
        cause = f"at most {connected:,} of the {candidates:,} candidates are connected"
        if count > candidates:
            cause = f"the candidates number only {candidates:,}"
            if self.cabling.nameless:
                cause += "; an adapter that names no host is one only if it is listed"
        return Infeasible(f"cannot select {count:,} hosts: {cause}")

    @cached_property
    def inspection(self) -> Inspection:
        return Inspection(self.cabling)

    @cached_property
    def _ports(self) -> Adapters:
        return Adapters(self.cabling.adapters)

    @cached_property
    def _discovered(self) -> dict[str, str]:
        """For each host that comes from a dump, its name in the exported topology.conf."""
        hosts = {adapter.host for adapter in self.cabling.adapters}
        return {own: name for own, name in slurm_names(self.cabling).items() if own in hosts}

    @cached_property
    def _spellings(self) -> HostNames:
        return HostNames({node.name: node.aliases for node in self.nodes(HOST)})


def check_spread(groups: int) -> None:
    if groups > MAX_SPREAD_GROUPS:
        raise TooLarge(
            f"the hosts are in {groups:,} places on the fabric, past the limit of "
            f"{MAX_SPREAD_GROUPS:,}"
        )


def _farness(near: Neighbor) -> tuple[bool, int, float]:
    return near.distance is None, near.distance or 0, -(near.bandwidth_gbps or 0)


def _peer_or(end: Adapter | str, name: str) -> str:
    return end.peer if isinstance(end, Adapter) else name


def _with_ends(path: list[str], first: str, last: str) -> list[str]:
    """The path, extended to start at `first` and end at `last`. An empty one stays empty."""
    if path and path[0] != first:
        path = [first, *path]
    if path and path[-1] != last:
        path = [*path, last]
    return path
