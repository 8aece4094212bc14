"""Questions about the network between hosts."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from carto.fabric.check import Plugged
from carto.fabric.select.request import Count, FreeHosts, Groups, HostList, Order, Within
from carto.fabric.select.selector import Selector
from carto.fabric.traffic import Domains, GroupSpread, group_spreads
from carto.formats.ranks.host_order import ORDER_FORMATS
from carto.graph.findings import Findings
from carto.graph.model import Node, Route
from carto.hostlist import compress, longer_than
from carto.process.parallel import parallelism
from carto.queries import host
from carto.queries.host import QUICK_NODES, DistanceList, NodeList
from carto.queries.query import Format, Parameters, query
from carto.queries.snapshot import Snapshot
from carto.text import fabric as text
from carto.text.findings import findings
from carto.text.graph import node as node_text
from carto.text.graph import route
from carto.text.table import lines

Name = Annotated[
    str, Meta(description="A host, a switch or `HOST ADAPTER`: a name or a GUID", examples=["n01"])
]
Types = Annotated[str | None, Meta(description="`host` or `switch`", examples=["host"])]

THREAD_HOSTS = 10_000  # an answer about more than are loaded goes to another process past this
THREAD_ORDERED_HOSTS = 2048
THREAD_RANKS = 1 << 16


class FabricOfType(host.NodesParams, frozen=True):
    type: Types = None


class FabricNamed(host.FindParams, frozen=True):
    name: Name


class FabricPair(host.DistanceParams, frozen=True):
    source: Name = field(name="from")
    target: Annotated[Name, Meta(examples=["n05"])] = field(name="to")


class FabricAround(host.DistancesParams, frozen=True):
    source: Name = field(name="from")
    type: Types = None


class SelectParameters(Parameters, frozen=True):
    count: Count
    candidates: FreeHosts = None
    ranks: Annotated[int, Meta(ge=1, description="Ranks on each host")] = 1
    within: Within = None
    parallel: Groups = None
    order: Order = None


class ExpectedHosts(Parameters, frozen=True):
    hosts: Annotated[HostList | None, Meta(description="Hosts that should be there")] = None


class SelectedHosts(Struct):
    """The chosen hosts, as a list for Slurm and one by one. With groups, in launch order."""

    hosts: HostList
    names: list[str]
    max_cables: Annotated[
        int | None, Meta(description="No two are farther apart; null if unknown")
    ] = None
    faulty: Annotated[
        tuple[str, ...], Meta(description="Taken despite a fault, as too few are sound")
    ] = ()
    ranks: Annotated[int, Meta(description="On each host, as asked")] = 1
    groups: Annotated[list[GroupSpread], Meta(description="Those of `parallel`")] = []


class CableList(Struct):
    """The cables of one host or switch, in the order of its ports."""

    node: str
    cables: list[Plugged]


def _large(snapshot: Snapshot, _: object) -> bool:
    return len(snapshot.known_fabric or ()) > QUICK_NODES


def _needs_index(snapshot: Snapshot, *names: str) -> bool:
    """Finding a node by anything but its exact name builds an index of the whole fabric."""
    return _large(snapshot, None) and not all(name in snapshot.fabric for name in names)


def many_hosts(hosts: str | list[str] | None, loaded: int) -> bool:
    """A few bytes, such as `n[1-1000000]`, can name far more hosts than the server knows."""
    return hosts is not None and longer_than(hosts, loaded + THREAD_HOSTS)


def long_layout(parallel: object, count: int, ranks: int) -> bool:
    return bool(parallel) and (count > THREAD_ORDERED_HOSTS or count * ranks > THREAD_RANKS)


def order_formats(order: Callable[[Any], tuple[list[str], int]]) -> dict[str, Format[Any]]:
    """What launchers read. `order` gives an answer's hosts, and the ranks on each."""

    def written_by(write: Callable[[Sequence[str], int], str]) -> Format[Any]:
        return Format(lambda answer: write(*order(answer)))

    return {name: written_by(write) for name, write in ORDER_FORMATS.items()}


def _stored(snapshot: Snapshot) -> int:
    return max(len(snapshot.fabric) - snapshot.fabric.computed_nodes, 0)


def _many_computed(snapshot: Snapshot, _: object) -> bool:
    return snapshot.fabric.computed_nodes > THREAD_HOSTS


def _many_distances(snapshot: Snapshot, params: FabricAround) -> bool:
    few = params.limit is not None and params.limit <= QUICK_NODES
    return _many_computed(snapshot, params) and not few


def _long_selection(snapshot: Snapshot, params: SelectParameters) -> bool:
    """On a torus, choosing among candidates looks at every place."""
    few = params.candidates is None and params.count <= QUICK_NODES
    large = _many_computed(snapshot, params) and not few
    long = long_layout(params.parallel, params.count, params.ranks)
    return large or long or many_hosts(params.candidates, _stored(snapshot))


@query(
    "GET /v1/fabric/nodes",
    slow=_large,
    isolated=_many_computed,
    text=lambda answer: text.nodes(answer.nodes),
)
def fabric_nodes(snapshot: Snapshot, params: FabricOfType) -> NodeList:
    """List the fabric's hosts and switches."""
    return NodeList(snapshot.fabric.nodes(params.type))


@query(
    "GET /v1/fabric/nodes/{name}",
    slow=lambda snapshot, params: _needs_index(snapshot, params.name),
    text=node_text,
)
def fabric_find_node(snapshot: Snapshot, params: FabricNamed) -> Node:
    """Find a host or switch by name, description or GUID."""
    return snapshot.fabric.find_node(params.name)


@query(
    "GET /v1/fabric/distance",
    slow=lambda snapshot, params: _needs_index(snapshot, params.source, params.target),
    isolated=lambda snapshot, params: snapshot.fabric.longest_computed_path > QUICK_NODES,
    text=route,
)
def fabric_distance(snapshot: Snapshot, params: FabricPair) -> Route:
    """Count the cables between two hosts or switches."""
    return snapshot.fabric.distance(params.source, params.target)


@query(
    "GET /v1/fabric/distances",
    slow=_large,
    isolated=_many_distances,
    text=lambda a: text.neighbors(a.distances),
)
def fabric_distances(snapshot: Snapshot, params: FabricAround) -> DistanceList:
    """List the other hosts and switches, nearest first."""
    start = snapshot.fabric.find_node(params.source).name
    return DistanceList(start, snapshot.fabric.distances(params.source, params.type, params.limit))


@query(
    "POST /v1/fabric/select",
    slow=True,
    isolated=_long_selection,
    text=lambda answer: lines([answer.hosts]),
    **order_formats(lambda answer: (answer.names, answer.ranks)),
)
def fabric_select(snapshot: Snapshot, params: SelectParameters) -> SelectedHosts:
    """Choose the most compact hosts among the candidates, sparing large free groups."""
    fabric = snapshot.fabric
    job = parallelism(params.parallel, params.count, params.ranks, params.order)
    spelled = fabric.spellings(params.candidates)
    free = None if spelled is None else set(spelled)
    unsound, domains = _from_records(snapshot)
    own = Selector(fabric, params.count, params.within, domains).choose(free, job, unsound)
    names = fabric.as_spelled(own, spelled)
    faulty = {*fabric.faulty(own), *unsound}
    return SelectedHosts(
        compress(names),
        names,
        fabric.span(own),
        tuple(name for name, host in zip(names, own, strict=True) if host in faulty),
        params.ranks,
        group_spreads(job, own, fabric.levels, domains, fabric.span) if job else [],
    )


def _from_records(snapshot: Snapshot) -> tuple[set[str], Domains]:
    """By their names on the fabric: the hosts that are not healthy, and the NVLink domains."""
    if snapshot.loaded_cluster is None:
        return set(), {}
    from carto.cluster.place.roster import roster_of
    from carto.cluster.settled import settled

    roster = roster_of(settled(snapshot.cluster), snapshot.fabric, snapshot.golden)
    return roster.unsound_places, roster.fabric_domains


@query("GET /v1/fabric/cables/{name}", slow=True, text=lambda answer: text.cables(answer.cables))
def fabric_cables(snapshot: Snapshot, params: FabricNamed) -> CableList:
    """List where each cable of a host or switch goes."""
    node = snapshot.fabric.find_node(params.name)
    return CableList(node.name, snapshot.fabric.cables(params.name))


@query(
    "GET /v1/fabric/check",
    slow=True,
    isolated=lambda snapshot, params: many_hosts(params.hosts, _stored(snapshot)),
    text=findings,
)
def fabric_check(snapshot: Snapshot, params: ExpectedHosts) -> Findings:
    """Look for slow and misplaced cables, and for missing rails, uplinks and hosts."""
    return Findings(snapshot.fabric.check(params.hosts))
