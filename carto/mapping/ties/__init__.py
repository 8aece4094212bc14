"""Among mappings of one cost, moving towards the launcher's default, which is rank r on slot r."""

from carto.mapping.best import BestMapping
from carto.mapping.machines.layout import Layout
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.ties.seating import Seating


def settle(best: BestMapping, layout: Layout) -> None:
    if isinstance(best.target.network, TorusNetwork) and best.target.slots_per_node == 1:
        return
    seating = Seating(best, layout)
    for tier in range(len(seating.starts)):
        seating.relabel(tier)
        seating.ascend(tier)
