"""Slurm's switches and blocks as cabling, whether topology.conf or topology.yaml declares them."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from msgspec import Struct

from carto import hostlist
from carto.budget import Budget
from carto.errors import BadInput, quoted
from carto.fabric.cabling import MAX_CABLES, Cable, Cabling, host, lattice, switch
from carto.files import naming
from carto.graph.details import FabricDetails


class Unit(Struct, frozen=True):
    """A switch, block or ring, and what is directly below it. `place` is for messages."""

    name: str
    place: str
    hosts: Sequence[str] = ()
    children: Sequence[str] = ()
    description: str | None = None


class Lists:
    """Expands the host lists of one file, and bounds their total."""

    def __init__(self) -> None:
        self._names = Budget(MAX_CABLES, "the lists add up to more than {} names")

    def expand(self, lists: str | list[str]) -> list[str]:
        names = hostlist.expand(lists)
        self._names.spend(len(names))
        return names

    def one(self, text: str) -> str:
        """The name of a switch, block or ring."""
        if len(names := self.expand(text)) != 1:
            raise BadInput(f"expected one name, but found {quoted(text)}")
        return names[0]


def tree(switches: Sequence[Unit]) -> Cabling:
    """A host may be under several leaves, and a switch under several parents."""
    levels = _levels(by_name(switches))
    hosts = dict.fromkeys(name for unit in switches for name in unit.hosts)
    # In Slurm a switch may have the name of a host.
    names = {name: f"{name}@switch" if name in hosts else name for name in levels}
    nodes, cables = list(map(host, hosts)), []
    for unit in switches:
        name = names[unit.name]
        details = FabricDetails(description=unit.description, level=levels[unit.name])
        nodes.append(switch(name, details))
        below = dict.fromkeys([*unit.hosts, *map(names.__getitem__, unit.children)])
        cables += [Cable(name, lower) for lower in below]
    return Cabling(nodes, cables)


def blocks(bases: Sequence[Unit], sizes: Sequence[int]) -> Cabling:
    """Each block is a switch, and each larger size joins runs of neighbouring ones.

    Blocks that no size joins stay unconnected: the file does not say what lies between them.
    """
    units = [Unit(base.name, base.place, base.hosts, description="block") for base in bases]
    level = [(unit.name, unit.name, unit.name) for unit in units]  # name, first and last block
    if any(size < 1 for size in sizes):
        raise BadInput("a block size must be at least 1")
    for smaller, size in pairwise(sizes):
        run, rest = divmod(size, smaller)
        if rest or run < 2 or run.bit_count() != 1:
            raise BadInput(f"block size {size} is not the size {smaller} times a power of two")
        if len(level) > 1:
            runs = [level[start : start + run] for start in range(0, len(level), run)]
            level = [(f"{r[0][1]}..{r[-1][2]}:{size}", r[0][1], r[-1][2]) for r in runs]
            units += (
                Unit(name, "the block sizes", (), [part[0] for part in parts], f"block of {size}")
                for (name, _, _), parts in zip(level, runs, strict=True)
            )
    return tree(units)


def rings(units: Sequence[Unit]) -> Cabling:
    lattices = []
    for unit in by_name(units).values():
        if unit.hosts:
            with naming(unit.place):
                cells = [(name, cell) for cell, name in enumerate(unit.hosts)]
                lattices.append(lattice(unit.name, [len(cells)], cells))
    return Cabling(lattices=lattices)


def by_name(units: Sequence[Unit]) -> dict[str, Unit]:
    found: dict[str, Unit] = {}
    for unit in units:
        if (first := found.setdefault(unit.name, unit)) is not unit:
            raise BadInput(f"{unit.place}: {quoted(unit.name)} is already defined ({first.place})")
    return found


def _levels(units: dict[str, Unit]) -> dict[str, int]:
    for unit in units.values():
        for child in unit.children:
            if child not in units:
                raise BadInput(f"{unit.place}: the child switch {quoted(child)} is not defined")
    levels: dict[str, int] = {}
    try:
        for name in TopologicalSorter({n: u.children for n, u in units.items()}).static_order():
            levels[name] = max(map(levels.__getitem__, units[name].children), default=-1) + 1
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise BadInput(
            f"{units[cycle[0]].place}: the switches form a cycle, not a tree: "
            f"{quoted(' > '.join(cycle), 200)}"
        ) from None
    return levels
