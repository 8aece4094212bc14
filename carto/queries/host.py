"""Questions about one host's graph."""

from typing import Annotated

from msgspec import Meta, Struct, field

from carto.cpuset import parse_list
from carto.errors import BadInput, Infeasible
from carto.graph.details import PortDetails
from carto.graph.model import Matrix, Neighbor, Node, Route
from carto.queries.query import Parameters, query
from carto.queries.snapshot import Snapshot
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
_QUICK_PORTS = 64
# Past these a query takes over 0.1 s or 10 MiB, so it runs in another process.
_THREAD_CELLS = 50_000
_THREAD_PAIRS = 500_000


class NodesParams(Parameters, frozen=True):
    type: Types = None


class FindParams(Parameters, frozen=True):
    name: Name


class DistanceParams(Parameters, frozen=True):
    source: Name = field(name="from")
    target: Annotated[Name, Meta(examples=["numa0"])] = field(name="to")


class DistancesParams(Parameters, frozen=True):
    source: Name = field(name="from")
    type: Types = None
    limit: Annotated[int, Meta(ge=0, description="Only the nearest this many")] | None = None


class NearestParams(Parameters, frozen=True):
    source: Name | None = field(name="from", default=None)
    type: Types = None
    cpus: Annotated[str | None, Meta(description="Start from any of these CPUs: `0-7`")] = None
    pid: Annotated[int, Meta(ge=1, lt=1 << 31, description="Start from its CPUs")] | None = None

    def cacheable(self) -> bool:
        return self.pid is None


class MatrixParams(Parameters, frozen=True):
    rows: Selection = None
    columns: Selection = None


class NodeList(Struct):
    """Nodes in graph order."""

    nodes: list[Node]


class HostNodes(NodeList, omit_defaults=True):
    """Nodes in graph order."""

    nearest_gpus: Annotated[
        dict[str, list[Neighbor]], Meta(description="For each node, if all of them are ports")
    ] = {}


class DistanceList(Struct):
    """Nodes by distance, then in graph order."""

    source: str = field(name="from")
    distances: list[Neighbor]


class Nearest(Struct):
    """The usable nodes that tie for first."""

    nearest: list[Neighbor]


def _large_host(snapshot: Snapshot, _: object) -> bool:
    return len(snapshot.host) > QUICK_NODES


def _pairs(snapshot: Snapshot, params: NearestParams) -> int:
    starts = len(snapshot.host.nodes("cpu")) if params.pid else len(parse_list(params.cpus or "0"))
    return min(starts, len(snapshot.host)) * len(snapshot.host.nodes(params.type))


def _many_pairs(snapshot: Snapshot, params: NearestParams) -> bool:
    return _large_host(snapshot, params) or _pairs(snapshot, params) > 2 * QUICK_NODES


def _very_many_pairs(snapshot: Snapshot, params: NearestParams) -> bool:
    return params.source is None and _pairs(snapshot, params) > _THREAD_PAIRS


def _many_cells(snapshot: Snapshot, params: MatrixParams) -> bool:
    rows, columns = snapshot.host.axes(params.rows, params.columns)
    return len(rows) * (len(columns) + 4) > _THREAD_CELLS  # a row has a name, CPUs and NUMA nodes


def _are_ports(found: list[Node]) -> bool:
    return bool(found) and all(isinstance(node.details, PortDetails) for node in found)


def _nodes_text(answer: HostNodes) -> str:
    if not _are_ports(answer.nodes):
        return text.nodes(answer.nodes)
    from carto.text.ports import ports

    return ports(answer.nodes, answer.nearest_gpus)


def _long_list(snapshot: Snapshot, params: NodesParams) -> bool:
    return _large_host(snapshot, params) or len(snapshot.host.nodes("nic")) > _QUICK_PORTS


@query("GET /v1/nodes", slow=_long_list, text=_nodes_text)
def nodes(snapshot: Snapshot, params: NodesParams) -> HostNodes:
    """List the nodes."""
    host = snapshot.host
    found = host.nodes(params.type)
    gpus = "gpu" if host.nodes("gpu") else "accelerator"
    if not (_are_ports(found) and 0 < len(found) * len(host.nodes(gpus)) <= _THREAD_CELLS):
        return HostNodes(found)
    return HostNodes(found, {port.name: host.nearest(port, gpus) for port in found})


@query("GET /v1/nodes/{name}", text=text.node)
def find_node(snapshot: Snapshot, params: FindParams) -> Node:
    """Find a node by name, alias, PCI address, MAC, GUID or UUID."""
    return snapshot.host.find_node(params.name)


@query("GET /v1/distance", text=text.route)
def distance(snapshot: Snapshot, params: DistanceParams) -> Route:
    """Measure the lightest path between two nodes."""
    return snapshot.host.distance(params.source, params.target)


@query("GET /v1/distances", slow=_large_host, text=lambda a: text.neighbors(a.distances))
def distances(snapshot: Snapshot, params: DistancesParams) -> DistanceList:
    """List the other nodes, nearest first."""
    start = snapshot.host.find_node(params.source).name
    return DistanceList(start, snapshot.host.distances(start, params.type, params.limit))


@query(
    "GET /v1/nearest",
    slow=_many_pairs,
    isolated=_very_many_pairs,
    text=lambda answer: text.neighbors(answer.nearest),
)
def nearest(snapshot: Snapshot, params: NearestParams) -> Nearest:
    """List all usable nodes that tie for nearest to a node, a set of CPUs or a process."""
    if [params.source, params.cpus, params.pid].count(None) != 2:
        raise BadInput("give exactly one of from, cpus and pid")
    if params.pid and not snapshot.live:
        raise Infeasible("pid needs the live machine, but this graph comes from a file")
    cpus = params.cpus
    if params.pid:
        from carto.probes.live.process import affinity

        cpus = affinity(params.pid)
    return Nearest(snapshot.host.nearest(params.source, params.type, cpus=cpus))


@query("GET /v1/matrix", slow=True, isolated=_many_cells, text=text.matrix)
def matrix(snapshot: Snapshot, params: MatrixParams) -> Matrix:
    """Tabulate distances and classes; by default between GPUs and NICs."""
    return snapshot.host.matrix(params.rows, params.columns)
