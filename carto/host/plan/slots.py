"""Open MPI's numbers for CPUs: hwloc's logical indexes, counted within the launcher's cpuset."""

from collections.abc import Iterable, Sequence, Set

from carto.cpuset import format_list
from carto.host.host import Host
from carto.host.plan.cores import Core
from carto.host.plan.model import SlotUnit


class Slots:
    def __init__(
        self, host: Host, cores: Sequence[Core], cpuset: Set[int] | None, unit: SlotUnit | None
    ) -> None:
        seen = [sorted(core.threads if cpuset is None else core.threads & cpuset) for core in cores]
        if unit == "thread":
            seen = [[cpu] for cpus in seen for cpu in cpus]
        self._slots = list(filter(None, seen)) if _order_is_certain(host, cores, unit) else []
        self._of_cpu = {cpu: slot for slot, cpus in enumerate(self._slots) for cpu in cpus}

    def of(self, cpus: Sequence[int]) -> str | None:
        """None unless some slots are exactly these CPUs."""
        slots = {self._of_cpu.get(cpu, -1) for cpu in cpus}
        exact = -1 not in slots and sum(len(self._slots[slot]) for slot in slots) == len(cpus)
        return format_list(slots) if exact else None


def _uneven(cores: Iterable[Core]) -> bool:
    """Whether some cores have fewer threads online than others of their kind."""
    shapes = {(core.efficient, len(core.threads)) for core in cores}
    return len(shapes) > len({efficient for efficient, _ in shapes})


def _order_is_certain(host: Host, cores: Sequence[Core], unit: SlotUnit | None) -> bool:
    if host.has_warning("conflicting-groups"):
        return False  # hwloc drops one of the groups
    if sum(len(core.threads) for core in cores) != len(host.nodes("cpu")):
        return False
    # With a thread offline, some guests show cores at two depths. Open MPI then counts threads.
    return unit is not None or not _uneven(cores)
