"""The inputs and the result of a mapping. Each is also its own JSON."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from carto.process.cart import CartSpec
from carto.process.graph import ProcessGraphSpec
from carto.process.torus import TorusSpec


class Level(Struct, frozen=True, forbid_unknown_fields=True):
    """One level of a tree."""

    count: Annotated[int, Meta(description="The children of each node above", examples=[8])]
    cost: Annotated[
        float, Meta(description="Added between slots that differ at this level", examples=[50])
    ]


class Tree(Struct, frozen=True, forbid_unknown_fields=True):
    """Levels from the top. The slots are the leaves, from left to right."""

    levels: Sequence[Level]


class Hosts(Struct, frozen=True):
    """Hosts of a fabric, as a Slurm host list or as names. Slots fill one host after another."""

    hosts: str | Sequence[str]
    ranks_per_host: int = 1


class Processes(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Who talks to whom: a grid or a graph."""

    cart: CartSpec | None = None
    graph: ProcessGraphSpec | None = None


class Machine(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A torus, a tree, or hosts of the fabric. Beside a torus or tree, `hosts` only names them."""

    torus: TorusSpec | None = None
    tree: Tree | None = None
    hosts: Annotated[str | Sequence[str] | None, Meta(description="As in `n[01-16]`")] = None
    ranks_per_host: int | None = None
    within_hosts: Annotated[
        bool,
        Meta(description="Each host is like the loaded one: map onto its sockets and caches too"),
    ] = False


class Mapping(Struct, frozen=True, kw_only=True):
    """A slot for each rank. A cost is the weighted mean distance between ranks that talk."""

    slots: Annotated[list[int], Meta(examples=[[0, 1, 3, 2]])]
    cost: Annotated[float, Meta(examples=[1.0])]
    identity_cost: Annotated[float, Meta(description="With rank r on slot r", examples=[1.5])]
    hosts: Annotated[
        list[str] | None, Meta(description="Slot s is on hosts[s // ranks_per_host]")
    ] = None
    ranks_per_host: int | None = None
    cpus: Annotated[
        list[str] | None, Meta(description="With `within_hosts`, the CPUs of each slot of a host")
    ] = None
    cores: Annotated[
        list[str | None] | None, Meta(description="Open MPI's numbers for `cpus`, where certain")
    ] = None
