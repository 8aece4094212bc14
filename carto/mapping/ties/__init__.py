"""Among mappings of one cost, moving towards the launcher's default, which is rank r on slot r.

A rank's home is its default slot. Each step is kept only if the true cost does not rise.
"""

from carto.mapping.best import BestMapping
from carto.mapping.machines.layout import Layout
from carto.mapping.machines.target import Target
from carto.mapping.machines.torus import TorusNetwork
from carto.mapping.ties.homing import exchange_hosts, send_home
from carto.mapping.ties.seating import Seating
from carto.mapping.ties.symmetry import transpose_grid, turn_torus

_HOMED_GRID = 4096  # ranks; in a larger grid, single swaps are slow to try and seldom free


def settle(best: BestMapping, layout: Layout, ranks_per_host: int | None) -> None:
    transpose_grid(best)
    turn_torus(best, layout)
    homed = not best.traffic.shape or best.traffic.size < _HOMED_GRID
    lone = isinstance(best.target.network, TorusNetwork) and best.target.slots_per_node == 1
    if lone and not homed:
        return
    seating = Seating(best, layout, ranks_per_host or best.target.slots_per_node)
    for tier in range(seating.host_tier + 1):
        seating.relabel(tier)
        if tier < seating.host_tier:
            seating.ascend(tier)
    if not _is_packed_torus(best.target):
        if homed:
            send_home(seating)
            seating.counted[: best.traffic.size] = True
            seating.relabel(seating.host_tier)
        exchange_hosts(seating)
    for tier in range(seating.host_tier, len(seating.starts)):
        if tier > seating.host_tier:
            seating.relabel(tier)
        seating.ascend(tier)


def _is_packed_torus(target: Target) -> bool:
    """There ranks keep their nodes, because the first release's `reorder` promises an answer."""
    whole = isinstance(target.network, TorusNetwork) and target.network.subset is None
    return whole and target.required_slots is not None
