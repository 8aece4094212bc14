"""Placing ranks on a machine so that those that talk are close. numpy loads on first use."""

from typing import TYPE_CHECKING, Any

from carto.mapping.model import Hosts, Level, Machine, Mapping, Processes, Tree
from carto.mapping.problem import AnyMachine, AnyProcesses, Problem

if TYPE_CHECKING:
    from carto.fabric.network import Fabric
    from carto.host.host import Host

__all__ = ["Hosts", "Level", "Machine", "Mapping", "Processes", "Tree", "map_ranks", "reorder"]


def map_ranks(
    processes: AnyProcesses,
    machine: AnyMachine,
    *,
    fabric: "Fabric | None" = None,
    host: "Host | None" = None,
    packed: bool = False,
) -> Mapping:
    """A slot for each rank of a Cart or ProcessGraph, on a Torus, a Tree or Hosts of `fabric`.

    Both may also be dictionaries, as in a request. `host` describes each of the Hosts, and takes
    the mapping down to their sockets, NUMA nodes and caches. `packed` keeps to the first slots.

    >>> from carto import Cart, Torus
    >>> mapping = map_ranks(Cart([4, 4]), Torus([2, 2, 4]))
    >>> mapping.cost, round(mapping.identity_cost, 2)
    (1.0, 1.17)
    """
    return _solve(Problem(processes, machine, fabric, host), packed)


def reorder(
    processes: AnyProcesses, machine: AnyMachine, size: int | None = None, **places: Any
) -> list[int | None]:
    """MPI's cart_map and graph_map, for a group of `size` processes on the machine's first slots.

    The new rank of each process, or None if it is left out. By default the group fills the machine.
    """
    problem = Problem(processes, machine, **places)
    size = problem.group_size(size)
    ranks: list[int | None] = [None] * size
    for rank, slot in enumerate(_solve(problem, size < problem.slots).slots):
        ranks[slot] = rank
    return ranks


def _solve(problem: Problem, packed: bool) -> Mapping:
    from carto.mapping.solve import solve

    return solve(problem, packed)
