"""Where the page draws each host and switch of a fabric."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from carto import hostlist
from carto.cluster.neighbors import LldpFabric
from carto.errors import CartoError, Infeasible
from carto.fabric.cabling import Cabling
from carto.fabric.fabric import Fabric
from carto.fabric.hierarchy import hierarchy, slurm_names
from carto.graph.names import natural

FrameKind = Literal["core", "pod", "leaf", "torus", "loose"]


class Frame(Struct, frozen=True):
    """A box of the picture. A leaf stands for all the rail switches of its hosts."""

    kind: FrameKind
    name: str


Nesting = tuple[Frame, ...]  # from the outermost frame inwards

_UNKNOWN_LEVELS = Frame("loose", "The levels above the leaves are unknown")


class FabricLayout:
    """`nesting` has the frames around each host and switch that has a place, by its name."""

    def __init__(self, fabric: Fabric) -> None:
        cabling = _without_nvlink(fabric.cabling)
        levels = cabling.switch_levels()
        self.levels = {name: levels[name] for name in sorted(levels, key=natural)}
        self.peers: dict[str, set[str]] = defaultdict(set)
        for cable in cabling.cables:
            self.peers[cable.one].add(cable.other)
            self.peers[cable.other].add(cable.one)
        self.nesting: dict[str, Nesting] = {}
        self.trouble: str | None = None  # why it has no leaves
        for torus in cabling.tori:
            self.nesting |= dict.fromkeys(torus.hosts or (), (Frame("torus", torus.name),))
        if cabling.tori:
            return
        try:
            self._place_hosts(cabling, (_UNKNOWN_LEVELS,) * isinstance(fabric, LldpFabric))
        except Infeasible as error:
            self.trouble = str(error)
        for name in sorted(self.levels, key=self.levels.__getitem__):
            self._place_switch(name)
        for name in cabling.host_names():  # a topology.conf leaves out those that it cannot name
            if name not in self.nesting:
                self._place_stray(name)

    def switches_of(self, name: str) -> list[str]:
        """The switches that a host is cabled to, or those beside and above a switch."""
        level = self.levels.get(name, 0)
        return [peer for peer in self.peers.get(name, ()) if self.levels.get(peer, -1) >= level]

    def _place_hosts(self, cabling: Cabling, outermost: Nesting) -> None:
        # The hierarchy() of an LldpFabric would add switches that exist only for Slurm.
        tree = hierarchy(cabling)
        own_name = {short: own for own, short in slurm_names(cabling).items()}
        around: dict[str, Nesting] = {}
        leaves = {line.name for line in tree.switches if line.hosts}
        for line in reversed(tree.switches):  # from the top down
            below = _listed(line.switches)
            kind: FrameKind = "leaf" if line.hosts else "pod" if leaves >= {*below} else "core"
            nesting = (*around.get(line.name, outermost), Frame(kind, line.name))
            around |= dict.fromkeys(below, nesting)
            self.nesting |= {own_name[n]: nesting for n in _listed(line.hosts) if n in own_name}

    def _place_switch(self, name: str) -> None:
        """It goes where most of what it serves is, so that one wrong cable does not move it."""
        level = self.levels[name]
        served = (peer for peer in self.peers.get(name, ()) if self.levels.get(peer, -1) < level)
        if places := [self.nesting[peer] for peer in served if peer in self.nesting]:
            # A switch above the leaves stays above them, though most of its cables go to one.
            self.nesting[name] = _shared(places, len(places) if level else len(places) // 2 + 1)

    def _place_stray(self, host: str) -> None:
        places = (self.nesting.get(name) for name in sorted(self.switches_of(host)))
        if leaf := next((at for at in places if at and at[-1].kind == "leaf"), None):
            self.nesting[host] = leaf


def _without_nvlink(cabling: Cabling) -> Cabling:
    """A fabric may have a switch for each NVLink domain, which the page draws in its own way."""
    domains = cabling.nvlink_switches()
    return replace(
        cabling,
        nodes=[node for node in cabling.nodes if node.name not in domains],
        cables=[cable for cable in cabling.cables if cable.other not in domains],
    )


def _listed(names: str | None) -> list[str]:
    """A name may hold a character that no host list can."""
    with suppress(CartoError):
        return hostlist.expand(names or "")
    return []


def _shared(places: list[Nesting], quorum: int) -> Nesting:
    """The innermost frames around `quorum` of these places, which is over half of them."""
    votes = Counter[Nesting]()
    for place, times in Counter(places).items():
        votes.update(dict.fromkeys(_outwards(place), times))
    return max((place for place, n in votes.items() if n >= quorum), key=len)


def _outwards(place: Nesting) -> Iterator[Nesting]:
    return (place[:depth] for depth in range(len(place), -1, -1))
