"""A plan. It holds all that the output formats need, so that a client can write them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from carto.errors import Infeasible
from carto.graph.model import PathClass

SlotUnit = Literal["core", "thread"]
GpuIds = Literal["uuid", "index"]
_Names = Annotated[tuple[str, ...], Meta(max_length=1024)]

NO_CORES = (
    "this source does not tell which CPUs form cores, so no rank can get whole ones; "
    "plan on the machine itself or on a capture of it"
)


class InUse(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """What other jobs have on a host. A core is in use if one of its CPUs is."""

    gpus: Annotated[_Names, Meta(description="By name, PCI address or UUID")] = ()
    nics: Annotated[_Names | None, Meta(description="By default, those next to the GPUs")] = None
    cpus: Annotated[str, Meta(max_length=65_536, examples=["0-23"])] | None = None


class Rank(Struct, frozen=True, kw_only=True, gc=False):
    """What one rank gets."""

    rank: int
    cpus: Annotated[
        str | None, Meta(description="Null if the source tells no cores", examples=["0-23,192-215"])
    ]
    memory: Annotated[list[int], Meta(description="NUMA node ids")]
    gpus: Annotated[list[str], Meta(description="Also accelerators, and partitions as gpu0.3")]
    nics: list[str]
    cpu_class: Annotated[
        PathClass | None, Meta(description="The worst path from one of its CPUs to one of its GPUs")
    ]
    gpu_class: Annotated[
        PathClass | None, Meta(description="The worst path among its GPUs; SELF for one GPU")
    ]
    nic_class: Annotated[
        PathClass | None,
        Meta(description="The worst path from a GPU, or else a CPU, to the NICs chosen for it"),
    ]
    slots: Annotated[
        str | None, Meta(description="Open MPI's logical numbers for `cpus`, if any are certain")
    ]


class Device(Struct, frozen=True, kw_only=True):
    """How other programs know a GPU or NIC."""

    type: str
    pci: str | None
    vendor_id: str | None
    selector: Annotated[
        str | None,
        Meta(description="A GPU's UUID, else its runtime's index; a port's kernel name"),
    ]
    protocol: Annotated[str | None, Meta(description="Of an RDMA port")] = None
    netdev: Annotated[str | None, Meta(description="Of an RDMA port")] = None


class Plan(Struct, frozen=True, kw_only=True):
    """CPUs, memory, GPUs and NICs for each rank on one host."""

    hostname: str | None
    ranks: list[Rank]
    devices: Annotated[dict[str, Device], Meta(description="The ranks' GPUs and NICs, by name")]
    slot_unit: Annotated[SlotUnit, Meta(description="What the ranks' `slots` count")]
    gpu_class: Annotated[
        PathClass | None, Meta(description="The worst path among the GPUs of all ranks")
    ] = None
    gpu_ids: Annotated[GpuIds, Meta(description="What the GPUs' selectors were asked to be")] = (
        "uuid"
    )
    notes: Annotated[list[str], Meta(description="Where the plan had to give way")]


def cpus_of(rank: Rank) -> str:
    """For whatever binds a rank."""
    if rank.cpus is None:
        raise Infeasible(NO_CORES)
    return rank.cpus
