"""The best mapping so far, and the effort that may go into a better one."""

from carto.mapping.arrays import Array
from carto.mapping.machines.target import Target
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.traffic import Traffic


class BestMapping:
    def __init__(self, traffic: Traffic, target: Target, slots: Array) -> None:
        self.traffic, self.target = traffic, target
        self.slots, self.cost = slots, target.cost(traffic, slots)

    def offer(self, slots: Array) -> float:
        """Keeps these slots if they cost less by more than a rounding error. Gives their cost."""
        cost = self.target.cost(self.traffic, slots)
        if cost < self.cost * (1 - 1e-9):
            self.slots, self.cost = slots, cost
        return cost

    def take_tie(self, slots: Array) -> bool:
        """Keeps these slots unless they cost more. Returns whether it did."""
        if kept := self.offer(slots) <= self.cost * (1 + 1e-12):
            self.slots = slots
        return kept

    @property
    def lower_bound(self) -> float:
        """The least distance between two slots, which no mean can be below."""
        target = self.target
        if isinstance(target.network, TorusNetwork) and target.slots_per_node == 1:
            return target.floor + 1
        return target.floor

    @property
    def is_optimal(self) -> bool:
        return self.cost <= self.lower_bound * (1 + 1e-9)


def within_budget(wanted: int, budget: int, each: int) -> int:
    """`wanted` repeats of a step that costs `each`, or as many as fit the budget, at least 1."""
    return max(1, min(wanted, budget // each))
