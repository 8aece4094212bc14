"""The lines of `carto show` that list devices."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from carto.cpuset import format_list
from carto.graph.details import GpuDetails, PortDetails
from carto.graph.model import Node, NumaNodes, pci_details
from carto.host.wiring import Wiring, model_name

_DEVICE_TYPES = ("gpu", "accelerator", "infiniband", "rdma", "ethernet", "nvme")
_LISTED = 4  # more alike names than this fold to a count
_NUMBERED = re.compile(r"([a-z]+)(0|[1-9][0-9]{0,5})")
_LONGEST_RANGES = 24
_WIDTH = 100  # of a list of devices, past which it goes on in the next line


def fold(names: Iterable[str], most: int = _LISTED) -> str:
    """
    >>> fold(["gpu0", "gpu1", "gpu2", "gpu5"], 2), fold(["ib0:1", "ib1:1", "ib2:1"], 2)
    ('gpu0-2,5', 'ib0:1 ... ib2:1 [3]')
    """
    listed = list(names)
    if len(listed) <= most:
        return " ".join(listed)
    matches = [match for name in listed if (match := _NUMBERED.fullmatch(name))]
    if len(matches) == len(listed) and len({match[1] for match in matches}) == 1:
        numbers = format_list(int(match[2]) for match in matches)
        if len(numbers) <= _LONGEST_RANGES:
            return matches[0][1] + numbers
    return f"{listed[0]} ... {listed[-1]} [{len(listed)}]"


def device_lines(wiring: Wiring, *, compact: bool) -> dict[NumaNodes, list[list[str]]]:
    """One entry for the devices below each root port or, if `compact`, below all alike ones."""
    devices = [
        node for type in _DEVICE_TYPES for node in wiring.host.nodes(type) if node.type == type
    ]
    devices += [
        c
        for c in wiring.cards
        if c.type == "pci" and c.name not in wiring.ports and not pci_details(c).pci_class
    ]
    facts = {node.name: _facts(node) for node in devices}
    groups: dict[tuple[NumaNodes, str], list[Node]] = defaultdict(list)
    for node in devices:
        groups[node.numa, _root_port(wiring, node)].append(node)
    lines: dict[tuple[NumaNodes, object], tuple[list[str], list[Node]]] = {}
    for place, top in sorted(groups, key=lambda key: (not key[1], key[1])):
        nodes = groups[place, top]
        likeness = frozenset(facts[node.name] for node in nodes) if compact and top else top
        tops, members = lines.setdefault((place, likeness), ([], []))
        tops.append(top)
        members += nodes
    places: dict[NumaNodes, list[list[str]]] = defaultdict(list)
    for (place, _), (tops, members) in lines.items():
        alike: dict[str, list[str]] = defaultdict(list)
        for node in members:
            alike[facts[node.name]].append(node.name)
        head = tops[0] if len(tops) == 1 else f"{len(tops)} branches"
        places[place].append(_line(head and f"{head}  ", alike))
    return places


def gpu_link_lines(wiring: Wiring) -> Iterator[str]:
    speeds: dict[str, set[float | None]] = defaultdict(set)
    ends: dict[str, set[str]] = defaultdict(set)
    for link in wiring.gpu_links:
        if wiring.nodes[link.source].type == "gpu":
            switched = wiring.nodes[link.target].type == "nvswitch"
            way = "NVSwitch" if switched else "NVLink" if link.kind == "nvlink" else "xGMI"
            speeds[way].add(link.bandwidth_gbps)
            ends[way].add(link.source)
    for way, gpus in ends.items():
        known = "/".join(f"{speed:g}" for speed in sorted(filter(None, speeds[way])))
        yield f"{way}  {fold(n for n in wiring.nodes if n in gpus)}{known and f'  {known} Gb/s'}"


def _root_port(wiring: Wiring, device: Node) -> str:
    """The root itself for a card directly on it, and nothing for a port that is on no one card."""
    card = next(iter(wiring.carriers.get(device.name, ())), device)
    if not device.pci or card.name not in wiring.uplinks:
        return ""
    top = wiring.chain(card)[-1]
    return wiring.uplinks[card.name].source if top is card else top.name


def _line(head: str, alike: dict[str, list[str]]) -> list[str]:
    parts = [f"{fold(names)} ({facts})" for facts, names in alike.items()]
    if len(", ".join(parts)) > _WIDTH - len(head):
        parts = [f"{fold(names, 2)} ({facts})" for facts, names in alike.items()]
    rows = [head + parts[0]]
    for part in parts[1:]:
        if len(rows[-1]) + len(part) + 2 > _WIDTH:
            rows[-1] += ","
            rows.append(" " * len(head) + part)
        else:
            rows[-1] += f", {part}"
    return rows


def _facts(node: Node) -> str:
    details = node.details
    if isinstance(details, PortDetails):
        what = "bond" if details.members else details.protocol or node.type
        state = details.state if not node.usable else None
        speed = f"{details.speed_gbps:g} Gb/s" if details.speed_gbps and node.usable else None
        virtual = "virtual" if details.physical_function else None
        card = "card" if node.name == node.pci else None  # whose port is not visible
        return " ".join(filter(None, [virtual, what, card, speed, state]))
    if isinstance(details, GpuDetails):
        parts = f", {len(details.partitions)} partitions" if details.partitions else ""
        return (model_name(node) or f"gpu {details.architecture or ''}".strip()) + parts
    if node.type == "pci":
        return "type unknown"
    return (node.type != "nvme" and model_name(node)) or node.type
