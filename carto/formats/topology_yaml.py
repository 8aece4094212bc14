"""Reading Slurm's topology.yaml, which holds several topologies of the same hosts."""

import re
from math import prod
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from carto.errors import BadInput, TooLarge, quoted
from carto.fabric.wiring import Lattice, Wiring, lattice
from carto.files import naming
from carto.formats.slurm_switches import Lists, Unit, blocks, by_name, rings, tree
from carto.grid import Grid

MAX_DEPTH = 32
MAX_VALUES = 1 << 20  # an alias counts as all the values that it stands for

_SIGN = re.compile(
    r"""^[ \t]*(?:---|%YAML|[-\[{ \t]*["']?(?:topology|cluster_default)["']?[ \t]*:)""", re.M
)
_KINDS = ("tree", "block", "flat", "ring", "torus3d")

Names = str | list[str]
Length = Annotated[int, Meta(ge=1)]
Offset = Annotated[int, Meta(ge=0)]


class _Strict(Struct, forbid_unknown_fields=True):
    """A misspelled `nodes` would otherwise lose hosts without a word."""


class _Switch(_Strict):
    switch: str
    children: Names = ""
    nodes: Names = ""


class _Block(_Strict):
    block: str
    nodes: Names = ""


class _Ring(_Strict):
    ring: str
    nodes: Names = ""


class _Dims(_Strict):
    x: Length
    y: Length
    z: Length


class _Anchor(_Strict):
    x: Offset = 0
    y: Offset = 0
    z: Offset = 0


class _Region(_Strict):
    dims: _Dims
    anchor: _Anchor = msgspec.field(default_factory=_Anchor)
    nodes: Names = ""


class _Torus(_Strict):
    name: str
    dims: _Dims
    nodes: Names = ""
    regions: list[_Region] = []
    placements: Any = None


class _Tree(Struct):
    switches: list[_Switch]


class _Blocks(_Strict):
    blocks: list[_Block]
    block_sizes: list[int] = []


class _Rings(Struct):
    rings: list[_Ring]


class _Tori(Struct):
    toruses: list[_Torus]


class _Topology(Struct):
    topology: str
    cluster_default: str = "false"
    tree: _Tree | None = None
    block: _Blocks | None = None
    flat: str | dict[str, Any] = "false"
    ring: _Rings | None = None
    torus3d: _Tori | None = None


def recognizes(text: str) -> bool:
    return _SIGN.search(text, 0, 1 << 20) is not None


def read(text: str, name: str | None = None) -> Wiring:
    """The topology of this name; or the cluster's default; or the first."""
    try:
        topologies = msgspec.convert(_parse(text) or [], list[_Topology], strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"not a list of Slurm topologies: {str(error)[:200]}") from None
    if not topologies:
        raise BadInput("it defines no topology")
    chosen = [
        t for t in topologies if (t.topology == name if name else _is_true(t.cluster_default))
    ]
    if name and not chosen:
        valid = ", ".join(quoted(topology.topology) for topology in topologies[:20])
        raise BadInput(f"no topology is called {quoted(name)}; it has {valid}")
    return _wiring((chosen or topologies)[0], topologies, Lists())


def _wiring(topology: _Topology, everything: list[_Topology], lists: Lists) -> Wiring:
    def expand(names: Names) -> list[str]:
        return lists.expand(names if isinstance(names, str) else ",".join(names))

    def unit(kind: str, name: str, hosts: Names, children: Names = "") -> Unit:
        with naming(place := f"{kind} {quoted(name)}"):
            return Unit(lists.one(name), place, expand(hosts), expand(children))

    with naming(f"topology {quoted(topology.topology)}"):
        parts = (topology.tree, topology.block, topology.ring, topology.torus3d)
        if sum(part is not None for part in parts) + _is_flat(topology) != 1:
            raise BadInput(f"it must have exactly one of {', '.join(_KINDS)}")
        if topology.tree:
            switches = topology.tree.switches
            return tree([unit("switch", s.switch, s.nodes, s.children) for s in switches])
        if topology.block:
            bases = [unit("block", block.block, block.nodes) for block in topology.block.blocks]
            return blocks(bases, topology.block.block_sizes)
        if topology.ring:
            return rings([unit("ring", ring.ring, ring.nodes) for ring in topology.ring.rings])
        if topology.torus3d:
            tori = topology.torus3d.toruses
            by_name([unit("torus", torus.name, "") for torus in tori])
            return Wiring(
                lattices=[
                    _lattice(torus, [expand(r.nodes) for r in _regions(torus)]) for torus in tori
                ]
            )
        # A flat topology lists no hosts, and says that all are equally near.
        others = [_wiring(other, [], lists) for other in everything if not _is_flat(other)]
        if not (hosts := [name for wiring in others for name in wiring.host_names()]):
            raise BadInput("it is flat, and nothing in the file names a host")
        return tree([Unit(lists.one(topology.topology), "flat", hosts, description="flat")])


def _regions(torus: _Torus) -> list[_Region]:
    if torus.nodes and torus.regions:
        raise BadInput(f"torus {quoted(torus.name)} has both nodes and regions")
    return torus.regions or [_Region(torus.dims, nodes=torus.nodes)]


def _lattice(torus: _Torus, hosts: list[list[str]]) -> Lattice:
    whole = Grid.first_fastest(msgspec.structs.astuple(torus.dims))
    cells: list[tuple[str, int]] = []
    with naming(f"torus {quoted(torus.name)}"):
        for region, names in zip(_regions(torus), hosts, strict=True):
            anchor, dims = map(msgspec.structs.astuple, (region.anchor, region.dims))
            if any(a + d > w for a, d, w in zip(anchor, dims, whole.dims, strict=True)):
                raise BadInput(f"the region at {anchor} does not fit in it")
            if len(names) > prod(dims):
                raise BadInput(f"{len(names):,} hosts do not fit in {prod(dims):,} places")
            part, corner = Grid.first_fastest(dims), whole.rank(anchor)
            cells += ((name, corner + whole.rank(part.coords(i))) for i, name in enumerate(names))
        return lattice(torus.name, whole.dims, cells)


def _is_true(word: str) -> bool:
    return word.lower() in ("true", "yes", "on", "y", "t", "1")


def _is_flat(topology: _Topology) -> bool:
    return isinstance(topology.flat, dict) or _is_true(topology.flat)


def _parse(text: str) -> object:
    """Every scalar stays text, so that a host called 010 or `no` keeps its name."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        values, sizes = 0, dict[str | None, int]()
        opened: list[tuple[str | None, int]] = []  # each open collection's anchor and start
        for event in yaml.parse(text, loader):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, values))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = opened.pop()
                sizes[anchor] = values - start
            values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if len(opened) > MAX_DEPTH:
                raise TooLarge(f"it nests deeper than the limit of {MAX_DEPTH} levels")
            if values > MAX_VALUES:
                raise TooLarge(f"it expands to more than the limit of {MAX_VALUES:,} values")
        return _without_nulls(yaml.load(text, loader), MAX_DEPTH)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise BadInput(f"{f'line {mark.line + 1}: ' if mark else ''}not YAML: {cause}") from None


def _without_nulls(value: object, depth: int) -> object:
    """Also applies merge keys (`<<: *anchor`), which a loader of plain text leaves alone."""
    if depth < 0:
        raise TooLarge(f"it nests deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, list):
        return [_without_nulls(item, depth - 1) for item in value]
    if not isinstance(value, dict):
        return value
    own = {k: _without_nulls(v, depth - 1) for k, v in value.items() if v not in ("", "~", "null")}
    return {**own.pop("<<"), **own} if isinstance(own.get("<<"), dict) else own  # type: ignore[dict-item]
