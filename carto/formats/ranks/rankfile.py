"""Open MPI's rankfile: a host and slots for each rank."""

import re
from collections.abc import Iterable

from carto.errors import Infeasible, quoted

_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_MAX_SLOT_TEXT = 63  # mpirun silently cuts off a longer list


def write(places: Iterable[tuple[str, str | int]], first_rank: int = 0) -> str:
    """A line for each (host, slots). By default mpirun reads slots as logical core indexes.

    >>> print(write([("n1", "0-3"), ("n2", 0)]), end="")
    rank 0=n1 slot=0-3
    rank 1=n2 slot=0
    """
    lines = []
    for rank, (host, slots) in enumerate(places, first_rank):
        if not _HOST.fullmatch(host):
            raise Infeasible(f"a rankfile cannot name the host {quoted(host)}")
        if len(str(slots)) > _MAX_SLOT_TEXT:
            raise Infeasible(
                f"the slots of rank {rank}, {quoted(slots)}, are longer than the "
                f"{_MAX_SLOT_TEXT} characters that mpirun reads; bind it with carto run"
            )
        lines.append(f"rank {rank}={host} slot={slots}\n")
    return "".join(lines)
