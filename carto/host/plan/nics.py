"""Sharing out the NICs: each GPU, or each rank's CPUs, gets the nearest, and ties go round."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from carto.graph.model import Node, PathClass, Route
from carto.host.host import Host
from carto.host.plan.paths import farness, worst
from carto.host.plan.ports import details


class _Reach(NamedTuple):
    """NICs tie if their `grade` is equal: one bridge more below the same root changes nothing."""

    grade: tuple[int, int]
    distance: int
    path_class: PathClass | None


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
            self._alike[port.numa, details(port).members].append(index)

    def farness(self, user: str) -> int:
        return next((reach.grade[0] for reach in self._nearest(user).values()), 0)

    def share(self, ranks: Sequence[Sequence[str]]) -> list[tuple[list[str], PathClass | None]]:
        """Given each rank's users: its NICs, and the worst path from a user to one of its own."""
        users = [(rank, self._nearest(name)) for rank, names in enumerate(ranks) for name in names]
        given: list[list[int]] = [[] for _ in users]
        load: Counter[int] = Counter()
        # Sets of ties nest like the tree, so serving those with least choice first is most even.
        for user in sorted(range(len(users)), key=lambda user: len(users[user][1])):
            if ties := users[user][1]:
                port = min(ties, key=lambda port: (load[port], ties[port].distance))
                given[user].append(port)
                load[port] += 1
        for port in range(len(self._ports)):
            if not load[port]:
                bids = [
                    (ties[port].grade, len(given[user]), ties[port].distance, user)
                    for user, (_, ties) in enumerate(users)
                    if port in ties
                ]
                if bids:
                    given[min(bids)[-1]].append(port)

        ports: list[set[int]] = [set() for _ in ranks]
        classes: list[set[PathClass | None]] = [set() for _ in ranks]
        for (rank, ties), own in zip(users, given, strict=True):
            ports[rank].update(own)
            classes[rank].update(ties[port].path_class for port in own)
        return [
            ([self._ports[port].name for port in sorted(own)], worst(found))
            for own, found in zip(ports, classes, strict=True)
        ]

    def _find_nearest(self, name: str) -> dict[int, _Reach]:
        user = self._host.find_node(name)
        groups = (
            list(self._alike.values()) if user.is_cpu else [[i] for i in range(len(self._ports))]
        )
        local = [g for g in groups if user.numa and self._ports[g[0]].numa == user.numa]
        reaches: dict[int, _Reach] = {}
        for group in (local if user.is_cpu else None) or groups:
            reaches |= dict.fromkeys(group, self._reach(name, self._ports[group[0]]))
        least = min((reach.grade for reach in reaches.values()), default=None)
        return {port: reaches[port] for port in sorted(reaches) if reaches[port].grade == least}

    def _reach(self, user: str, port: Node) -> _Reach:
        """Any member of a bond may carry a flow, so a bond is as far as its farthest member."""
        members = [self._ethernet[m] for m in details(port).members if m in self._ethernet]
        return max(self._grade(self._route(user, end.name), end) for end in members or [port])

    def _grade(self, route: Route, port: Node) -> _Reach:
        within_class = None
        if route.path_class == "PXB":
            within_class = route.distance
        elif route.path_class == "SYS" and port.numa:
            within_class = self._route(route.source, f"numa{port.numa[0]}").distance
        grade = farness(route.path_class), within_class or 0
        return _Reach(grade, route.distance or 0, route.path_class or "UNKNOWN")
