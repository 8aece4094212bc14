"""A fabric as Slurm's tree plugin needs it: each switch has either hosts or switches below it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from msgspec import Struct

from carto.errors import Infeasible
from carto.fabric.cabling import HOST, Cabling
from carto.fabric.domains import islands
from carto.fabric.host_names import short_name
from carto.graph.model import fabric_details
from carto.graph.names import natural
from carto.hostlist import compress

_MAX_NAME = 56  # Slurm takes 64 characters, and a suffix may follow


class TreeSwitch(Struct, frozen=True):
    """One line of a topology.conf. `hosts` and `switches` are host lists, and one is null."""

    name: str
    hosts: str | None
    switches: str | None


class Hierarchy(Struct, frozen=True):
    """The switches from the leaves up, and the adapters left out because they name no host."""

    switches: list[TreeSwitch]
    left_out: list[str]


def hierarchy(cabling: Cabling) -> Hierarchy:
    if cabling.lattices:
        raise Infeasible("a torus or ring has no switches to write as a tree")
    names = _slurm_names(cabling)
    levels = {n.name: fabric_details(n).level or 0 for n in cabling.nodes if n.type != HOST}
    neighbors: dict[str, set[str]] = {name: set() for name in levels}
    hosts: dict[str, set[str]] = defaultdict(set)
    for cable in cabling.cables:
        for near, far in (cable.one, cable.other), (cable.other, cable.one):
            if near in levels and far in levels:
                neighbors[near].add(far)
            elif near in levels and far in names:
                hosts[near].add(names[far])
    lines = _Lines()
    written: dict[str, str] = {}
    for name in sorted(levels, key=levels.__getitem__):
        below = [written[n] for n in neighbors[name] if n in written and levels[n] < levels[name]]
        if hosts[name] and below:
            below.append(lines.add(f"{name}-hosts", hosts=hosts[name]))
        if below or hosts[name]:
            written[name] = lines.add(name, () if below else hosts[name], below)
    # Cables between switches of one level cannot be written, so a root stands in for them.
    for island in islands(neighbors):
        if lines.are_apart(members := [written[name] for name in island if name in written]):
            lines.add("root", switches=lines.tops(members))
    if not lines.switches:
        raise Infeasible("no host of this fabric is cabled to a switch")
    return Hierarchy(lines.switches, [name for name in cabling.host_names() if name not in names])


def _slurm_names(cabling: Cabling) -> dict[str, str]:
    """Slurm knows a discovered host by its short name."""
    hosts = cabling.schedulable()
    discovered = {adapter.host for adapter in cabling.adapters}
    short = {h: h[: len(short_name(h))] if h in discovered else h for h in hosts}
    return short if len(set(short.values())) == len(hosts) else {name: name for name in hosts}


class _Lines:
    """Gives each switch a name that Slurm reads as one, and that no other has."""

    def __init__(self) -> None:
        self.switches: list[TreeSwitch] = []
        self._below: dict[str, list[str]] = {}
        self._numbers = count(2)

    def add(self, wanted: str, hosts: Iterable[str] = (), switches: Iterable[str] = ()) -> str:
        name = base = re.sub(r"[^\w.-]+", "_", wanted, flags=re.ASCII)[:_MAX_NAME]
        while name in self._below:
            name = f"{base}_{next(self._numbers)}"
        self._below[name] = list(switches)
        lists = (compress(sorted(names, key=natural)) or None for names in (hosts, switches))
        self.switches.append(TreeSwitch(name, *lists))
        return name

    def tops(self, members: list[str]) -> list[str]:
        children = {child for name in members for child in self._below[name]}
        return [name for name in members if name not in children]

    def are_apart(self, members: list[str]) -> bool:
        """Whether no switch has all their leaves below it, which Slurm needs to span them."""
        leaves = {c for name in members for c in [name, *self._below[name]] if not self._below[c]}
        # Spines over the same switches reach the same leaves.
        for top in {frozenset(self._below[t] or [t]): t for t in self.tops(members)}.values():
            reached, layer = {top}, {top}
            while layer := {child for name in layer for child in self._below[name]} - reached:
                reached |= layer
            if leaves <= reached:
                return False
        return bool(members)
