"""The network between hosts. Distance counts cables, and no path passes through a host."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import ClassVar

from msgspec import Struct

from carto import hostlist
from carto.errors import BadInput, Infeasible, NotFound, TooLarge, quoted
from carto.fabric.cabling import HOST, SWITCH, Adapter, Cabling
from carto.fabric.check import check
from carto.fabric.groups import Groups
from carto.fabric.hierarchy import Hierarchy, hierarchy, slurm_names
from carto.fabric.host_names import HostNames, short_name
from carto.fabric.select import switched
from carto.graph.findings import Finding
from carto.graph.graph import Graph, name_of
from carto.graph.model import Link, Node, Route, both_ways
from carto.graph.names import guid as plain_guid
from carto.graph.names import natural
from carto.graph.paths import cable_router
from carto.integers import integer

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


class Fabric(Graph):
    """Hosts and switches. `carto.load_fabric` makes one."""

    TYPE_WORDS: ClassVar[dict[str, tuple[str, ...]]] = {HOST: (), SWITCH: ()}

    def __init__(self, cabling: Cabling) -> None:
        super().__init__(cabling.nodes, _links(cabling))
        self.cabling = cabling
        # Built now, so that a server's first answer is as quick as the rest.
        self._router = cable_router(self._nodes, self.links, self._extend)
        self._groups = Groups(self._nodes.values(), self.links)

    def find_node(self, name: str | Node) -> Node:
        """The node with this name, description or GUID. A host's domain is optional."""
        name = name_of(name)
        try:
            return super().find_node(name)
        except NotFound:
            if found := self.find_host(name.strip()):
                return found
            raise

    def find_host(self, name: str | None = None, guids: Iterable[str] = ()) -> Node | None:
        """The host that has one of these port or node GUIDs, or else this short or full name."""
        for guid in guids:
            if found := self._guids.get(plain_guid(guid) or ""):
                return self._nodes[found[0].host]
        if name is None:
            return None
        if name in self._groups.of:
            return self._nodes[name]
        fitting = self._spellings.fitting(name)
        return self._nodes[fitting[0]] if len(fitting) == 1 else None

    def find_adapter(self, *guids: str | None) -> Adapter | None:
        """The port with one of these GUIDs. A node GUID finds it if no other port shares it."""
        for guid in guids:
            wanted = plain_guid(guid or "")
            found = self._guids.get(wanted or "", [])
            if len(ports := [port for port in found if port.port_guid == wanted] or found) == 1:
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
        if all(self._nodes[port.peer].transit for port in ports):
            inner = self.distance(
                source.peer if isinstance(source, Adapter) else first,
                target.peer if isinstance(target, Adapter) else last,
            )
            before, after = [first] * (inner.source != first), [last] * (inner.target != last)
            path = [*before, *inner.path, *after] if inner.path else []
            widths.append(inner.bandwidth_gbps)
        else:  # a cable straight from one host to another
            direct = all({port.host, port.peer} == {first, last} for port in ports)
            path = [first, last] if direct else []
        if not path:
            return Route(first, last, None, None, None, [])
        return Route(
            first, last, len(path) - 1, None, min(filter(None, widths), default=None), path
        )

    def hops(self, source: str, hosts: Iterable[str]) -> list[int | None]:
        """The cables from one node to each of many hosts; None for those that it cannot reach."""
        source, names = self.find_node(source).name, self.host_names(hosts)
        groups = list(map(self._groups.of.__getitem__, names))
        distinct = list(set(groups))
        cables = dict(zip(distinct, self._cables_to(source, distinct), strict=True))
        return [0 if name == source else cables[g] for name, g in zip(names, groups, strict=True)]

    def spread(self, hosts: Iterable[str]) -> Spread:
        """All distances between these hosts, in a table with one row for each group of them."""
        groups = [self._groups.of[name] for name in self.host_names(hosts)]
        rows = {group: row for row, group in enumerate(dict.fromkeys(groups))}
        check_spread(len(rows))
        return Spread([rows[group] for group in groups], self._table(list(rows)))

    def placement(self, hosts: Iterable[str]) -> Placement | None:
        """The coordinates of these hosts, if they are all on one torus or ring."""
        return None

    def select(self, count: int, candidates: str | Iterable[str] | None = None) -> list[str]:
        """The most compact `count` hosts among the candidates, which are one or more host lists."""
        count = integer(count, "count", 1)
        if candidates is None:
            return [self._discovered.get(name, name) for name in self._choose(count, None)]
        names = set(listed := hostlist.expand(candidates))
        if names <= self._groups.of.keys():
            return self._choose(count, names)
        spelled = dict(zip(self.host_names(listed), self.scheduler_names(listed), strict=True))
        return [spelled[name] for name in self._choose(count, set(spelled))]

    def check(self, hosts: str | Iterable[str] | None = None) -> list[Finding]:
        """What is amiss with the cabling, and which of `hosts` are not on the fabric."""
        absent = [name for name in hostlist.expand(hosts or "") if not self.find_host(name)]
        message = f"not on the fabric: {hostlist.compress(absent)}"
        missing = [Finding("error", "absent-hosts", None, message, tuple(absent))] * bool(absent)
        return missing + check(self.cabling)

    def hierarchy(self) -> Hierarchy:
        """The fabric as the lines of a topology.conf."""
        return hierarchy(self.cabling)

    def host_names(self, names: Iterable[str]) -> list[str]:
        """The fabric's own name for each of these hosts. An unknown one is an error."""
        known = self._groups.of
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

    def _host_name(self, name: str) -> str:
        node = self.find_host(name) or self.find_node(name)
        if node.type != HOST:
            raise BadInput(f"{quoted(name)} is a {node.type}, not a host")
        return node.name

    def _choose(self, count: int, candidates: set[str] | None) -> list[str]:
        groups = self._groups
        if candidates is None and self.cabling.nameless:
            candidates = set(self.cabling.schedulable())
        if candidates is None:
            free = list(map(len, groups.hosts))
        else:
            free = [len(candidates.intersection(hosts)) for hosts in groups.hosts]
        choice = switched.choose(groups.domains, free, count, self._table)
        if choice is None:
            raise self._shortage(count, sum(free), switched.most_connected(groups.domains, free))
        is_free = (groups.of if candidates is None else candidates).__contains__
        chosen = (islice(filter(is_free, groups.hosts[g]), n) for g, n in choice.taken.items())
        return sorted(chain.from_iterable(chosen), key=natural)

    def _shortage(self, count: int, candidates: int, connected: int) -> Infeasible:
        cause = f"at most {connected:,} of the {candidates:,} candidates are connected"
        if count > candidates:
            cause = f"the candidates number only {candidates:,}"
            if self.cabling.nameless:
                cause += "; an adapter that names no host is one only if it is listed"
        return Infeasible(f"cannot select {count:,} hosts: {cause}")

    def _table(self, groups: Sequence[int]) -> list[list[int | None]]:
        return [self._cables_to(self._groups.hosts[group][0], groups) for group in groups]

    def _cables_to(self, source: str, groups: Iterable[int]) -> list[int | None]:
        """To a host of each group, other than `source` where there is one."""
        members = map(self._groups.hosts.__getitem__, groups)
        targets = [hosts[-1] if hosts[0] == source else hosts[0] for hosts in members]
        return [cost.weight if cost else None for cost in self._router.costs(source, targets)]

    @cached_property
    def _guids(self) -> dict[str, list[Adapter]]:
        index: dict[str, list[Adapter]] = defaultdict(list)
        for adapter in self.cabling.adapters:
            for guid in filter(None, {adapter.port_guid, adapter.node_guid}):
                index[guid].append(adapter)
        return index

    @cached_property
    def _discovered(self) -> dict[str, str]:
        """The hosts that a dump names, and what the export calls each."""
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


def _links(cabling: Cabling) -> list[Link]:
    """Parallel cables make one link. Its bandwidth is their sum, if each one's is known."""
    widths: dict[tuple[str, str], float | None] = {}
    for cable in cabling.cables:
        ends = (cable.one, cable.other) if cable.one < cable.other else (cable.other, cable.one)
        so_far = widths.get(ends, 0.0)
        widths[ends] = so_far + cable.rate.gbps if cable.rate and so_far is not None else None
    return [
        link
        for (one, other), width in widths.items()
        if one != other
        for link in both_ways(one, other, 1, "cable", width)
    ]
