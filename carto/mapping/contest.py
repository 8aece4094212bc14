"""The best mapping so far, and the effort that may go into a better one."""

from carto.mapping.arrays import Array
from carto.mapping.machines.lattice import Lattice
from carto.mapping.machines.target import Target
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
    def least(self) -> float:
        """How close two slots can be."""
        target = self.target
        return target.floor + (isinstance(target.network, Lattice) and target.seats == 1)

    @property
    def settled(self) -> bool:
        return self.cost <= self.least * (1 + 1e-9)


def afford(wanted: int, budget: int, each: int) -> int:
    """How often to do something that takes `each` of a budget: at least once."""
    return max(1, min(wanted, budget // each))
