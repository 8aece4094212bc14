"""From each kind of machine to a Target, and between their two ways of numbering slots."""

from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from carto.errors import Infeasible, quoted
from carto.mapping.arrays import Array, components, inverse
from carto.mapping.machines.target import Target
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.machines.tree import SwitchedNetwork, TreeNetwork
from carto.mapping.model import HostRecords, HostShape, Tree
from carto.mapping.request import MappingRequest
from carto.process.grid import Grid
from carto.process.torus import Torus

if TYPE_CHECKING:
    from carto.fabric.fabric import Fabric
    from carto.host.host import Host

INSIDE_COST = 0.1  # for each of socket, NUMA node and cache; together less than one cable


class Layout(NamedTuple):
    """`inward` turns the caller's slot numbers into the target's, and `outward` back."""

    target: Target
    inward: Callable[[Array], Array] = np.asarray
    outward: Callable[[Array], Array] = np.asarray
    shapes: Sequence[HostShape] = ()  # if the hosts' graphs are known

    def of_processes(self, seats: Sequence[int]) -> "Layout":
        """For processes that run on these slots already: slot p becomes that of process p."""
        slots = self.inward(np.array(seats))
        order = slots.argsort()
        self.target.required_slots = ascending = slots[order]
        return Layout(self.target, slots.take, lambda own: order[ascending.searchsorted(own)])


def lay_out(request: MappingRequest, reach: int) -> Layout:
    """The default mapping keeps to the first `reach` slots."""
    if request.torus:
        return _torus(request.torus)
    if request.tree:
        return _tree(request.tree, reach)
    assert request.fabric is not None
    return _hosts(request.fabric, request.hosts or [], request.ranks_per_host or 1, request.host)


def _torus(torus: Torus) -> Layout:
    target = Target(TorusNetwork(torus.dims, torus.wraps), torus.ranks_per_node)
    theirs, ours = torus.grid, Torus(torus.dims, ranks_per_node=torus.ranks_per_node).grid
    if theirs.strides == ours.strides:
        return Layout(target)
    return Layout(
        target,
        lambda slots: ours.rank(theirs.coords(slots)),
        lambda slots: theirs.rank(ours.coords(slots)),
    )


def _tree(tree: Tree, ranks: int) -> Layout:
    counts, costs = [1], [0.0]
    for level in tree.levels:
        if level.count > 1:
            counts.append(level.count)
            costs.append(0.0)
        costs[-1] += level.cost  # a level of single children differs whenever the one above does
    if len(counts) == 1:
        counts, costs = [1, 1], [0.0, 0.0]
    *above, slots_per_node = counts
    # No good mapping reaches far past the first slots that would hold the ranks.
    nodes = np.arange(min(prod(above), 4 * -(-ranks // slots_per_node)), dtype=np.int32)
    levels = range(min(1, len(above) - 1), len(above))
    groups = [nodes // prod(above[level + 1 :]) for level in levels]
    return Layout(
        Target(TreeNetwork(groups, [costs[i] for i in levels]), slots_per_node, floor=costs[-1])
    )


def _hosts(
    fabric: "Fabric", names: list[str], slots_per_node: int, host: "Host | HostRecords | None"
) -> Layout:
    network: TorusNetwork | TreeNetwork
    if placement := fabric.placement(names):
        subset = Grid.first_fastest(placement.dims).rank(np.array(placement.coords).T)
        network = TorusNetwork(placement.dims, [True] * len(placement.dims), subset)
        host_order = np.arange(len(names))
    else:
        network, host_order = _switched(fabric, names)
    # Each row of `order` has the slots of one shape of host, as the target numbers them.
    shapes: list[HostShape] = []
    inside, order, kinds = None, None, np.zeros(len(names), int)
    if host is not None:
        shapes, kinds, inside, order = _insides(names, host, slots_per_node)

    def renumbering(hosts: Array, kinds: Array, within: Array | None) -> Callable[[Array], Array]:
        def renumber(slots: Array) -> Array:
            nodes, offsets = np.divmod(slots, slots_per_node)
            if within is not None:
                offsets = within[kinds[nodes], offsets]
            return np.asarray(hosts[nodes] * slots_per_node + offsets)

        return renumber

    target = Target(network, slots_per_node, inside, shapes=kinds[host_order])
    inward = renumbering(inverse(host_order), kinds, None if order is None else order.argsort(1))
    return Layout(target, inward, renumbering(host_order, kinds[host_order], order), shapes)


def _switched(fabric: "Fabric", names: list[str]) -> tuple[SwitchedNetwork, Array]:
    """Each distance that occurs gives a level: its groups are connected by steps that short."""
    spread = fabric.spread(names)
    rows, table = np.array(spread.group), np.array(spread.cables, np.float32)
    alone = np.flatnonzero(np.bincount(rows) == 1)
    table[alone, alone] = 0
    if np.isnan(table).any():
        one, other = (names[spread.group.index(row)] for row in np.argwhere(np.isnan(table))[0])
        raise Infeasible(f"the fabric has no path between {quoted(one)} and {quoted(other)}")
    reaches = np.unique(np.append(table, 0)).tolist()[::-1]
    levels = [components(table <= reach)[rows] for reach in reaches[1:-1]]
    groups, order = _nested([*levels, np.arange(len(names))])
    costs = (-np.diff(reaches)).tolist() or [0.0]
    return SwitchedNetwork(groups, costs, rows[order], table), order


def _insides(
    names: list[str], known: "Host | HostRecords", count: int
) -> tuple[list[HostShape], Array, TreeNetwork, Array]:
    """The shapes, that of each host, and the groups and the order of each shape's slots."""
    from carto.host.host import Host
    from carto.mapping.machines.shapes import Seats, seats_of

    numbers: dict[Seats, int] = {}
    kinds = [numbers.setdefault(seats, len(numbers)) for seats in seats_of(names, known, count)]
    shapes = [HostShape([], [*s.cpus], [*s.cores], isinstance(known, Host)) for s in numbers]
    for name, kind in zip(names, kinds, strict=True):
        shapes[kind].hosts.append(name)
    groups, orders = zip(*(_nested([*np.array(s.places).T]) for s in numbers), strict=True)
    inside = TreeNetwork([*np.hstack(groups)], [INSIDE_COST] * len(groups[0]))
    return shapes, np.array(kinds), inside, np.array(orders)


def _nested(levels: list[Array]) -> tuple[list[Array], Array]:
    """Sort things by their labels at each level, larger groups first, and number the groups."""
    groups, parents = [], np.zeros(len(levels[0]), int)
    for labels in levels:
        keys = np.stack([parents, labels], 1)
        _, which, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        keys = np.stack([parents, -sizes[which.ravel()], labels], 1)
        parents = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        groups.append(parents)
    order = parents.argsort(kind="stable")
    return [level[order] for level in groups], order
