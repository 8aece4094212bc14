"""Several files as one fabric. They meet at hosts; a switch is shared only if its GUID is."""

from collections import Counter
from collections.abc import Sequence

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
    if any(cabling.lattices for cabling in cablings):
        if any(cabling.nodes or not cabling.host_names() for cabling in cablings):
            raise BadInput("a torus or ring can be merged only with others, all of named hosts")
        return Cabling(lattices=[lattice for cabling in cablings for lattice in cabling.lattices])
    nodes: dict[str, Node] = {}
    cables: list[Cable] = []
    adapters: dict[str | Adapter, Adapter] = {}
    findings: list[Finding] = []
    named, nameless = set[str](), set[str]()
    for cabling, names in zip(cablings, _names(cablings), strict=True):
        for node in cabling.nodes:
            name = names[node.name]
            (nameless if node.name in cabling.nameless else named).add(name)
            nodes[name] = _combined(nodes.get(name), node, name)
        cables += (replace(c, one=names[c.one], other=names[c.other]) for c in cabling.cables)
        for adapter in cabling.adapters:
            port = replace(adapter, host=names[adapter.host], peer=names[adapter.peer])
            if port.node_guid or port.port_guid not in adapters:
                adapters[port.port_guid or port] = port
        findings += (replace(f, node=f.node and names[f.node]) for f in cabling.findings)
    return Cabling(
        list(nodes.values()),
        _distinct(cables, nodes),
        list(adapters.values()),
        frozenset(nameless - named),
        findings=findings,
    )


def _names(cablings: Sequence[Cabling]) -> list[dict[str, str]]:
    """For each file, what its nodes are called in the whole."""
    hosts = one_name_each(n for w in cablings for n in w.host_names() if n not in w.nameless)
    taken = Counter(set(hosts.values()))
    owners: dict[str, tuple[int, str]] = {}  # for each GUID, the file and name that came first
    origins: list[dict[str, tuple[int, str]]] = [{} for _ in cablings]
    for named in True, False:  # a host's name beats a nameless adapter with its GUID
        for number, cabling in enumerate(cablings, 1):
            for node in cabling.nodes:
                if (node.name not in cabling.nameless) != named:
                    continue
                guids = fabric_details(node).guids
                if node.type == HOST and named:
                    origin = 0, hosts[node.name]
                else:
                    own = number, node.name
                    origin = next((owners[guid] for guid in guids if guid in owners), own)
                    taken[node.name] += origin == own
                origins[number - 1][node.name] = origin
                owners.update((guid, origin) for guid in guids if guid not in owners)
    return [
        {
            old: f"{name}@{number}" if number and taken[name] > 1 else name
            for old, (number, name) in of_file.items()
        }
        for of_file in origins
    ]


def _distinct(cables: list[Cable], nodes: dict[str, Node]) -> list[Cable]:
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
