"""A mapping, as each launcher takes it."""

from collections.abc import Iterator

from carto.errors import Infeasible, quoted
from carto.formats.ranks import rankfile as rankfiles
from carto.hostlist import expand
from carto.mapping.model import Mapping

_RANKS_PER_LINE = 16


def rankfile(mapping: Mapping) -> str:
    """For mpirun. Without a host graph, a host's slot k is its core k."""
    cores = {host: shape.cores for shape in mapping.shapes or () for host in shape.hosts}
    places: list[tuple[str, str | int]] = []
    for host, seat in _places(mapping, "a rankfile"):
        own = mapping.cores or cores.get(host)
        if (slot := own[seat] if own else seat) is None:
            raise Infeasible(f"Open MPI's core numbers are not certain on {host}; see carto plan")
        places.append((host, slot))
    return rankfiles.write(places)


def srun(mapping: Mapping) -> str:
    """SLURM_HOSTFILE for `srun --distribution=arbitrary`: the host of each rank."""
    for host in mapping.hosts or ():
        if "*" in host or expand(host, 2) != [host]:  # Slurm reads n1*2 as n1 twice
            raise Infeasible(f"a Slurm host file cannot name the host {quoted(host)}")
    return "".join(f"{host}\n" for host, _ in _places(mapping, "a Slurm host file"))


def mpich(mapping: Mapping) -> str:
    """Cray's MPICH_RANK_ORDER: the rank on each slot, a host to a line.

    >>> print(mpich(Mapping(slots=[1, 2, 0], cost=1, identity_cost=2)), end="")
    2,0,1
    """
    slots = mapping.slots
    if max(slots) >= len(slots):
        raise Infeasible('MPICH_RANK_ORDER cannot leave a slot empty; ask with "packed": true')
    ranks = list(map(str, sorted(range(len(slots)), key=slots.__getitem__)))
    width = mapping.ranks_per_host or _RANKS_PER_LINE
    return "".join(",".join(ranks[i : i + width]) + "\n" for i in range(0, len(ranks), width))


def _places(mapping: Mapping, file: str) -> Iterator[tuple[str, int]]:
    hosts, seats = mapping.hosts, mapping.ranks_per_host
    if not (hosts and seats):
        raise Infeasible(f"{file} needs host names; give hosts beside the torus or tree")
    return ((hosts[slot // seats], slot % seats) for slot in mapping.slots)
