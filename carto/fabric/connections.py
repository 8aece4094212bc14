"""Each node's cables, as seen from its own end."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from carto.fabric.cabling import Cable, Cabling
from carto.graph.names import natural

_NUMBER = re.compile(r"[0-9]+")


class Connections:
    """In each of a node's cables, `one` is that node."""

    def __init__(self, cabling: Cabling) -> None:
        self.cabling = cabling
        self.levels = cabling.switch_levels()
        self.to_hosts: dict[str, list[Cable]] = {node.name: [] for node in cabling.nodes}
        self.to_switches: dict[str, list[Cable]] = {node.name: [] for node in cabling.nodes}
        sides = dict.fromkeys(self.to_hosts, self.to_hosts)
        sides |= dict.fromkeys(self.levels, self.to_switches)
        for cable in cabling.cables:
            if cable.one != cable.other:
                sides[cable.other][cable.one].append(cable)
                sides[cable.one][cable.other].append(cable.turned())
        self.uplinks = {
            name: [cable for cable in self.to_switches[name] if self.levels[cable.other] > level]
            for name, level in self.levels.items()
        }

    @cached_property
    def named_hosts(self) -> list[str]:
        return [name for name in self.cabling.host_names() if name not in self.cabling.nameless]

    @cached_property
    def stems(self) -> dict[str, str]:
        """Each named host's name without its numbers, which hosts of one kind tend to share."""
        return {name: _NUMBER.sub("", name) for name in self.named_hosts}

    def cables_of(self, name: str) -> list[Cable]:
        return self.to_hosts[name] + self.to_switches[name]

    def parents(self, switch: str) -> Counter[str]:
        return Counter([cable.other for cable in self.uplinks[switch]])

    def hosts_of(self, switches: Iterable[str]) -> tuple[str, ...]:
        hosts = {cable.other for name in switches for cable in self.to_hosts[name]}
        return tuple(sorted(hosts, key=natural))


def place(node: str, port: str | None) -> str:
    """One end of a cable, as ibnetdiscover writes it."""
    return f"{node}[{port}]" if port else node
