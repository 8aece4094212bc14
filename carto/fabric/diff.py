"""How the cabling changed between two dumps."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from carto.errors import Infeasible
from carto.fabric.cabling import HOST, Cable
from carto.fabric.connections import Connections, place
from carto.fabric.fabric import Fabric
from carto.graph.model import fabric_details
from carto.graph.names import natural
from carto.words import counted

Change = Literal["missing", "added", "moved", "changed"]


class CableChange(Struct, frozen=True):
    """A cable that differs, or a host or switch that came or went with all its cables."""

    change: Change
    node: Annotated[str, Meta(description="The host, or else the lower switch")]
    port: Annotated[str | None, Meta(description="Null for the whole node, or without a name")]
    message: str


class CableChanges(Struct, frozen=True):
    differences: list[CableChange]


def diff(old: Fabric, new: Fabric) -> list[CableChange]:
    """Nodes are matched by name, or else by GUID, and cables by their lower end."""
    if old.cabling.tori or new.cabling.tori:
        raise Infeasible("a torus or ring has no list of cables to compare")
    before, after = Connections(old.cabling), Connections(new.cabling)
    names = _new_names(old, new)
    came = after.to_hosts.keys() - set(names.values())
    went = before.to_hosts.keys() - names.keys()
    found = [
        *(_whole("missing", before, name) for name in sorted(went, key=natural)),
        *(_whole("added", after, name) for name in sorted(came, key=natural)),
    ]
    found += [
        CableChange("changed", now, None, f"{was} is now called {now}")
        for was, now in names.items()
        if was != now
    ]
    reported = went | came
    # Both sides use the new levels, so that they agree on each cable's lower end.
    rank = {name: (after.levels.get(name, -1), name) for name in names.values()}
    for was, now in sorted(names.items(), key=lambda pair: natural(pair[1])):
        old_cables = [
            Cable(now, names.get(c.other, c.other), c.rate, c.one_end, c.other_end)
            for c in before.cables_of(was)
        ]
        earlier, later = (
            [c for c in cables if c.other not in rank or rank[now] < rank[c.other]]
            for cables in (old_cables, after.cables_of(now))
        )
        if earlier != later:
            found += _of_node(now, earlier, later, reported)
    return found


def _new_names(old: Fabric, new: Fabric) -> dict[str, str]:
    names = {node.name: node.name for node in old.nodes() if node.name in new}
    fresh = [node for node in new.nodes() if node.name not in names]
    by_guid = {guid: node.name for node in fresh for guid in fabric_details(node).guids}
    taken = set[str]()
    for node in old.nodes():
        known = (by_guid[guid] for guid in fabric_details(node).guids if guid in by_guid)
        if node.name not in names and (name := next(known, None)) and name not in taken:
            names[node.name] = name
            taken.add(name)
    return names


def _whole(change: Change, connections: Connections, name: str) -> CableChange:
    kind = "switch" if name in connections.levels else HOST
    cables = counted(len(connections.cables_of(name)), "cable")
    verb = "is missing" if change == "missing" else "is new"
    return CableChange(change, name, None, f"the {kind} {name} {verb}, with {cables}")


def _of_node(
    name: str, old: list[Cable], new: list[Cable], reported: set[str]
) -> Iterator[CableChange]:
    """The cables of the nodes in `reported` came or went with them."""
    by_port = all(cable.one_end for cable in old + new)
    was, now = ({(c.one_end if by_port else c.other) or "": c for c in side} for side in (old, new))
    for key in sorted(was.keys() | now.keys(), key=natural):
        before, after = was.get(key), now.get(key)
        if all(cable.other in reported for cable in (before, after) if cable):
            continue
        port = key if by_port else None
        if change := _change(place(name, port), before, after):
            yield CableChange(change[0], name, port, change[1])


def _change(start: str, old: Cable | None, new: Cable | None) -> tuple[Change, str] | None:
    was, now = (cable and place(cable.other, cable.other_end) for cable in (old, new))
    if old is None:
        return "added", f"{start} has a new cable to {now}"
    if new is None:
        return "missing", f"{start} has lost its cable to {was}"
    if old.other != new.other or (old.other_end and new.other_end and was != now):
        return "moved", f"{start} has moved from {was} to {now}"
    if old.rate and new.rate and old.rate.gbps != new.rate.gbps:
        return "changed", f"{start} to {now}: {old.rate.gbps:g} Gb/s -> {new.rate.gbps:g} Gb/s"
    return None
