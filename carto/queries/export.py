"""The whole graph, in each format that it can be written in."""

from typing import Annotated

from msgspec import Meta

from carto.formats.host.registry import WRITERS
from carto.host.host import HostGraph
from carto.queries.host import Types
from carto.queries.query import Format, Parameters, query
from carto.queries.snapshot import Snapshot


class GraphParams(Parameters, frozen=True):
    type: Types = None
    routes: Annotated[bool, Meta(description="Keep the nodes between those of `type`")] = True


def _tree(graph: HostGraph) -> str:
    from carto.text.tree import tree  # it needs all the checks, which other formats do not

    return tree(graph)


FORMATS: dict[str, Format[HostGraph]] = {
    "text": Format(_tree),
    **{name: Format(writer.render, writer.media_type) for name, writer in WRITERS.items()},
}
_ALIASES = {alias: FORMATS[name] for name, writer in WRITERS.items() for alias in writer.aliases}


@query("GET /v1/graph", slow=True, **FORMATS, **_ALIASES)
def graph(snapshot: Snapshot, params: GraphParams) -> HostGraph:
    """Export the graph: all of it, or some types with the CPUs and sockets."""
    return snapshot.host.graph(params.type, routes=params.routes)
