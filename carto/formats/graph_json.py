"""carto's own JSON, which is what /v1/graph returns."""

import msgspec

from carto.errors import BadInput, quoted
from carto.host.host import FORMAT, Host, HostGraph


class _Versioned(msgspec.Struct):
    format: int


def read(text: str) -> Host:
    try:
        version = msgspec.json.decode(text, type=_Versioned).format
        if version != FORMAT:
            raise BadInput(f"the graph has format {version}, and this carto reads only {FORMAT}")
        graph = msgspec.json.decode(text, type=HostGraph)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"not a carto graph: {error}") from None
    names = {node.name for node in graph.nodes}
    for link in graph.links:
        for end in {link.source, link.target} - names:
            raise BadInput(f"a link names the unknown node {quoted(end)}")
    return Host.from_graph(graph)
