"""The whole graph, in each format that it can be written in."""

from importlib import import_module
from typing import Annotated

from msgspec import Meta

from carto.host.host import HostGraph
from carto.queries.host import Types
from carto.queries.query import TEXT, Format, Parameters, query
from carto.queries.snapshot import Snapshot
from carto.text.tree import tree


class Extent(Parameters, frozen=True):
    type: Types = None
    routes: Annotated[bool, Meta(description="Keep the nodes between those of `type`")] = True


def _writer(module: str, media_type: str = TEXT) -> Format[HostGraph]:
    """The `render` of a module under carto.formats.host, imported when first asked for."""
    return Format(
        lambda graph: import_module(f"carto.formats.host.{module}").render(graph), media_type
    )


FORMATS = {
    "text": Format(tree),
    "dot": _writer("dot", "text/vnd.graphviz; charset=utf-8"),
    "graphml": _writer("graphml", "application/graphml+xml"),
    "nccl": _writer("nccl.writer", "application/xml"),
    "gres": _writer("gres_conf"),
    "html": _writer("html", "text/html; charset=utf-8"),
}
_SPELLINGS = {
    "nccl-xml": "nccl",
    "rccl": "nccl",
    "gres.conf": "gres",
    "gres-conf": "gres",
}


@query(
    "GET /v1/graph",
    slow=True,
    **FORMATS,
    **{spelling: FORMATS[name] for spelling, name in _SPELLINGS.items()},
)
def graph(snapshot: Snapshot, params: Extent) -> HostGraph:
    """Export the graph: all of it, or some types with the CPUs and sockets."""
    return snapshot.host.graph(params.type, routes=params.routes)
