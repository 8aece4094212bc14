"""Open MPI's rankfile: a host and slots for each rank."""

from collections.abc import Sequence

from carto.errors import Infeasible, quoted
from carto.formats.ranks.launcher_names import open_mpi_names

_MAX_SLOT_TEXT = 63  # mpirun silently cuts off a longer list


def write(places: Sequence[tuple[str, str | int]], first_rank: int = 0) -> str:
    """A line for each (host, slots). By default mpirun reads slots as logical core indexes.

    >>> print(write([("n1.example.com", "0-3"), ("n2", 0)]), end="")
    rank 0=n1 slot=0-3
    rank 1=n2 slot=0
    """
    names = open_mpi_names((host for host, _ in places), "a rankfile")
    lines = []
    for rank, (host, slots) in enumerate(places, first_rank):
        if len(str(slots)) > _MAX_SLOT_TEXT:
            raise Infeasible(
                f"the slots of rank {rank}, {quoted(slots)}, are longer than the "
                f"{_MAX_SLOT_TEXT} characters that mpirun reads; bind it with carto run"
            )
        lines.append(f"rank {rank}={names[host]} slot={slots}\n")
    return "".join(lines)
