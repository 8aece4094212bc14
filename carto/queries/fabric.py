"""Questions about the network between hosts."""

from typing import Annotated

from msgspec import Meta, Struct, field

from carto.fabric.hierarchy import Hierarchy
from carto.formats.fabric import topology_conf
from carto.graph.findings import Findings
from carto.graph.model import Node, Route
from carto.hostlist import compress
from carto.queries import host
from carto.queries.host import QUICK_NODES, DistanceList, NodeList
from carto.queries.query import Parameters, query
from carto.queries.site import Site
from carto.text import fabric as text
from carto.text.findings import findings
from carto.text.graph import node as node_text
from carto.text.graph import route
from carto.text.table import lines

Name = Annotated[str, Meta(description="A host or switch: a name or a GUID", examples=["n01"])]
Types = Annotated[str | None, Meta(description="`host` or `switch`", examples=["host"])]
HostList = Annotated[str, Meta(description="A Slurm host list", examples=["n[01-16]"])]


FreeHosts = Annotated[
    HostList | list[str] | None, Meta(description="The free hosts; all by default")
]


class FabricOfType(host.OfType, frozen=True):
    type: Types = None


class FabricNamed(host.Named, frozen=True):
    name: Name


class FabricPair(host.Pair, frozen=True):
    source: Name = field(name="from")
    target: Annotated[Name, Meta(examples=["n05"])] = field(name="to")


class FabricAround(host.Around, frozen=True):
    source: Name = field(name="from")
    type: Types = None


class Wanted(Parameters, frozen=True):
    count: Annotated[int, Meta(ge=1, description="How many hosts", examples=[4])]
    candidates: FreeHosts = None


class Expected(Parameters, frozen=True):
    hosts: Annotated[HostList | None, Meta(description="Hosts that should be there")] = None


class Selected(Struct):
    """The chosen hosts, as a list for Slurm and one by one."""

    hosts: HostList
    names: list[str]


def _large(site: Site, _: object) -> bool:
    return site.loaded_fabric is not None and len(site.fabric) > QUICK_NODES


def _searches(site: Site, *names: str) -> bool:
    """Any but a node's exact name needs an index of the whole fabric."""
    return _large(site, None) and not all(name in site.fabric for name in names)


@query("GET /v1/fabric/nodes", slow=_large, text=lambda answer: text.nodes(answer.nodes))
def fabric_nodes(site: Site, ask: FabricOfType) -> NodeList:
    """List the fabric's hosts and switches."""
    return NodeList(site.fabric.nodes(ask.type))


@query(
    "GET /v1/fabric/nodes/{name}", slow=lambda site, ask: _searches(site, ask.name), text=node_text
)
def fabric_find_node(site: Site, ask: FabricNamed) -> Node:
    """Find a host or switch by name, description or GUID."""
    return site.fabric.find_node(ask.name)


@query(
    "GET /v1/fabric/distance",
    slow=lambda site, ask: _searches(site, ask.source, ask.target),
    text=route,
)
def fabric_distance(site: Site, ask: FabricPair) -> Route:
    """Count the cables between two hosts or switches."""
    return site.fabric.distance(ask.source, ask.target)


@query("GET /v1/fabric/distances", slow=_large, text=lambda a: text.neighbors(a.distances))
def fabric_distances(site: Site, ask: FabricAround) -> DistanceList:
    """List the other hosts and switches, nearest first."""
    start = site.fabric.find_node(ask.source).name
    return DistanceList(start, site.fabric.distances(start, ask.type, ask.limit))


@query("POST /v1/fabric/select", slow=True, text=lambda answer: lines([answer.hosts]))
def fabric_select(site: Site, ask: Wanted) -> Selected:
    """Choose the most compact hosts among the candidates, sparing large free groups."""
    names = site.fabric.select(ask.count, ask.candidates)
    return Selected(compress(names), names)


@query("GET /v1/fabric/export", slow=True, text=topology_conf.write, slurm=topology_conf.write)
def fabric_export(site: Site, ask: Parameters) -> Hierarchy:
    """Describe the fabric as a tree for Slurm; `format=slurm` gives a topology.conf."""
    return site.fabric.hierarchy()


@query("GET /v1/fabric/check", slow=True, text=findings)
def fabric_check(site: Site, ask: Expected) -> Findings:
    """Look for slow cables, missing uplinks and missing hosts."""
    return Findings(site.fabric.check(ask.hosts))
