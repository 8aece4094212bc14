"""A plan. It holds all that the output formats need, so that a client can write them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from carto.graph.model import PathClass

SlotUnit = Literal["core", "thread"]


class Rank(Struct, frozen=True, kw_only=True, gc=False):
    """What one rank gets."""

    rank: int
    cpus: Annotated[str, Meta(examples=["0-23,192-215"])]
    memory: Annotated[list[int], Meta(description="NUMA node ids")]
    gpus: list[str]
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
        Meta(description="A GPU's UUID, else its index in PCI order; a port's kernel name"),
    ]


class Plan(Struct, frozen=True, kw_only=True):
    """CPUs, memory, GPUs and NICs for each rank on one host."""

    hostname: str | None
    ranks: list[Rank]
    devices: Annotated[dict[str, Device], Meta(description="The ranks' GPUs and NICs, by name")]
    slot_unit: Annotated[SlotUnit, Meta(description="What the ranks' `slots` count")]
    notes: Annotated[list[str], Meta(description="Where the plan had to give way")]
