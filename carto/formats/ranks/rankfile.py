"""Open MPI's rankfile: a host and slots for each rank."""

import re
from collections.abc import Iterable, Sequence

from carto.errors import Infeasible, quoted

_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}")
_MISREAD = re.compile(r"rank|slots?|user[-_]?name|0[0-9]+")  # as a keyword, or as a number
_MAX_SLOT_TEXT = 63  # mpirun silently cuts off a longer list


def write(places: Sequence[tuple[str, str | int]], first_rank: int = 0) -> str:
    """A line for each (host, slots). By default mpirun reads slots as logical core indexes.

    >>> print(write([("n1.example.com", "0-3"), ("n2", 0)]), end="")
    rank 0=n1 slot=0-3
    rank 1=n2 slot=0
    """
    names = _short_names(host for host, _ in places)
    lines = []
    for rank, (host, slots) in enumerate(places, first_rank):
        if len(str(slots)) > _MAX_SLOT_TEXT:
            raise Infeasible(
                f"the slots of rank {rank}, {quoted(slots)}, are longer than the "
                f"{_MAX_SLOT_TEXT} characters that mpirun reads; bind it with carto run"
            )
        lines.append(f"rank {rank}={names[host]} slot={slots}\n")
    return "".join(lines)


def _short_names(hosts: Iterable[str]) -> dict[str, str]:
    """Open MPI 4 drops a host's domain, and 5 may refuse a name that has one."""
    owners: dict[str, str] = {}
    for host in dict.fromkeys(hosts):
        short = host if _ADDRESS.fullmatch(host) else host.partition(".")[0]
        if not _HOST.fullmatch(host) or _MISREAD.fullmatch(short):
            raise Infeasible(f"a rankfile cannot name the host {quoted(host)}")
        if owners.setdefault(short, host) != host:
            raise Infeasible(
                f"mpirun would take {quoted(owners[short])} and {quoted(host)} for one host, "
                "as a rankfile names hosts without their domain"
            )
    return {host: short for short, host in owners.items()}
