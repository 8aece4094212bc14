"""Questions about one host's graph."""

from typing import Annotated

from msgspec import Meta, Struct, field

from carto.cpuset import parse_list
from carto.errors import BadInput, Infeasible
from carto.graph.model import Matrix, Neighbor, Node, Route
from carto.probes.live.process import affinity
from carto.queries.query import Parameters, query
from carto.queries.site import Site
from carto.text import graph as text

Name = Annotated[str, Meta(description="A node's name or alias", examples=["cpu0"])]
Types = Annotated[
    str | None,
    Meta(description="Comma-separated types; `nic` is every network port", examples=["nic"]),
]
Selection = Annotated[
    str | None, Meta(description="Comma-separated types or names", examples=["gpu,nic"])
]

QUICK_NODES = 2_000  # a list this long takes a few milliseconds
_THREAD_CELLS = 200_000  # a larger matrix would hold a slow thread for over 0.1 s


class OfType(Parameters, frozen=True):
    type: Types = None


class Named(Parameters, frozen=True):
    name: Name


class Pair(Parameters, frozen=True):
    source: Name = field(name="from")
    target: Annotated[Name, Meta(examples=["numa0"])] = field(name="to")


class Around(Parameters, frozen=True):
    source: Name = field(name="from")
    type: Types = None
    limit: Annotated[int, Meta(ge=0, description="Only the nearest this many")] | None = None


class Near(Parameters, frozen=True):
    source: Name | None = field(name="from", default=None)
    type: Types = None
    cpus: Annotated[str | None, Meta(description="Start from any of these CPUs: `0-7`")] = None
    pid: Annotated[int, Meta(ge=1, lt=1 << 31, description="Start from its CPUs")] | None = None

    def cacheable(self) -> bool:
        return self.pid is None


class Axes(Parameters, frozen=True):
    rows: Selection = None
    columns: Selection = None


class NodeList(Struct):
    """Nodes in graph order."""

    nodes: list[Node]


class DistanceList(Struct):
    """Nodes by distance, then in graph order."""

    source: str = field(name="from")
    distances: list[Neighbor]


class Nearest(Struct):
    """The usable nodes that tie for first."""

    nearest: list[Neighbor]


def _large_host(site: Site, _: object) -> bool:
    return len(site.host) > QUICK_NODES


def _many_pairs(site: Site, ask: Near) -> bool:
    starts = len(site.host.nodes("cpu")) if ask.pid else len(parse_list(ask.cpus or "0"))
    return _large_host(site, ask) or starts * len(site.host.nodes(ask.type)) > 2 * QUICK_NODES


def _many_cells(site: Site, ask: Axes) -> bool:
    rows, columns = site.host.axes(ask.rows, ask.columns)
    return len(rows) * len(columns) > _THREAD_CELLS


@query("GET /v1/nodes", slow=_large_host, text=lambda answer: text.nodes(answer.nodes))
def nodes(site: Site, ask: OfType) -> NodeList:
    """List the nodes."""
    return NodeList(site.host.nodes(ask.type))


@query("GET /v1/nodes/{name}", text=text.node)
def find_node(site: Site, ask: Named) -> Node:
    """Find a node by name, alias, PCI address, MAC, GUID or UUID."""
    return site.host.find_node(ask.name)


@query("GET /v1/distance", text=text.route)
def distance(site: Site, ask: Pair) -> Route:
    """Measure the lightest path between two nodes."""
    return site.host.distance(ask.source, ask.target)


@query("GET /v1/distances", slow=_large_host, text=lambda a: text.neighbors(a.distances))
def distances(site: Site, ask: Around) -> DistanceList:
    """List the other nodes, nearest first."""
    start = site.host.find_node(ask.source).name
    return DistanceList(start, site.host.distances(start, ask.type, ask.limit))


@query("GET /v1/nearest", slow=_many_pairs, text=lambda answer: text.neighbors(answer.nearest))
def nearest(site: Site, ask: Near) -> Nearest:
    """List all usable nodes that tie for nearest to a node, a set of CPUs or a process."""
    if [ask.source, ask.cpus, ask.pid].count(None) != 2:
        raise BadInput("give exactly one of from, cpus and pid")
    if ask.pid and not site.live:
        raise Infeasible("pid needs the live machine, but this graph comes from a file")
    cpus = affinity(ask.pid) if ask.pid else ask.cpus
    return Nearest(site.host.nearest(ask.source, ask.type, cpus=cpus))


@query("GET /v1/matrix", slow=True, isolated=_many_cells, text=text.matrix)
def matrix(site: Site, ask: Axes) -> Matrix:
    """Tabulate distances and classes; by default between GPUs and NICs."""
    return site.host.matrix(ask.rows, ask.columns)
