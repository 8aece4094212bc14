"""What differs between two readings of a graph, leaving out what moves on a healthy machine."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, to_builtins

from carto.graph.details import GpuDetails, PciDetails
from carto.graph.graph import Graph
from carto.graph.model import Node
from carto.host.host import Host
from carto.host.pci_types import AMD, BRIDGE_CLASS

_SPEED, _WIDTH = "details.link.speed_gts", "details.link.width"
_PCIE_KINDS = ("pcie", "root")  # their bandwidth repeats the nodes' PCIe links


class Change(Struct):
    """One node's change. The host's own name and warnings have the type `host` and no node."""

    change: Literal["added", "removed", "changed"]
    node: Annotated[str | None, Meta(examples=["mlx5_0:1"])]
    type: Annotated[str, Meta(examples=["infiniband"])]
    fields: Annotated[
        dict[str, tuple[Any, Any]],
        Meta(description="Old and new values", examples=[{"details.state": ["active", "down"]}]),
    ] = {}


def changes(old: Graph, new: Graph) -> list[Change]:
    """Nodes that went and came first, then those that stopped or started being usable."""
    if old is new:
        return []
    before, after = ({node.name: node for node in graph.nodes()} for graph in (old, new))
    found = [Change("removed", n.name, n.type) for n in before.values() if n.name not in after]
    found += [Change("added", n.name, n.type) for n in after.values() if n.name not in before]
    kept = before.keys() & after.keys()
    links = [_links(graph, kept) for graph in (old, new)] if old.links != new.links else None
    changed = []
    for name, node in after.items():
        if name in kept:
            fields = _fields(before[name], node) if before[name] != node else {}
            if links and (was := links[0][name]) != (now := links[1][name]):
                fields["links"] = (sorted(was - now), sorted(now - was))
            if fields:
                changed.append(Change("changed", name, node.type, fields))
    found += sorted(changed, key=lambda change: "usable" not in change.fields)
    if isinstance(old, Host) and isinstance(new, Host):
        about = [{"hostname": h.hostname, "warnings": list(h.warnings)} for h in (old, new)]
        if fields := dict(_differences(about[0], about[1])):
            found.append(Change("changed", None, "host", fields))
    return found


def _fields(old: Node, new: Node) -> dict[str, tuple[Any, Any]]:
    fields = dict(_differences(to_builtins(old), to_builtins(new)))
    return {name: values for name, values in fields.items() if name not in _noise(old)}


def _noise(node: Node) -> tuple[str, ...]:
    details = node.details
    if isinstance(details, GpuDetails):
        # An idle GPU slows its link, and AMD's narrow it too. A UUID shows only after first use.
        idling = (_SPEED, _WIDTH) if details.vendor_id == AMD else (_SPEED,)
        return idling if details.uuid else (*idling, "details.uuid", "aliases")
    if isinstance(details, PciDetails) and details.pci_class == BRIDGE_CLASS:
        return _SPEED, _WIDTH  # a bridge's link follows the device below, which speaks for itself
    return ()


def _differences(old: Any, new: Any, name: str = "") -> Iterator[tuple[str, tuple[Any, Any]]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield name, (old, new)


def _links(graph: Graph, kept: set[str]) -> dict[str, set[str]]:
    """In words, by the node that they leave. A node that came or went implies its own."""
    links = defaultdict(set)
    for link in graph.links:
        if link.target in kept:
            gbps = None if link.kind in _PCIE_KINDS else link.bandwidth_gbps
            speed = f", {gbps:g} Gb/s" if gbps else ""
            links[link.source].add(f"{link.kind} to {link.target}, weight {link.weight}{speed}")
    return links
