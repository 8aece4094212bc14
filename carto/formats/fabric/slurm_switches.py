"""Slurm's switches and blocks as cabling, whether topology.conf or topology.yaml declares them."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from msgspec import Struct

from carto import hostlist
from carto.budget import Budget
from carto.errors import BadInput, quoted
from carto.fabric.cabling import MAX_CABLES, Cable, Cabling, host, host_torus, switch
from carto.files import error_context
from carto.graph.details import FabricDetails

_DEFAULT_RUNS = (1, 2, 4, 8, 16)  # how many blocks Slurm joins at each level if no size is given


class Definition(Struct, frozen=True):
    """A switch, block or ring, and what is directly below it. `location` is for messages."""

    name: str
    location: str
    hosts: Sequence[str] = ()
    children: Sequence[str] = ()
    description: str | None = None


class HostLists:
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


def tree(switches: Sequence[Definition]) -> Cabling:
    """A host may be under several leaves, and a switch under several parents."""
    levels = _levels(by_name(switches))
    hosts = dict.fromkeys(name for definition in switches for name in definition.hosts)
    # In Slurm a switch may have the name of a host.
    names = {name: f"{name}@switch" if name in hosts else name for name in levels}
    nodes, cables = list(map(host, hosts)), []
    for definition in switches:
        name = names[definition.name]
        details = FabricDetails(description=definition.description, level=levels[definition.name])
        nodes.append(switch(name, details))
        below = dict.fromkeys([*definition.hosts, *map(names.__getitem__, definition.children)])
        cables += [Cable(name, lower) for lower in below]
    return Cabling(nodes, cables)


def blocks(bases: Sequence[Definition], sizes: Sequence[int]) -> Cabling:
    """Each block is a switch, and each larger size joins runs of neighbouring ones.

    Slurm places a job that is larger than every size on any blocks, so one switch joins the rest.
    """
    definitions = [
        Definition(base.name, base.location, base.hosts, description="block") for base in bases
    ]
    level = [
        (definition.name, definition.name, definition.name) for definition in definitions
    ]  # name, first and last block
    for smaller, size in pairwise(_block_sizes(bases, sizes)):
        if len(level) > 1:
            run = size // smaller
            runs = [level[start : start + run] for start in range(0, len(level), run)]
            level = [(f"{r[0][1]}..{r[-1][2]}:{size}", r[0][1], r[-1][2]) for r in runs]
            definitions += (
                Definition(
                    name, "the block sizes", (), [part[0] for part in parts], f"block of {size}"
                )
                for (name, _, _), parts in zip(level, runs, strict=True)
            )
    if len(level) > 1:
        name = f"{bases[0].name}..{bases[-1].name}"
        definitions.append(
            Definition(name, "the blocks", (), [part[0] for part in level], "all blocks")
        )
    return tree(definitions)


def _block_sizes(bases: Sequence[Definition], sizes: Sequence[int]) -> list[int]:
    """From the smallest up. Slurm's default starts from the first block that has hosts."""
    if not sizes:
        first = next((len(set(base.hosts)) for base in bases if base.hosts), 1)
        return [first * run for run in _DEFAULT_RUNS]
    if min(sizes) < 1:
        raise BadInput("a block size must be at least 1")
    for size in sizes:
        run, rest = divmod(size, sizes[0])
        if rest or run.bit_count() != 1:
            raise BadInput(f"block size {size} is not the size {sizes[0]} times a power of two")
    return sorted(set(sizes))


def rings(definitions: Sequence[Definition]) -> Cabling:
    tori = []
    for definition in by_name(definitions).values():
        if definition.hosts:
            with error_context(definition.location):
                cells = [(name, cell) for cell, name in enumerate(definition.hosts)]
                tori.append(host_torus(definition.name, [len(cells)], cells))
    return Cabling(tori=tori)


def by_name(definitions: Sequence[Definition]) -> dict[str, Definition]:
    found: dict[str, Definition] = {}
    for definition in definitions:
        if (first := found.setdefault(definition.name, definition)) is not definition:
            cause = f"{quoted(definition.name)} is already defined ({first.location})"
            raise BadInput(cause).at(definition.location)
    return found


def _levels(definitions: dict[str, Definition]) -> dict[str, int]:
    for definition in definitions.values():
        for child in definition.children:
            if child not in definitions:
                raise BadInput(
                    f"{definition.location}: the child switch {quoted(child)} is not defined"
                )
    levels: dict[str, int] = {}
    try:
        for name in TopologicalSorter(
            {n: u.children for n, u in definitions.items()}
        ).static_order():
            levels[name] = max(map(levels.__getitem__, definitions[name].children), default=-1) + 1
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise BadInput(
            f"{definitions[cycle[0]].location}: the switches form a cycle, not a tree: "
            f"{quoted(' > '.join(cycle), 200)}"
        ) from None
    return levels
