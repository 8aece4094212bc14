"""Hosts' names as a launcher reads them. `file` says, for errors, what they go into."""

import re
from collections.abc import Iterable

from carto.errors import Infeasible, quoted

_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
_ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}")
_MISREAD = re.compile(r"rank|slots?|user[-_]?name|0[0-9]+")  # as a keyword, or as a number


def plain(host: str, file: str) -> str:
    """The name, if no shell or launcher can take it for an option, a pattern or a command."""
    if not _HOST.fullmatch(host):
        raise Infeasible(f"{file} cannot name the host {quoted(host)}")
    return host


def open_mpi_names(hosts: Iterable[str], file: str) -> dict[str, str]:
    """Open MPI 4 drops a host's domain, and 5 may refuse a name that has one."""
    owners: dict[str, str] = {}
    for host in dict.fromkeys(hosts):
        short = host if _ADDRESS.fullmatch(plain(host, file)) else host.partition(".")[0]
        if _MISREAD.fullmatch(short):
            raise Infeasible(f"{file} cannot name the host {quoted(host)}")
        if owners.setdefault(short, host) != host:
            raise Infeasible(
                f"mpirun would take {quoted(owners[short])} and {quoted(host)} for one host, "
                f"as {file} names hosts without their domain"
            )
    return {host: short for short, host in owners.items()}
