"""What a fabric file says, in the records that every reader yields."""

from msgspec import Struct, field

from carto.graph.details import FabricDetails
from carto.graph.model import Node

HOST, SWITCH = "host", "switch"
MAX_CABLES = 1 << 21

_NO_DETAILS = FabricDetails()


class Rate(Struct, frozen=True, gc=False):
    """What a cable runs at: `4xHDR` is 4 lanes of 50 gigabits per second."""

    label: str
    lanes: int
    lane_gbps: float

    @property
    def gbps(self) -> float:
        return self.lanes * self.lane_gbps


class Cable(Struct, frozen=True, gc=False):
    """One cable between two nodes. An end is labelled for people: `17`, or `mlx5_0:1`."""

    one: str
    other: str
    rate: Rate | None = None
    one_end: str | None = None
    other_end: str | None = None


class Adapter(Struct, frozen=True, gc=False):
    """A host's port, and the node at the other end of its cable."""

    host: str
    peer: str
    port_guid: str | None = None
    node_guid: str | None = None
    bandwidth_gbps: float | None = None


class Lattice(Struct, frozen=True):
    """A torus or ring. `hosts` gives each one's cell, counted with the first dimension fastest.

    Without `hosts`, cell N holds `nodeN`.
    """

    name: str
    dims: tuple[int, ...]
    hosts: dict[str, int] | None = None


class Wiring(Struct, frozen=True):
    """Switches and cables, or else tori. `nameless` hosts are adapters that name no machine."""

    nodes: list[Node] = field(default_factory=list)
    cables: list[Cable] = field(default_factory=list)
    adapters: list[Adapter] = field(default_factory=list)
    nameless: frozenset[str] = frozenset()
    lattices: list[Lattice] = field(default_factory=list)


def host(name: str, aliases: tuple[str, ...] = (), details: FabricDetails = _NO_DETAILS) -> Node:
    return Node(name, HOST, aliases, details=details)


def switch(name: str, details: FabricDetails, aliases: tuple[str, ...] = ()) -> Node:
    return Node(name, SWITCH, aliases, transit=True, details=details)


def details_of(node: Node) -> FabricDetails:
    return node.details if isinstance(node.details, FabricDetails) else _NO_DETAILS


def short_name(name: str) -> str:
    """A host's name without its domain, in lower case. An address stays whole."""
    label = name.partition(".")[0]
    return (label if label and not label.isdigit() else name).lower()
