"""Any machine, in the one form that the methods work on: nodes with equally many slots."""

from collections.abc import Iterator, Sequence

import numpy as np

from carto.mapping.arrays import Array, run_starts
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.machines.tree import TreeNetwork
from carto.mapping.traffic import Traffic
from carto.process.factors import divisors

_CHUNK = 1 << 15  # pairs at a time, so that the temporary arrays stay in the CPU's cache


class Target:
    """Slot s is on node s // slots_per_node. `inside` groups the slots within a node.

    It lists those of one shape of node after another, and `shapes` gives each node's.
    `floor` is the part of the distance that any two slots have, which no mapping can change.
    """

    def __init__(
        self,
        network: TorusNetwork | TreeNetwork,
        slots_per_node: int,
        inside: TreeNetwork | None = None,
        floor: float = 0,
        shapes: Array | None = None,
    ) -> None:
        self.network, self.slots_per_node, self.inside, self.floor = (
            network,
            slots_per_node,
            inside,
            floor,
        )
        self.shapes = shapes
        self.size = network.count * slots_per_node
        self.required_slots: Array | None = None  # ascending; set if the ranks have no choice

    def locate(self, slots: Array) -> list[Array]:
        """Where slots are, in the form that `between` takes."""
        return [*self.network.locate(slots // self.slots_per_node), *self._inner_groups(slots)]

    def between(self, here: Sequence[Array], there: Sequence[Array]) -> Array:
        width = self.network.width
        apart = self.network.between(here[:width], there[:width])
        return apart + self.inside.between(here[width:], there[width:]) if self.inside else apart

    def distances(self, slots: Array) -> Array:
        """A table of those between every two of these slots."""
        where = self.locate(slots)
        return self.between([row[:, None] for row in where], where).astype(float)

    def cost(self, traffic: Traffic, slots: Array) -> float:
        """The weighted mean distance between ranks that talk; 0 if none do."""
        total = sum(float(costs.sum()) for costs in self._pair_costs(traffic, slots))
        return total / traffic.total + self.floor if traffic.total else 0.0

    def cost_by(self, traffic: Traffic, slots: Array, groups: Array) -> Array:
        """The weighted distances, summed by the group of each pair's first rank."""
        costs = np.concatenate(list(self._pair_costs(traffic, slots)))
        return np.bincount(groups[traffic.first], costs, groups.max() + 1)

    def tiers(self, slots: Array) -> list[tuple[Array, float]]:
        """From the top, each level's groups among ascending `slots`, and what a crossing costs.

        The groups of the last tier are cells. Exchanging two slots of a cell changes no cost.
        """
        inner = zip(
            self._inner_groups(slots), self.inside.costs if self.inside else (), strict=True
        )
        tiers: list[tuple[Array, float]] = []
        for groups, cost in [*self.network.tiers(slots // self.slots_per_node), *inner]:
            starts = run_starts(groups)
            if tiers and len(starts) == len(tiers[-1][0]):
                cost += tiers.pop()[1]
            tiers.append((starts, cost))
        return tiers[1:] if len(tiers) > 1 and len(tiers[0][0]) == 1 else tiers

    def compact(self, count: int) -> Array:
        """`count` slots that lie close together, ascending."""
        if self.required_slots is not None:
            return self.required_slots
        return self._spread(count, self.slots_per_node)

    def even(self, count: int) -> list[Array]:
        """Another choice of slots, if a few more nodes would hold equally many ranks each."""
        share = max(share for share in divisors(count) if share <= self.slots_per_node)
        spare = self.required_slots is None and count // share <= self.network.count
        fair = 0.6 * self.slots_per_node < share < self.slots_per_node < count
        return [self._spread(count, share)] if spare and fair else []

    def _pair_costs(self, traffic: Traffic, slots: Array) -> Iterator[Array]:
        where = self.locate(slots)
        for start in range(0, len(traffic.first), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            ends = traffic.first[chunk], traffic.second[chunk]
            apart = self.between(*([row.take(end) for row in where] for end in ends))
            yield apart * traffic.weights[chunk]

    def _spread(self, count: int, share: int) -> Array:
        node, offset = np.divmod(np.arange(count), share)
        return np.sort(
            self.network.compact(-(-count // share))[node] * self.slots_per_node + offset
        )

    def _inner_groups(self, slots: Array) -> list[Array]:
        if not self.inside:
            return []
        nodes, offsets = np.divmod(slots, self.slots_per_node)
        own = offsets if self.shapes is None else offsets + self.shapes[nodes] * self.slots_per_node
        return [slots - offsets + groups for groups in self.inside.locate(own)]
