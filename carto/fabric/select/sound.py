"""Which hosts `select` may take: sound compute nodes, as long as there are enough of them."""

from collections.abc import Callable, Set
from contextlib import suppress
from math import inf

from carto.errors import Infeasible
from carto.fabric.check import Inspection

Choose = Callable[[set[str] | None], list[str]]


def sound_hosts(
    inspection: Inspection,
    candidates: set[str] | None,
    choose: Choose,
    span: Callable[[list[str]], int | None],
    unsound: Set[str],
) -> list[str]:
    """`choose` takes the most compact of some hosts. The `unsound` have faults of their own."""
    free = candidates  # whoever names a host means it to run jobs
    if free is None:
        free = set(inspection.connections.cabling.schedulable()) - inspection.service_hosts
    for allowed in free - inspection.faulty - unsound, free:
        with suppress(Infeasible):
            chosen = choose(allowed)
            if not inspection.starved.isdisjoint(chosen):
                # A leaf that lacks an uplink is slower, but not as slow as one more level.
                with suppress(Infeasible):
                    fed = choose(allowed - inspection.starved)
                    return min(fed, chosen, key=lambda hosts: span(hosts) or inf)
            return chosen
    return choose(candidates)
