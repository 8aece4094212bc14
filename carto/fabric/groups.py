"""Hosts that attach to the same switches are equally far from all else, and count as one."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from carto.fabric.cabling import HOST
from carto.fabric.zones import Zone, zones
from carto.graph.model import Link, Node


class Groups:
    """`hosts` lists each group's members, and `of` gives a host's group."""

    def __init__(self, nodes: Iterable[Node], links: Iterable[Link]) -> None:
        peers: dict[str, list[str]] = {}
        self.neighbors: dict[str, list[str]] = {}  # for each switch, the switches beside it
        for node in nodes:
            (peers if node.type == HOST else self.neighbors)[node.name] = []
        for link in links:
            if link.source in peers:
                peers[link.source].append(link.target)
            elif link.target not in peers:
                self.neighbors[link.source].append(link.target)
        groups: dict[frozenset[str] | str, list[str]] = defaultdict(list)
        for name, attached in peers.items():
            alone = not attached or not peers.keys().isdisjoint(attached)
            groups[name if alone else frozenset(attached)].append(name)
        self.hosts = list(groups.values())
        self.of = {name: group for group, hosts in enumerate(self.hosts) for name in hosts}
        self.peers = [peers[hosts[0]] for hosts in self.hosts]

    @cached_property
    def zones(self) -> list[Zone]:
        of = self.of
        attached = [[name for name in peers if name not in of] for peers in self.peers]
        pairs = [
            (g, of[name]) for g, peers in enumerate(self.peers) for name in peers if name in of
        ]
        return zones(attached, self.neighbors, pairs)
