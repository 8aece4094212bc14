"""Where a process may run."""

from carto.cpuset import format_list
from carto.errors import Infeasible, NotFound


def affinity(pid: int) -> str:
    import psutil

    try:
        return format_list(psutil.Process(pid).cpu_affinity())
    except psutil.NoSuchProcess:
        raise NotFound(f"no process {pid} is visible in carto's PID namespace") from None
    except psutil.AccessDenied:
        raise Infeasible(f"carto may not read the affinity of process {pid}") from None
