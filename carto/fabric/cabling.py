"""What a fabric file says, in the records that every reader yields."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, field

from carto.errors import BadInput, TooLarge, quoted
from carto.graph.details import FabricDetails
from carto.graph.findings import Finding
from carto.graph.model import Node, fabric_details
from carto.process.grid import Grid, lengths

HOST, SWITCH = "host", "switch"
INCOMPLETE_DUMP = "incomplete-dump"  # the code of a finding
UNKNOWN_LEVELS = "unknown-levels"  # the code of a finding, and the name of the assumed root
NVLINK_DOMAIN = "NVLink domain"  # the description of a switch that stands for one
MAX_CABLES = 1 << 21
MAX_TORUS_LENGTH = 1 << 16
MAX_TORUS_DIMENSIONS = 16

_NO_DETAILS = FabricDetails()


class Rate(Struct, frozen=True, gc=False):
    """What a cable runs at: `4xHDR` is 4 lanes of 50 gigabits per second."""

    label: str
    lanes: int
    gbps: float  # of all lanes


class Cable(Struct, frozen=True, gc=False):
    """One cable between two nodes. An end is labelled for people: `17`, or `mlx5_0:1`."""

    one: str
    other: str
    rate: Rate | None = None
    one_end: str | None = None
    other_end: str | None = None

    def turned(self) -> "Cable":
        return Cable(self.other, self.one, self.rate, self.other_end, self.one_end)


class Adapter(Struct, frozen=True, gc=False):
    """A host's port, and the node at the other end of its cable. `end` is as in a Cable."""

    host: str
    peer: str
    port_guid: str | None = None
    node_guid: str | None = None
    bandwidth_gbps: float | None = None
    end: str | None = None


class HostTorus(Struct, frozen=True):
    """A torus or ring of hosts. `hosts` gives each host's cell; without it, cell N holds nodeN."""

    name: str
    grid: Grid  # numbers the cells, with the first dimension fastest
    hosts: dict[str, int] | None = None


class Cabling(Struct, frozen=True):
    """Switches and cables, or else tori. `nameless` hosts are adapters that name no machine."""

    nodes: list[Node] = field(default_factory=list)
    cables: list[Cable] = field(default_factory=list)
    adapters: list[Adapter] = field(default_factory=list)
    nameless: frozenset[str] = frozenset()
    tori: list[HostTorus] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # what was amiss in the file

    def host_names(self) -> list[str]:
        on_tori = (name for torus in self.tori for name in torus.hosts or ())
        return [node.name for node in self.nodes if node.type == HOST] or list(on_tori)

    def schedulable(self) -> list[str]:
        """The hosts that a scheduler could know: those with a name, if any has one."""
        hosts = self.host_names()
        return [name for name in hosts if name not in self.nameless] or hosts

    def switch_levels(self) -> dict[str, int]:
        """A switch whose level is unknown counts as a leaf."""
        return {n.name: fabric_details(n).level or 0 for n in self.nodes if n.type != HOST}

    def nvlink_switches(self) -> set[str]:
        """The switches that stand for NVLink domains."""
        return {n.name for n in self.nodes if fabric_details(n).description == NVLINK_DOMAIN}


def host_torus(
    name: str, dims: Sequence[int], cells: Iterable[tuple[str, int]] | None
) -> HostTorus:
    """A checked HostTorus, from each host's name and cell."""
    if len(dims) > MAX_TORUS_DIMENSIONS or max(dims) > MAX_TORUS_LENGTH:
        raise TooLarge(
            f"the limit for a torus is {MAX_TORUS_DIMENSIONS} dimensions of {MAX_TORUS_LENGTH:,}"
        )
    hosts: dict[str, int] = {}
    holders: dict[int, str] = {}
    for member, cell in cells or ():
        if member in hosts:
            raise BadInput(f"the host {quoted(member)} is listed twice")
        if cell in holders:
            raise BadInput(f"{quoted(holders[cell])} and {quoted(member)} are in the same place")
        hosts[member], holders[cell] = cell, member
    return HostTorus(name, Grid.first_fastest(lengths(dims)), None if cells is None else hosts)


def narrowest(widths: Iterable[float | None]) -> float | None:
    """The bandwidth of a path, from those of its parts that are known."""
    return min(filter(None, widths), default=None)


def host(name: str, aliases: tuple[str, ...] = (), details: FabricDetails = _NO_DETAILS) -> Node:
    return Node(name, HOST, aliases, details=details)


def switch(name: str, details: FabricDetails, aliases: tuple[str, ...] = ()) -> Node:
    return Node(name, SWITCH, aliases, transit=True, details=details)
