"""The shape that CTF assumes for each kind of machine."""

from carto.errors import BadInput
from carto.folding.topology import Topology
from carto.integers import shown
from carto.process.factors import factorable, primes

KINDS = ("generic", "bgq", "bgp", "8d", "none")

# Blue Gene/P's partitions, by the power of two of their size.
_BGP = (
    (),
    (2,),
    (4,),
    (4, 2),
    (4, 4),
    (4, 4, 2),
    (4, 4, 4),
    (8, 4, 4),
    (8, 8, 4),
    (8, 8, 8),
    (16, 8, 8),
    (32, 8, 8),
    (32, 16, 8),
    (32, 32, 8),
    (32, 32, 16),
    (32, 32, 32),
)


def physical(np: int, machine: str = "generic") -> Topology:
    """The activated topology of `np` ranks. CTF's own names, such as TOPOLOGY_BGP, work too.

    >>> physical(12).lens, physical(512, "bgp").lens
    ((2, 2, 3), (8, 8, 8))
    """
    np = factorable(np, "np")
    kind = machine.strip().lower().removeprefix("topology_") if isinstance(machine, str) else None
    if kind not in (*KINDS, "no_topology"):
        raise BadInput(f"machine is {shown(machine)}; valid ones are {', '.join(KINDS)}")
    power = np.bit_length() - 1
    is_tabled = np == 1 << power and power < len(_BGP)
    if kind in ("none", "no_topology"):
        lens = [np]
    elif kind == "bgp" and is_tabled:
        lens = list(_BGP[power])
    elif kind == "8d" and is_tabled and power > 8:
        lens = [4] * (power - 8) + [2] * (16 - power)
    else:
        lens = primes(np)
    return Topology(lens, is_activated=True)
