"""Decoding many saved graphs, without decoding the same processors again.

A text that was decoded before is swapped for a mark, which no file can hold. The mark then shows
that the text stood at the start of the graph's own list, and not in some other place.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from carto.graph.model import Link, Node
from carto.host.compare.identity import SharedStart
from carto.host.host import HostGraph

MAX_KNOWN = 32

_NODE = Node(os.urandom(12).hex(), "mark")
_LINK = Link(_NODE.name, "", 0, "mark")
_MARKS = json.encode(_NODE), json.encode(_LINK)
_GRAPH = json.Decoder(HostGraph)


class _Lists(Struct):
    nodes: list[Raw]
    links: list[Raw]


class _Known(NamedTuple):
    processors: SharedStart
    texts: list[bytes]  # of its nodes and of its links, as one file spells them


class AlikeGraphs:
    def __init__(self) -> None:
        self._known: list[_Known] = []

    def decode(self, data: bytes) -> tuple[HostGraph, SharedStart | None]:
        """As msgspec would, and with its errors. The graph starts with those processors."""
        nodes = _start(data, b'"nodes"')
        alike = [known for known in self._known if data.startswith(known.texts[0], nodes)]
        starts = [nodes, _start(data, b'"links"', nodes + len(alike[0].texts[0]) if alike else 0)]
        for known in alike:
            if data.startswith(known.texts[1], starts[1]):
                if graph := _with_known(data, starts, known):
                    return graph, known.processors
                return _GRAPH.decode(data), None
        graph = _GRAPH.decode(data)
        if len(self._known) < MAX_KNOWN:
            with suppress(
                ValueError, OverflowError, RecursionError
            ):  # an unusual file teaches nothing
                self._learn(data, starts, SharedStart(graph))
        return graph, None

    def _learn(self, data: bytes, starts: list[int], processors: SharedStart) -> None:
        if not processors.links:
            return
        lists = json.decode(data, type=_Lists)
        lasts = lists.nodes[len(processors.nodes) - 1], lists.links[len(processors.links) - 1]
        texts = [
            data[start : data.index(last, start) + len(last)]
            for start, last in zip(starts, map(bytes, lasts), strict=True)
        ]
        alone = _GRAPH.decode(b'{"format":1,"nodes":[%b],"links":[%b]}' % tuple(texts))
        if (alone.nodes, alone.links) == (processors.nodes, processors.links):
            self._known.append(_Known(processors, texts))


def _start(data: bytes, key: bytes, likely: int = 0) -> int:
    """Where the first item of that list seems to be. The search begins where it is `likely`."""
    found = data.find(key, likely)
    return data.find(b"{", data.find(key) if found < 0 else found)


def _with_known(data: bytes, starts: list[int], known: _Known) -> HostGraph | None:
    pieces, done = list[bytes](), 0
    for start, text, mark in sorted(zip(starts, known.texts, _MARKS, strict=True)):
        pieces += data[done:start], mark
        done = start + len(text)
    graph = _GRAPH.decode(b"".join([*pieces, data[done:]]))
    if (graph.nodes[:1], graph.links[:1]) != ([_NODE], [_LINK]):
        return None
    nodes, links = known.processors.nodes, known.processors.links
    return replace(graph, nodes=[*nodes, *graph.nodes[1:]], links=[*links, *graph.links[1:]])
