"""Placing ranks on a machine so that those that talk are close.

The methods need numpy and pymetis, which come with the `map` extra. They are imported on first
use, so everything else works without them.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count
from typing import TYPE_CHECKING

from carto.errors import Infeasible
from carto.integers import check_answer_size, integers
from carto.mapping.model import HostRecords, Hosts, Level, Machine, Mapping, Processes, Tree
from carto.mapping.request import AnyMachine, AnyProcesses, MappingRequest
from carto.process.cart import Cart

if TYPE_CHECKING:
    from carto.fabric.fabric import Fabric
    from carto.host.host import Host

__all__ = ["Hosts", "Level", "Machine", "Mapping", "Processes", "Tree", "map_ranks", "reorder"]


def map_ranks(
    processes: AnyProcesses,
    machine: AnyMachine,
    *,
    fabric: "Fabric | None" = None,
    host: "Host | HostRecords | None" = None,
    packed: bool = False,
) -> Mapping:
    """A slot for each rank of a Cart or ProcessGraph, on a Torus, a Tree or Hosts of `fabric`.

    Both may also be dictionaries, as in a request. `host` takes the mapping down to the sockets,
    NUMA nodes and caches of the Hosts: it is a Cluster with their records, or one Host that they
    are all like. `packed` keeps to the first slots.

    >>> from carto import Cart, Torus
    >>> mapping = map_ranks(Cart([4, 4]), Torus([2, 2, 4]))
    >>> mapping.cost, round(mapping.identity_cost, 2)
    (1.0, 1.17)
    """
    return _solve(MappingRequest(processes, machine, fabric, host), packed)


def reorder(
    processes: AnyProcesses,
    machine: AnyMachine,
    size: int | None = None,
    ranks: Iterable[int] | None = None,
    *,
    fabric: "Fabric | None" = None,
    host: "Host | HostRecords | None" = None,
) -> list[int | None]:
    """MPI's cart_map and graph_map, for a group of `size` processes on the machine's first slots.

    Gives each of `ranks` (all) its new rank, or None if it is left out. By default the group fills
    the machine; if it does not, its first processes are the ones that stay.
    """
    request = MappingRequest(processes, machine, fabric, host)
    size = request.group_size(size)
    if ranks is None:
        check_answer_size(size, "ranks")
    asked = range(size) if ranks is None else integers(ranks, "ranks", 0, size)
    slots = _solve(request, packed=size < request.slots).slots
    return list(map({slot: rank for rank, slot in enumerate(slots)}.get, asked))


def processes_for(cart: Cart, hosts: Sequence[str], fabric: "Fabric | None" = None) -> list[int]:
    """The process that takes each rank, where process p runs on hosts[p], one for each rank.

    >>> processes_for(Cart([4]), ["a", "b", "a", "b"])
    [0, 2, 1, 3]
    """
    hosts = hosts if fabric is None else fabric.host_names(hosts)
    counts = Counter(hosts)
    most = max(counts.values())
    machine = Tree([Level(len(counts), 1), Level(most, 0)])
    request = MappingRequest(cart, machine if fabric is None else Hosts([*counts], most), fabric)
    free = {host: count(index * most) for index, host in enumerate(counts)}
    return _solve(request, False, [next(free[host]) for host in hosts]).slots


def _solve(request: MappingRequest, packed: bool, seats: Sequence[int] = ()) -> Mapping:
    try:
        from carto.mapping.solve import solve
    except ModuleNotFoundError as error:
        raise Infeasible(
            f"mapping needs {error.name}, which is not installed",
            code="missing-extra",
            advice="run pip install 'carto-hw[map]'",
        ) from None
    return solve(request, packed, seats)
