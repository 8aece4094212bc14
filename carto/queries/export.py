"""The whole graph, in each format that it can be written in."""

from typing import Annotated

from msgspec import Meta

from carto.host.host import HostGraph
from carto.queries.host import Types
from carto.queries.query import Parameters, query
from carto.queries.site import Site
from carto.text.tree import tree


class Extent(Parameters, frozen=True):
    type: Types = None
    routes: Annotated[bool, Meta(description="Keep the nodes between those of `type`")] = True


@query("GET /v1/graph", slow=True, text=tree)
def graph(site: Site, ask: Extent) -> HostGraph:
    """Export the graph: all of it, or some types with the CPUs and sockets."""
    return site.host.graph(ask.type, routes=ask.routes)
