"""What the probes and every importer report: plain facts, with no weights yet."""

from collections.abc import Sequence

from msgspec import Struct

from carto.budget import Budget
from carto.errors import TooLarge
from carto.graph.details import (
    CacheDetails,
    CoreDetails,
    MemoryDetails,
    PciDetails,
    PortDetails,
    SocketDetails,
)
from carto.host.system import System
from carto.host.warning import HostWarning

NVSWITCH = "nvswitch"  # the far end of a GpuLink that goes to any of the host's switches
MAX_MEMORY_NODES = 1024  # as in Linux
MAX_LISTED_CPUS = 1 << 21
MAX_DEPTH = 64  # PCI bridges above a function


def efficiency_cores(strengths: Sequence[int]) -> list[bool]:
    """The weakest, if they are far below the rest. Favoured cores differ by a few percent only.

    >>> efficiency_cores([5000, 4900, 3600]), efficiency_cores([5000, 4900])
    ([False, False, True], [False, False])
    """
    weakest = min(strengths, default=0)
    hybrid = weakest < 0.8 * max(strengths, default=0)
    return [hybrid and strength < 1.1 * weakest for strength in strengths]


def check_memory_nodes(count: int) -> None:
    if count > MAX_MEMORY_NODES:
        raise TooLarge(f"there are more than the limit of {MAX_MEMORY_NODES:,} NUMA nodes")


def cpu_budget() -> Budget:
    """For the sets of CPUs that one input lists. A machine lists each CPU a few times."""
    return Budget(MAX_LISTED_CPUS, "the lists of CPUs add up to more than {} ids")


class CpuGroup(Struct):
    """A core, a cache or a socket."""

    cpus: frozenset[int]
    details: CoreDetails | CacheDetails | SocketDetails


class MemoryNode(Struct):
    id: int
    cpus: frozenset[int] | None  # None: it has CPUs, but the source does not say which
    details: MemoryDetails = MemoryDetails()


class PciFunction(Struct, kw_only=True):
    """A bridge or an endpoint. Its class decides its type, unless `details` is a GPU's."""

    address: str
    root: str  # pci0000:00
    parent: str | None = None  # the bridge above it; None directly on the root
    numa: tuple[int, ...] | None = None  # the nodes it is local to; None if unknown
    cpus: frozenset[int] | None = None  # those it is local to, if only a part of its node's
    details: PciDetails = PciDetails()
    name: str | None = None  # the kernel's name for a drive
    aliases: tuple[str, ...] = ()
    whole_switch: bool = False  # one record stands for a switch and its downstream ports
    same_chip: tuple[str, ...] = ()  # of a switch: the others that are parts of one chip with it
    subsystem: str | None = None  # vendor and device of the board, as 15b3:0087


class Port(Struct, kw_only=True):
    name: str
    type: str  # ethernet, infiniband or rdma
    functions: tuple[str, ...] = ()  # the PCI addresses that carry it; a bond has several
    numa: tuple[int, ...] | None = None  # used only if it has no PCI function
    aliases: tuple[str, ...] = ()
    details: PortDetails = PortDetails()
    board: str | None = None  # an RDMA device's board_id, which tells cards of one chip apart
    cable: str | None = None  # equal for the functions that feed one physical port


class GpuLink(Struct, frozen=True):
    """NVLink or xGMI, one way. Links between the same ends add up."""

    source: str  # a GPU's PCI address
    target: str  # another's, or NVSWITCH, in which case the way back is implied
    kind: str  # nvlink or xgmi
    bandwidth_gbps: float | None  # of all `count` links together
    count: int | None = 1


class Inventory(Struct, kw_only=True):
    hostname: str | None = None
    cpus: frozenset[int] = frozenset()  # the online ones; other records may name offline ones
    groups: list[CpuGroup] = []
    memory: list[MemoryNode] = []
    pci: list[PciFunction] = []
    ports: list[Port] = []
    gpu_links: list[GpuLink] | None = None  # None: there was no way to see them
    unseen_links: set[str] = set()  # the GPUs whose links are not among those
    # The GPUs that have a link of their own to the processor, and its Gb/s.
    processor_links: dict[str, float | None] = {}
    system: System | None = None
    nvlink_domain: str | None = None
    warnings: list[HostWarning] = []
