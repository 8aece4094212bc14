"""Splitting a graph into what alike hosts have in common and what is one host's own."""

import zlib
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from hashlib import sha256
from itertools import takewhile
from typing import Any

from msgspec import Raw, Struct, msgpack
from msgspec.structs import replace

from carto.graph import tags
from carto.graph.details import (
    Details,
    DriveDetails,
    MemoryDetails,
    PciDetails,
    PcieLink,
    PortDetails,
)
from carto.graph.model import Link, Node, pci_details
from carto.host import idle
from carto.host.host import FORMAT, Host, HostGraph
from carto.host.plan.ports import has_address
from carto.host.warning import UNKNOWN_NEIGHBORS, HostWarning

_UNSHARED: tuple[tags.Kind, ...] = ("identity", "volatile")
_RENAMED = PortDetails, DriveDetails
_KEPT_DIGESTS = 4


class _Own(Struct):
    nodes: dict[int, Node]  # by position in the graph
    warnings: Sequence[str]
    nvlink_domain: str | None


class SplitGraph(Struct, frozen=True):
    common: bytes  # the graph without identity, volatile fields, memory sizes or idle speeds
    digest: str  # of `common`
    own: bytes  # the nodes that may have any of those, as they were
    memory_bytes: tuple[int, ...]


class SharedStart:
    """A graph's first nodes and links, which are most of it and hold nothing of a host's own.

    Graphs that start with the same ones share the work on them, and on their equal PCI functions.
    """

    def __init__(self, graph: HostGraph) -> None:
        self.nodes = list(takewhile(lambda node: not _varies(type(node.details)), graph.nodes))
        self.names = names = {node.name for node in self.nodes}
        self.links = list(takewhile(lambda k: k.source in names and k.target in names, graph.links))
        self.packed_nodes = list(map(_packed, self.nodes))
        self.packed_links = list(map(_packed, self.links))
        self._last: dict[tuple[int, bool], tuple[Node, Raw]] = {}
        self._digests: deque[tuple[bytes, str]] = deque(maxlen=_KEPT_DIGESTS)

    def digest(self, common: bytes) -> str:
        """Comparing takes a tenth of the time of hashing."""
        found = next((digest for other, digest in self._digests if other == common), None)
        if found is None:
            self._digests.append((common, found := _digest(common)))
        return found

    def anonymous(
        self, index: int, node: Node, stand_ins: Mapping[str, str], narrows: bool
    ) -> Node | Raw:
        if type(node.details) is not PciDetails or node.name in stand_ins:
            return _anonymous(node, stand_ins, narrows)
        if (last := self._last.get((index, narrows))) is None or last[0] != node:
            last = self._last[index, narrows] = node, _packed(_anonymous(node, {}, narrows))
        return last[1]


def split(graph: HostGraph, known: SharedStart | None = None) -> SplitGraph:
    """If the graph starts with `known`, this is quicker, and gives the same."""
    nodes: list[Any] = known.packed_nodes.copy() if known else []
    links: list[Any] = known.packed_links if known else []
    rest = graph.nodes[len(nodes) :]
    numbered = enumerate(() if graph.free_form else rest, len(nodes))
    own = {index: node for index, node in numbered if _varies(type(node.details))}
    stand_ins = _stand_ins(own)
    narrows = any("width" in idle.fields(pci_details(n)) for n in own.values() if n.type == "gpu")
    nodes += rest
    for index, node in own.items():
        nodes[index] = (
            known.anonymous(index, node, stand_ins, narrows)
            if known
            else _anonymous(node, stand_ins, narrows)
        )
    codes = {HostWarning.parse(text).code for text in graph.warnings}
    common = HostGraph(
        format=graph.format,
        free_form=graph.free_form,
        warnings=sorted(codes - {UNKNOWN_NEIGHBORS}),  # which says nothing about the hardware
        system=graph.system,
        nodes=nodes,
        links=links + _renamed(graph.links[len(links) :], stand_ins),
    )
    sizes = [n.details.bytes or 0 for n in own.values() if isinstance(n.details, MemoryDetails)]
    packed = zlib.compress(msgpack.encode(_Own(own, graph.warnings, graph.nvlink_domain)), 1)
    shared = msgpack.encode(common)
    return SplitGraph(shared, (known.digest if known else _digest)(shared), packed, tuple(sizes))


def join(common: bytes, own: bytes, hostname: str) -> Host:
    """The graph that was split, exactly, but for what a server had observed."""
    graph = msgpack.decode(common, type=HostGraph)
    mine = _unpacked(own)
    names = {stand_in: name for name, stand_in in _stand_ins(mine.nodes).items()}
    return Host.from_graph(
        HostGraph(
            format=FORMAT,
            hostname=hostname,
            nvlink_domain=mine.nvlink_domain,
            free_form=graph.free_form,
            warnings=mine.warnings,
            system=graph.system,
            nodes=[mine.nodes.get(index, node) for index, node in enumerate(graph.nodes)],
            links=_renamed(graph.links, names),
        )
    )


def own_nodes(own: bytes) -> list[Node]:
    return list(_unpacked(own).nodes.values())


def _unpacked(own: bytes) -> _Own:
    return msgpack.decode(zlib.decompress(own), type=_Own)


def _digest(common: bytes) -> str:
    return sha256(common).hexdigest()


def _packed(record: Struct) -> Raw:
    return Raw(msgpack.encode(record))


def _stand_ins(own: Mapping[int, Node]) -> dict[str, str]:
    """Stand-ins for names that can hold a MAC, or that follow the order in which drivers start."""
    return {
        node.name: f"\0{index}"
        for index, node in own.items()
        if isinstance(node.details, _RENAMED) and node.name != node.pci
    }


def _renamed(links: Sequence[Link], names: Mapping[str, str]) -> list[Link]:
    new = names.get
    return [
        replace(k, source=new(k.source, k.source), target=new(k.target, k.target))
        if k.source in names or k.target in names
        else k
        for k in links
    ]


@cache
def _varies(details: type[Details]) -> bool:
    return issubclass(details, PciDetails | MemoryDetails) or tags.holds(details, *_UNSHARED)


def _anonymous(node: Node, stand_ins: Mapping[str, str], narrows: bool) -> Node:
    """It keeps whatever decides a check's errors, a plan's classes or a difference."""
    details = tags.without(node.details, *_UNSHARED, **_remnants(node, stand_ins, narrows))
    name = stand_ins.get(node.name, node.name)
    return tags.without(node, *_UNSHARED, name=name, details=details)


def _remnants(node: Node, stand_ins: Mapping[str, str], narrows: bool) -> dict[str, object]:
    """The details of which alike hosts share a part, reduced to that part.

    `narrows` says that the host has a GPU whose link also loses lanes when it is idle.
    """
    details = node.details
    remnants: dict[str, object] = {}
    for name, tag in _partly_shared(type(details)):
        value = getattr(details, name)
        if tag.counted:
            remnants[name] = ("",) * len(value)
        elif isinstance(value, str):
            remnants[name] = stand_ins.get(value, "")
        elif value:
            remnants[name] = tuple(stand_ins.get(other, other) for other in value)
    if isinstance(details, MemoryDetails):
        # Sizes differ a little from boot to boot, so they are compared apart from the rest.
        remnants["bytes"] = details.bytes and 1
        remnants["distances"] = details.distances and dict(sorted(details.distances.items()))
    elif node.type == "ethernet" and not has_address(node):
        remnants["addresses"] = ()  # a plan passes over such a port
    # With a known width, the graph's links still tell the bandwidth under load.
    link = details.link if isinstance(details, PciDetails) else None
    if link and link.width is not None and idle.may_be_an_end(node):
        remnants["link"] = _without_speed(link, narrows)
    return remnants


@lru_cache(256)  # a host has dozens of links, and only a few that differ
def _without_speed(link: PcieLink, narrows: bool) -> PcieLink:
    width = None if narrows else link.width
    return replace(tags.without(link, *_UNSHARED), speed_gts=None, width=width)


@cache
def _partly_shared(details: type[Struct]) -> list[tuple[str, tags.Tag]]:
    return [
        (name, tag) for name, tag in tags.tags_of(details).items() if tag.counted or tag.names_nodes
    ]
