"""Sharing out the NICs: each GPU, or each rank's CPUs, gets the nearest, as evenly as can be."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from carto.graph.model import Node, PathClass, port_details
from carto.host.host import Host
from carto.host.plan.matching import match
from carto.host.plan.paths import class_rank, worst


class _NicPath(NamedTuple):
    """NICs tie if their `grade` is equal: one bridge more below the same root changes nothing."""

    grade: tuple[int, int]
    distance: int
    path_class: PathClass | None


_User = tuple[int, dict[int, _NicPath]]  # a rank, and the NICs that tie for one of its GPUs or CPUs


class NicSharer:
    """A user of NICs is a GPU or a CPU, by name."""

    def __init__(self, host: Host, ports: Sequence[Node]) -> None:
        self._host = host
        self._ports = ports
        self._ethernet = {node.name: node for node in host.nodes("ethernet")}
        self._route = cache(host.distance)
        self._nearest = cache(self._find_nearest)
        self._alike: dict[object, list[int]] = defaultdict(list)  # to a CPU
        for index, port in enumerate(ports):
            self._alike[port.numa, port_details(port).members].append(index)

    def nearest(self, user: str) -> tuple[str, ...]:
        """The ports that tie for nearest."""
        return tuple(self._ports[index].name for index in self._nearest(user))

    def class_rank(self, user: str) -> int:
        return next((path.grade[0] for path in self._nearest(user).values()), 0)

    def share(self, ranks: Sequence[Sequence[str]]) -> list[tuple[list[str], PathClass | None]]:
        """Given each rank's users: its NICs, and the worst path from a user to one of its own."""
        users = [(rank, self._nearest(name)) for rank, names in enumerate(ranks) for name in names]
        users = [(rank, ties) for rank, ties in users if ties]
        matched = _match(users)
        if unused := sorted({port for _, ties in users for port in ties}.difference(matched)):
            users = _with_turns(users, unused)
            matched = _match(users)
        ports: list[set[int]] = [set() for _ in ranks]
        classes: list[set[PathClass | None]] = [set() for _ in ranks]
        for (rank, ties), port in zip(users, matched, strict=True):
            ports[rank].add(port)
            classes[rank].add(ties[port].path_class)
        return [
            ([self._ports[port].name for port in sorted(own)], worst(found))
            for own, found in zip(ports, classes, strict=True)
        ]

    def _find_nearest(self, name: str) -> dict[int, _NicPath]:
        user = self._host.find_node(name)
        groups = (
            list(self._alike.values()) if user.is_cpu else [[i] for i in range(len(self._ports))]
        )
        local = [g for g in groups if user.numa and self._ports[g[0]].numa == user.numa]
        paths: dict[int, _NicPath] = {}
        for group in (local if user.is_cpu else None) or groups:
            paths |= dict.fromkeys(group, self._path(user, self._ports[group[0]]))
        least = min((path.grade for path in paths.values()), default=None)
        return {port: paths[port] for port in sorted(paths) if paths[port].grade == least}

    def _path(self, user: Node, port: Node) -> _NicPath:
        """Any member of a bond may carry a flow, so a bond is as far as its farthest member."""
        members = [self._ethernet[m] for m in port_details(port).members if m in self._ethernet]
        return max(self._path_to_member(user, wire) for wire in members or [port])

    def _path_to_member(self, user: Node, port: Node) -> _NicPath:
        node = f"numa{port.numa[0]}" if port.numa and len(port.numa) == 1 else None
        route = self._route(user.name, node if node and user.is_cpu else port.name)
        within_class = route.distance if route.path_class == "PXB" else None
        if route.path_class == "SYS":
            within_class = self._route(user.name, node or port.name).distance
        grade = class_rank(route.path_class), within_class or 0
        return _NicPath(grade, route.distance or 0, route.path_class or "UNKNOWN")


def _match(users: Sequence[_User]) -> list[int]:
    return match([{port: path.distance for port, path in ties.items()} for _, ties in users])


def _with_turns(users: Sequence[_User], unused: Sequence[int]) -> list[_User]:
    """For each unused NIC, the user nearest to it that has fewest NICs takes one more."""
    turns = [1] * len(users)
    for port in unused:
        bids = ((t[port].grade, turns[n], n) for n, (_, t) in enumerate(users) if port in t)
        turns[min(bids)[-1]] += 1
    return [user for user, count in zip(users, turns, strict=True) for _ in range(count)]
