"""Any machine, in the one form that the methods work on: a network of equal nodes."""

from collections.abc import Sequence

import numpy as np

from carto.mapping.arrays import Array, run_starts
from carto.mapping.machines.hierarchy import Hierarchy
from carto.mapping.machines.lattice import Lattice
from carto.mapping.traffic import Traffic
from carto.process.factors import divisors

_CHUNK = 1 << 15  # pairs at a time, so that the temporary arrays stay in the CPU's cache


class Target:
    """Slot s is seat s % seats of node s // seats. `inside` groups the seats of a node.

    `floor` is the part of the distance that any two slots have, which no mapping can change.
    """

    def __init__(
        self,
        network: Lattice | Hierarchy,
        seats: int,
        inside: Hierarchy | None = None,
        floor: float = 0,
    ) -> None:
        self.network, self.seats, self.inside, self.floor = network, seats, inside, floor
        self.size = network.count * seats
        self.confined: Array | None = None  # the very slots that the ranks must take, ascending

    def locate(self, slots: Array) -> list[Array]:
        """Where slots are, in the form that `between` takes."""
        return [*self.network.locate(slots // self.seats), *self._inner_groups(slots)]

    def between(self, here: Sequence[Array], there: Sequence[Array]) -> Array:
        width = self.network.width
        apart = self.network.between(here[:width], there[:width])
        return apart + self.inside.between(here[width:], there[width:]) if self.inside else apart

    def cost(self, traffic: Traffic, slots: Array) -> float:
        """The weighted mean distance between ranks that talk; 0 if none do."""
        where, total = self.locate(slots), 0.0
        for start in range(0, len(traffic.first), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            ends = traffic.first[chunk], traffic.second[chunk]
            apart = self.between(*([row.take(end) for row in where] for end in ends))
            total += float((apart * traffic.weights[chunk]).sum())
        return total / traffic.total + self.floor if traffic.total else 0.0

    def tiers(self, slots: Array) -> list[tuple[Array, float]]:
        """From the top, each level's groups among ascending `slots`, and what a crossing costs.

        The groups of the last tier are cells: slots that it makes no difference to exchange.
        """
        inner = zip(
            self._inner_groups(slots), self.inside.costs if self.inside else (), strict=True
        )
        tiers: list[tuple[Array, float]] = []
        for groups, cost in [*self.network.tiers(slots // self.seats), *inner]:
            starts = run_starts(groups)
            if tiers and len(starts) == len(tiers[-1][0]):
                cost += tiers.pop()[1]
            tiers.append((starts, cost))
        return tiers[1:] if len(tiers) > 1 and len(tiers[0][0]) == 1 else tiers

    def compact(self, count: int) -> Array:
        """`count` slots that lie close together, ascending."""
        if self.confined is not None:
            return self.confined
        return self._spread(count, self.seats)

    def even(self, count: int) -> list[Array]:
        """Another choice of slots, if a few more nodes would hold equally many ranks each."""
        share = max(share for share in divisors(count) if share <= self.seats)
        spare = self.confined is None and count // share <= self.network.count
        fair = 0.6 * self.seats < share < self.seats < count
        return [self._spread(count, share)] if spare and fair else []

    def _spread(self, count: int, share: int) -> Array:
        node, seat = np.divmod(np.arange(count), share)
        return np.sort(self.network.compact(-(-count // share))[node] * self.seats + seat)

    def _inner_groups(self, slots: Array) -> list[Array]:
        if not self.inside:
            return []
        seats = slots % self.seats
        return [slots - seats + groups for groups in self.inside.locate(seats)]
