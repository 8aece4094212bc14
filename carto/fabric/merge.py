"""Several files as one fabric. They meet at hosts; a switch is shared only if its GUID is."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from carto.errors import BadInput
from carto.fabric.cabling import HOST, Adapter, Cable, Cabling
from carto.fabric.host_names import one_name_each
from carto.graph.findings import Finding
from carto.graph.model import Node, fabric_details


def merge(cablings: Sequence[Cabling]) -> Cabling:
    """A switch whose name is taken gets `@` and the number of its file: `leaf1@2`."""
    if len(cablings) == 1:
        return cablings[0]
    if any(cabling.tori for cabling in cablings):
        return _merge_tori(cablings)
    nodes: dict[str, Node] = {}
    cables: list[Cable] = []
    adapters: list[Adapter] = []
    findings: list[Finding] = []
    named, nameless = set[str](), set[str]()
    for cabling, names in zip(cablings, _names(cablings), strict=True):
        for node in cabling.nodes:
            name = names[node.name]
            (nameless if node.name in cabling.nameless else named).add(name)
            nodes[name] = _combined(nodes.get(name), node, name)
        cables += (replace(c, one=names[c.one], other=names[c.other]) for c in cabling.cables)
        adapters += (replace(a, host=names[a.host], peer=names[a.peer]) for a in cabling.adapters)
        findings += (replace(f, node=f.node and names[f.node]) for f in cabling.findings)
    return Cabling(
        list(nodes.values()),
        _distinct_cables(cables, nodes),
        _distinct_adapters(adapters),
        frozenset(nameless - named),
        findings=findings,
    )


def _merge_tori(cablings: Sequence[Cabling]) -> Cabling:
    if any(cabling.nodes or not cabling.host_names() for cabling in cablings):
        raise BadInput("a torus or ring can be merged only with others, all of named hosts")
    return Cabling(tori=[torus for cabling in cablings for torus in cabling.tori])


class _Identity(NamedTuple):
    """Nodes of different files that have the same identity are one node."""

    file: int  # the first file that has it, from 1; or 0 for a named host, which all files share
    name: str


def _names(cablings: Sequence[Cabling]) -> list[dict[str, str]]:
    """For each file, what its nodes are called in the merged fabric."""
    identities = _identities(cablings)
    distinct = {identity for of_file in identities for identity in of_file.values()}
    uses = Counter(identity.name for identity in distinct)
    return [
        {
            old: f"{name}@{file}" if file and uses[name] > 1 else name
            for old, (file, name) in of_file.items()
        }
        for of_file in identities
    ]


def _identities(cablings: Sequence[Cabling]) -> list[dict[str, _Identity]]:
    """Named nodes go first, so that a nameless adapter joins the host that has its GUID."""
    hosts = one_name_each(n for c in cablings for n in c.host_names() if n not in c.nameless)
    by_guid: dict[str, _Identity] = {}
    identities: list[dict[str, _Identity]] = [{} for _ in cablings]
    for named, (file, cabling) in product((True, False), enumerate(cablings, 1)):
        for node in cabling.nodes:
            if (node.name not in cabling.nameless) != named:
                continue
            guids = fabric_details(node).guids
            if node.type == HOST and named:
                identity = _Identity(0, hosts[node.name])
            else:
                known = (by_guid[guid] for guid in guids if guid in by_guid)
                identity = next(known, _Identity(file, node.name))
            identities[file - 1][node.name] = identity
            for guid in guids:
                by_guid.setdefault(guid, identity)
    return identities


def _distinct_adapters(adapters: list[Adapter]) -> list[Adapter]:
    """Of two records of one port, keeps the one that knows the node's GUID."""
    found: dict[str | Adapter, Adapter] = {}
    for adapter in adapters:
        if adapter.node_guid or adapter.port_guid not in found:
            found[adapter.port_guid or adapter] = adapter
    return list(found.values())


def _distinct_cables(cables: list[Cable], nodes: dict[str, Node]) -> list[Cable]:
    """Two dumps of one subnet list the same cables. A switch's port identifies one."""
    found = {}
    for cable in cables:
        ends = [(cable.one, cable.one_end), (cable.other, cable.other_end)]
        ports = [(name, port) for name, port in ends if port and nodes[name].transit]
        found[frozenset(ports or ends)] = cable
    return list(found.values())


def _combined(known: Node | None, node: Node, name: str) -> Node:
    if known is None and node.name == name:
        return node
    known = known or node
    first, second = fabric_details(known), fabric_details(node)
    aliases = dict.fromkeys([*known.aliases, node.name, *node.aliases])
    aliases.pop(name, None)
    details = replace(
        first,
        description=first.description or second.description,
        guids=tuple(dict.fromkeys(first.guids + second.guids)),
    )
    return replace(known, name=name, aliases=tuple(aliases), details=details)
