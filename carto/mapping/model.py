"""The inputs and the result of a mapping. Each is also its own JSON."""

from collections.abc import Sequence
from typing import Annotated, Any, Protocol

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


class HostRecords(Protocol):
    """What mapping needs of a Cluster, which it may not import."""

    def record(self, name: str) -> Any: ...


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
        bool, Meta(description="Map onto sockets and caches too, by each host's own record")
    ] = False
    hosts_alike: Annotated[
        bool, Meta(description="As `within_hosts`, but every host is like the loaded one")
    ] = False


class HostShape(Struct, frozen=True):
    """The slots of hosts that are alike."""

    hosts: list[str]
    cpus: Annotated[list[str], Meta(description="The CPUs of each slot of such a host")]
    cores: Annotated[list[str | None], Meta(description="Open MPI's numbers, where certain")]
    assumed: Annotated[bool, Meta(description="Taken from one graph, not the hosts' own records")]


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
        list[str] | None, Meta(description="The CPUs of each slot of a host, if all have the same")
    ] = None
    cores: Annotated[
        list[str | None] | None, Meta(description="Open MPI's numbers for `cpus`, where certain")
    ] = None
    shapes: Annotated[
        list[HostShape] | None, Meta(description="With `within_hosts`, every host's CPUs")
    ] = None
