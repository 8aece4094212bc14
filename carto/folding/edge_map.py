"""Edge maps, which spread each dimension of a tensor over a topology, and morphing them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from carto.errors import BadInput
from carto.integers import MAX_LIST, check_answer_size, integer, listed, record, shown
from carto.process.grid import lengths


class ChainLink(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A link of a chain: physical, with `dim`, or `virtual`, which may only come last."""

    dim: Annotated[int | None, Meta(description="A dimension of the topology")] = None
    np: Annotated[int | None, Meta(description="Its length, which is checked if given")] = None
    virtual: Annotated[int | None, Meta(description="A factor that no ranks stand for")] = None


# One chain for each dimension of the tensor. An empty chain is unmapped.
EdgeMap = Iterable[Iterable[ChainLink | Mapping[str, int]]]


def free_dims(shape: Iterable[int], map_a: EdgeMap, map_b: EdgeMap = ()) -> list[int]:
    """The dimensions that neither map uses. `Topology.groups` gives their groups.

    >>> free_dims([2, 3, 4], [[ChainLink(dim=0)]], [[ChainLink(dim=2)]])
    [1]
    """
    lens = lengths(shape, "lens")
    chains = _chains(map_a, lens, "map_a") + _chains(map_b, lens, "map_b")
    used = {link.dim for chain in chains for link in chain}
    return [dim for dim in range(len(lens)) if dim not in used]


def can_morph(keep: Iterable[int], change: Iterable[int]) -> bool:
    """Whether merging runs of adjacent dimensions of `keep` gives `change`. Ones do not count.

    >>> can_morph([2, 3, 4], [6, 4]), can_morph([2, 3, 4], [4, 6])
    (True, False)
    """
    return _runs(lengths(keep, "keep"), lengths(change, "change")) is not None


def morph(new: Iterable[int], old: Iterable[int], edge_map: EdgeMap) -> list[list[ChainLink]]:
    """Restate a map over `old` in the dimensions of `new` that were merged into each.

    >>> morph([2, 3, 4], [6, 4], [[{"dim": 1}, {"virtual": 5}]])
    [[ChainLink(dim=2, np=4, virtual=None), ChainLink(dim=None, np=None, virtual=5)]]
    """
    fine, coarse = lengths(new, "new"), lengths(old, "old")
    if (runs := _runs(fine, coarse)) is None:
        raise BadInput(f"old, {list(coarse)}, is no merger of adjacent dimensions of {list(fine)}")
    parts = [
        [[link] if link.dim is None else runs[link.dim] for link in chain]
        for chain in _chains(edge_map, coarse, "edge_map")
    ]
    check_answer_size(sum(len(part) for chain in parts for part in chain), "links", MAX_LIST // 2)
    return [[link for part in chain for link in part] for chain in parts]


def _runs(fine: Sequence[int], coarse: Sequence[int]) -> list[list[ChainLink]] | None:
    """For each dimension of `coarse`, the dimensions of `fine` that merge into it."""
    waiting = [ChainLink(dim, length) for dim, length in enumerate(fine) if length > 1][::-1]
    runs = []
    for length in coarse:
        run, product = [], 1
        while waiting and product < length:
            run.append(waiting.pop())
            product *= run[-1].np or 1
        if product != length:
            return None
        runs.append(run)
    return None if waiting else runs


def _chains(edge_map: EdgeMap, lens: Sequence[int], name: str) -> list[list[ChainLink]]:
    chains = []
    for index, chain in enumerate(listed(edge_map, name)):
        given = listed(chain, f"{name}[{index}]")
        chains.append(
            [
                _checked(link, lens, f"{name}[{index}][{position}]", position == len(given) - 1)
                for position, link in enumerate(given)
            ]
        )
    return chains


def _checked(given: object, lens: Sequence[int], name: str, is_last: bool) -> ChainLink:
    link = record(given, ChainLink, name)
    if link.virtual is not None and link.dim is None and link.np is None:
        if not is_last:
            raise BadInput(f"{name} is virtual, so it must come last in its chain")
        return ChainLink(virtual=integer(link.virtual, f"{name}.virtual", 1))
    if link.dim is None or link.virtual is not None:
        raise BadInput(f"{name} needs either dim, with or without np, or virtual alone")
    dim = integer(link.dim, f"{name}.dim", 0, len(lens))
    if link.np is not None and integer(link.np, f"{name}.np") != lens[dim]:
        raise BadInput(f"{name}.np is {shown(link.np)}, but dimension {dim} is {lens[dim]:,} long")
    return ChainLink(dim, lens[dim])
