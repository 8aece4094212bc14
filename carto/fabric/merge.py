"""Several files as one fabric. They meet at hosts; a switch is shared only if its GUID is."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from carto.errors import BadInput
from carto.fabric.wiring import HOST, Adapter, Cable, Wiring, details_of, short_name
from carto.graph.model import Node


def merge(wirings: Sequence[Wiring]) -> Wiring:
    """A switch whose name is taken gets `@` and the number of its file: `leaf1@2`."""
    if len(wirings) == 1:
        return wirings[0]
    if any(wiring.lattices for wiring in wirings):
        if any(wiring.nodes for wiring in wirings):
            raise BadInput("a torus or ring cannot be merged with a fabric of switches")
        return Wiring(lattices=[lattice for wiring in wirings for lattice in wiring.lattices])
    nodes: dict[str, Node] = {}
    cables: list[Cable] = []
    adapters: dict[Adapter, None] = {}
    nameless: set[str] = set()
    for wiring, names in zip(wirings, _names(wirings), strict=True):
        for node in wiring.nodes:
            name = names[node.name]
            if name not in nodes and node.name in wiring.nameless:
                nameless.add(name)
            nodes[name] = _combined(nodes.get(name), node, name)
        cables += (replace(c, one=names[c.one], other=names[c.other]) for c in wiring.cables)
        for adapter in wiring.adapters:
            adapters[replace(adapter, host=names[adapter.host], peer=names[adapter.peer])] = None
    # Two dumps of one subnet list the same cables.
    distinct = {frozenset([(c.one, c.one_end), (c.other, c.other_end)]): c for c in cables}
    return Wiring(list(nodes.values()), list(distinct.values()), [*adapters], frozenset(nameless))


def _names(wirings: Sequence[Wiring]) -> list[dict[str, str]]:
    """For each file, what its nodes are called in the whole."""
    hosts = _host_names(wirings)
    taken = Counter(set(hosts.values()))
    owners: dict[str, tuple[int, str]] = {}  # for each GUID, the file and name that came first
    origins: list[dict[str, tuple[int, str]]] = [{} for _ in wirings]
    for named in True, False:  # a host's name beats a nameless adapter with its GUID
        for number, wiring in enumerate(wirings, 1):
            for node in wiring.nodes:
                if (node.name not in wiring.nameless) != named:
                    continue
                guids = details_of(node).guids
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


def _host_names(wirings: Sequence[Wiring]) -> dict[str, str]:
    """`n1` and `N1.example` are one host, unless there is also an `n1.other`."""
    spellings: dict[str, dict[str, None]] = defaultdict(dict)
    apart: set[str] = set()
    for wiring in wirings:
        here: set[str] = set()
        for node in wiring.nodes:
            if node.type == HOST and node.name not in wiring.nameless:
                short = short_name(node.name)
                spellings[short][node.name] = None
                (apart if short in here else here).add(short)
    names = {}
    for short, alike in spellings.items():
        one_host = short not in apart and len({name.lower() for name in alike} - {short}) < 2
        names.update({name: min(alike, key=len) if one_host else name for name in alike})
    return names


def _combined(known: Node | None, node: Node, name: str) -> Node:
    if known is None and node.name == name:
        return node
    known = known or node
    first, second = details_of(known), details_of(node)
    aliases = dict.fromkeys([*known.aliases, node.name, *node.aliases])
    aliases.pop(name, None)
    details = replace(
        first,
        description=first.description or second.description,
        guids=tuple(dict.fromkeys(first.guids + second.guids)),
    )
    return replace(known, name=name, aliases=tuple(aliases), details=details)
