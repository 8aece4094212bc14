"""Picking one shape out of several."""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import astuple

from carto.errors import BadInput
from carto.integers import integers, listed, one_each, record
from carto.process.grid import lengths


class Proposal(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One rank's choice of topology, `topo`, and its costs, the most important first."""

    nvirt: int
    comm_vol: int = 0
    memuse: int = 0
    topo: int


def best(proposals: Iterable[Proposal | Mapping[str, int] | Iterable[int]]) -> int:
    """The `topo` of the least (nvirt, comm_vol, memuse, topo).

    >>> best([(1, 9, 0, 0), (1, 5, 7, 4), Proposal(nvirt=1, comm_vol=5, memuse=7, topo=2)])
    2
    """
    if not (given := listed(proposals, "proposals")):
        raise BadInput("proposals is empty, so none is best")
    return min(_ranking(one, f"proposals[{position}]") for position, one in enumerate(given))[-1]


def find(shape: Iterable[int], shapes: Iterable[Iterable[int]]) -> int:
    """The index of the first of `shapes` with the same lengths in the same order, or -1.

    >>> find([2, 3], [[3, 2], [2, 3]]), find([2, 3], [[6]])
    (1, -1)
    """
    wanted = lengths(shape, "lens")
    known = [
        lengths(s, f"shapes[{position}]") for position, s in enumerate(listed(shapes, "shapes"))
    ]
    return known.index(wanted) if wanted in known else -1


def _ranking(proposal: object, name: str) -> tuple[int, ...]:
    if isinstance(proposal, Proposal | Mapping):
        proposal = astuple(record(proposal, Proposal, name))
    return one_each(integers(proposal, name), name, 4, "of nvirt, comm_vol, memuse and topo")
