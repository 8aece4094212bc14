"""Checking a request and its size, before anything is allocated for it."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from carto import hostlist
from carto.errors import BadInput, Infeasible, TooLarge, quoted
from carto.integers import integer, listed, shown
from carto.mapping.model import HostRecords, Hosts, Level, Machine, Processes, Tree
from carto.process.cart import Cart, CartSpec
from carto.process.graph import ProcessGraph, ProcessGraphSpec
from carto.process.grid import lengths
from carto.process.group import group_size
from carto.process.torus import Torus, TorusSpec
from carto.process.weights import checked_weight

if TYPE_CHECKING:
    from carto.fabric.fabric import Fabric
    from carto.host.host import Host

MAX_RANKS = 1 << 21
MAX_GRAPH_RANKS = 1 << 20
MAX_PAIRS = 1 << 24  # entries of a graph's `edges`, or a grid's ranks times its dimensions
MAX_SLOTS = 1 << 24

AnyProcesses = CartSpec | ProcessGraphSpec | Processes | dict[str, Any]
AnyMachine = TorusSpec | Tree | Hosts | Machine | dict[str, Any]

T = TypeVar("T")


class MappingRequest:
    """Exactly one of `torus`, `tree` and `fabric` is set."""

    def __init__(
        self,
        processes: AnyProcesses,
        machine: AnyMachine,
        fabric: "Fabric | None" = None,
        host: "Host | HostRecords | None" = None,
    ) -> None:
        self.processes = _processes(processes)
        machine = _machine(machine)
        self.torus = machine.torus.build() if machine.torus else None
        self.tree = _tree(machine.tree) if machine.tree else None
        self.hosts = None if machine.hosts is None else _names(machine.hosts)
        self.fabric: Fabric | None = None
        self.host = host
        self.ranks_per_host = None
        within_hosts = machine.within_hosts or machine.hosts_alike
        if machine.ranks_per_host is not None:
            self.ranks_per_host = integer(machine.ranks_per_host, "ranks_per_host", 1)
        if self.torus or self.tree:
            self.slots = self._count_slots()
            if within_hosts or host is not None:
                raise BadInput("a host graph refines hosts of a fabric, not a torus or a tree")
        else:
            self.slots = self._use_fabric(fabric, within_hosts)
        self._check_distinct_hosts()
        _check_limit("the machine has", self.slots, "slots", MAX_SLOTS)
        if self.processes.size > self.slots:
            raise Infeasible(f"{self.processes.size:,} ranks do not fit in {self.slots:,} slots")

    def group_size(self, size: int | None) -> int:
        """`size`, checked as a number of processes that run on the machine and hold the ranks."""
        size = self.slots if size is None else group_size(size, self.processes.size)
        if size > self.slots:
            raise Infeasible(f"{shown(size)} processes do not fit in {self.slots:,} slots")
        return size

    def _use_fabric(self, fabric: "Fabric | None", within_hosts: bool) -> int:
        """Looks the hosts up on the fabric, and gives the number of their slots."""
        if fabric is None:
            raise Infeasible("hosts need the fabric that they are on")
        if within_hosts and self.host is None:
            raise Infeasible("within_hosts needs a host graph or a cluster")
        self.fabric = fabric
        self.hosts = fabric.scheduler_names(self.hosts or [])
        self.ranks_per_host = self.ranks_per_host or 1
        return len(self.hosts) * self.ranks_per_host

    def _check_distinct_hosts(self) -> None:
        """On a fabric, `n1` and `n1.example` are a repeat too."""
        names = self.fabric.host_names(self.hosts or []) if self.fabric else self.hosts
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise BadInput(f"hosts names {quoted(repeated[0])} more than once")

    def _count_slots(self) -> int:
        """The slots of a torus or tree. If hosts are named, they share these equally."""
        levels = self.tree.levels if self.tree else ()
        slots = self.torus.size if self.torus else prod(level.count for level in levels)
        if self.hosts is None:
            if self.ranks_per_host:
                raise BadInput("ranks_per_host goes with hosts; a torus has ranks_per_node")
            return slots
        count = len(self.hosts)
        self.ranks_per_host = self.ranks_per_host or max(slots // count, 1)
        if count * self.ranks_per_host != slots:
            raise BadInput(
                f"the machine has {slots:,} slots, which is not {count:,} hosts "
                f"of {shown(self.ranks_per_host)}"
            )
        if self.torus and not _numbers_by_node(self.torus, count):
            raise BadInput("hosts must name each node of the torus, and its order must end in T")
        return slots


def check_graph_size(ranks: int, edges: int) -> None:
    _check_limit("the graph has", ranks, "ranks", MAX_GRAPH_RANKS)
    _check_limit("the graph has", edges, "edge entries", MAX_PAIRS)


def _numbers_by_node(torus: Torus, hosts: int) -> bool:
    return hosts == torus.nodes and (torus.ranks_per_node == 1 or torus.grid.strides[-1] == 1)


def _processes(given: AnyProcesses) -> Cart | ProcessGraph:
    if not isinstance(given, CartSpec | ProcessGraphSpec):
        both = _converted(given, Processes, "processes")
        if not (either := both.cart or both.graph) or (both.cart and both.graph):
            raise BadInput("processes must hold exactly one of cart and graph")
        given = either
    if isinstance(given, CartSpec):
        cart = given.build()
        _check_limit("the grid has", cart.size, "ranks", MAX_RANKS)
        pairs = cart.size * sum(length > 1 for length in cart.dims)
        _check_limit("the grid has", pairs, "ranks times dimensions", MAX_PAIRS)
        return cart
    graph = given if isinstance(given, ProcessGraph) else given.build()
    check_graph_size(graph.size, graph.nedges)
    if not graph.size:
        raise BadInput("a graph without nodes cannot be mapped")
    return graph


def _machine(given: AnyMachine) -> Machine:
    if isinstance(given, TorusSpec):
        return Machine(torus=given)
    if isinstance(given, Tree):
        return Machine(tree=given)
    if isinstance(given, Hosts):
        return Machine(hosts=given.hosts, ranks_per_host=given.ranks_per_host)
    machine = _converted(given, Machine, "machine")
    if (machine.torus and machine.tree) or (machine.torus or machine.tree or machine.hosts) is None:
        raise BadInput(
            "machine must hold a torus, a tree or hosts, and not both a torus and a tree"
        )
    return machine


def _converted(given: object, kind: type[T], name: str) -> T:
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise BadInput(f"{name}: {error}") from None


def _tree(tree: Tree) -> Tree:
    levels = _converted(tree.levels, list[Level], "levels")
    if not levels:
        raise BadInput("a tree needs at least one level")
    counts = lengths([level.count for level in levels], "the tree's counts")
    costs = [checked_weight(level.cost, f"levels[{i}].cost") for i, level in enumerate(levels)]
    return Tree(list(map(Level, counts, costs)))


def _names(hosts: str | Sequence[str]) -> list[str]:
    if not isinstance(hosts, str):
        hosts = ",".join(map(str, listed(hosts, "hosts", hostlist.MAX_HOSTS)))
    if not (names := hostlist.expand(hosts)):
        raise BadInput("the host list is empty")
    return names


def _check_limit(subject: str, count: int, things: str, limit: int) -> None:
    if count > limit:
        raise TooLarge(f"{subject} {shown(count)} {things}; the limit for mapping is {limit:,}")
