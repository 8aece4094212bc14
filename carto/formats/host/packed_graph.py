"""A graph as short text, for a Kubernetes object: JSON, then xz, then base64.

The links go in columns, which shrinks the million links of 1,024 NUMA nodes far below etcd's limit.
"""

import lzma
from base64 import b64decode, b64encode

from msgspec import Struct, json
from msgspec.structs import replace

from carto.errors import BadInput, TooLarge
from carto.graph.model import Link
from carto.host.host import HostGraph

MAX_UNPACKED_BYTES = 128 << 20
_MAX_DECODER_BYTES = 16 << 20


class _Packed(Struct):
    graph: HostGraph
    source: list[str]
    target: list[str]
    weight: list[int]
    kind: list[str]
    bandwidth_gbps: list[float | None]


def pack(graph: HostGraph) -> str:
    columns = [[getattr(link, name) for link in graph.links] for name in Link.__struct_fields__]
    packed = _Packed(replace(graph, links=()), *columns)
    return b64encode(lzma.compress(json.encode(packed), preset=1)).decode()


def unpack(text: str) -> HostGraph:
    """The graph is well typed, but not checked any further."""
    decoder = lzma.LZMADecompressor(memlimit=_MAX_DECODER_BYTES)
    try:
        data = decoder.decompress(b64decode(text, validate=True), MAX_UNPACKED_BYTES)
        if decoder.eof:
            p = json.decode(data, type=_Packed)
            rows = zip(p.source, p.target, p.weight, p.kind, p.bandwidth_gbps, strict=True)
            return replace(p.graph, links=[Link(*row) for row in rows])
    except (ValueError, lzma.LZMAError, RecursionError) as error:
        raise BadInput(f"the packed graph is corrupt: {str(error)[:200]}") from None
    if len(data) == MAX_UNPACKED_BYTES:
        raise TooLarge(f"the graph unpacks to more than {MAX_UNPACKED_BYTES:,} bytes")
    raise BadInput("the packed graph is truncated")
