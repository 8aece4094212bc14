"""The best mapping so far."""

from carto.mapping.arrays import Array
from carto.mapping.lattice import Lattice
from carto.mapping.target import Target
from carto.mapping.traffic import Traffic


class Contest:
    def __init__(self, traffic: Traffic, target: Target, slots: Array) -> None:
        self.traffic, self.target = traffic, target
        self.slots, self.cost = slots, target.cost(traffic, slots)

    def enter(self, slots: Array) -> float:
        """Keep these slots if they cost less, by more than rounding could explain."""
        cost = self.target.cost(self.traffic, slots)
        if cost < self.cost * (1 - 1e-9):
            self.slots, self.cost = slots, cost
        return cost

    @property
    def settled(self) -> bool:
        """Whether all ranks that talk are as close as two slots can be."""
        target = self.target
        one_hop = isinstance(target.network, Lattice) and target.seats == 1 and not target.inside
        return self.cost <= (target.floor + one_hop) * (1 + 1e-9)
