"""Fabrics without switches: tori and rings, whose hosts forward traffic. Distances are computed."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import TYPE_CHECKING, NamedTuple

from carto.errors import BadInput, NotFound, TooLarge, quoted
from carto.fabric.cabling import HOST, Cabling
from carto.fabric.fabric import Fabric, Placement, Spread, check_spread
from carto.fabric.host_names import short_name
from carto.fabric.select.torus import choose_cells
from carto.graph.details import FabricDetails
from carto.graph.graph import Graph, name_of
from carto.graph.model import Link, Neighbor, Node, Route
from carto.graph.paths.cost import PathCost
from carto.integers import integer
from carto.process.grid import Grid
from carto.words import Words, commas

if TYPE_CHECKING:
    import networkx

MAX_LISTED = 1 << 20

_NUMBERED = re.compile(r"node(0|[1-9][0-9]{0,17})")
_COORDS = re.compile(r"[0-9]{1,9}(?:,[0-9]{1,9})+")


class _Cell(NamedTuple):
    torus: int  # an index into the fabric's tori
    number: int


class TorusFabric(Fabric):
    """Named hosts on one or more tori. Nothing joins one torus to another."""

    def __init__(self, cabling: Cabling) -> None:
        self._tori = tori = cabling.tori
        self._cells: dict[str, _Cell] = {}
        for index, torus in enumerate(tori):
            for name, number in (torus.hosts or {}).items():
                if (first := self._cells.setdefault(name, _Cell(index, number)).torus) != index:
                    both = f"{quoted(tori[first].name)} and {quoted(torus.name)}"
                    raise BadInput(f"the host {quoted(name)} is on both {both}")
        self._hosts = {cell: name for name, cell in self._cells.items()}
        super().__init__(Cabling(list(map(self._node, self._hosts)), tori=tori))

    @cached_property
    def computed_nodes(self) -> int:
        return sum(torus.grid.size for torus in self._tori) - len(self._cells)

    @cached_property
    def longest_computed_path(self) -> int:
        return max(sum(torus.grid.dims) // 2 for torus in self._tori)

    def distance(self, source: str | Node, target: str | Node) -> Route:
        source, target = self.find_node(source).name, self.find_node(target).name
        start, end = self._cell(source), self._cell(target)
        if start.torus != end.torus:
            return Route(source, target, None, None, None, [])
        numbers = self._grid(start).path(start.number, end.number)
        path = [self._name(_Cell(start.torus, number)) for number in numbers]
        return Route(source, target, len(path) - 1, None, None, path)

    def hops(self, source: str, hosts: Iterable[str]) -> list[int | None]:
        start = self._cell(self.find_node(source).name)
        return self._hops(start, map(self._cell, self.host_names(hosts)))

    def spread(self, hosts: Iterable[str]) -> Spread:
        cells = list(map(self._cell, self.host_names(hosts)))
        rows = {cell: row for row, cell in enumerate(dict.fromkeys(cells))}
        check_spread(len(rows))
        return Spread([rows[cell] for cell in cells], [self._hops(row, rows) for row in rows])

    def span(self, hosts: Iterable[str]) -> int:
        """That of the box around them."""
        if (placed := self.placement(hosts)) is None:
            return 0
        span = 0
        for length, along in zip(placed.dims, zip(*placed.coords, strict=True), strict=True):
            used = sorted(set(along))
            gap = max(b - a for a, b in pairwise([*used, used[0] + length]))
            span += min(length - gap, length // 2)
        return span

    def placement(self, hosts: Iterable[str]) -> Placement | None:
        cells = list(map(self._cell, self.host_names(hosts)))
        if len({cell.torus for cell in cells}) != 1:
            return None
        grid = self._grid(cells[0])
        return Placement(grid.dims, [tuple(grid.coords(cell.number)) for cell in cells])

    def to_networkx(self) -> "networkx.DiGraph[str]":
        nodes = self.nodes()
        links = [
            Link(node.name, name, 1, "cable")
            for node in nodes
            for cell in self._neighbors(self._cell(node.name))
            if (name := self._name(cell)) in self
        ]
        return Graph(nodes, links).to_networkx()

    def most_compact(self, count: int, candidates: set[str] | None) -> list[str]:
        """On the torus with the fewest free hosts that has enough."""
        free: list[list[int]] = [[] for _ in self._tori]
        for cell in self._hosts if candidates is None else map(self._cell, candidates):
            free[cell.torus].append(cell.number)
        if count > (most := max(map(len, free))):
            raise self._shortage(count, sum(map(len, free)), most)
        _, index = min((len(cells), i) for i, cells in enumerate(free) if len(cells) >= count)
        numbers = choose_cells(self._tori[index].grid, count, free[index])
        return [self._name(_Cell(index, number)) for number in numbers]

    def _costs(self, start: Node, targets: Iterable[Node]) -> list[PathCost | None]:
        found = self._hops(self._cell(start.name), (self._cell(node.name) for node in targets))
        return [None if hops is None else PathCost(hops) for hops in found]

    def _hops(self, start: _Cell, cells: Iterable[_Cell]) -> list[int | None]:
        grid = self._grid(start)
        wrap = [True] * len(grid.dims)
        return [
            grid.hops(start.number, cell.number, wrap) if cell.torus == start.torus else None
            for cell in cells
        ]

    def _neighbors(self, cell: _Cell) -> set[_Cell]:
        return {_Cell(cell.torus, number) for number in self._grid(cell).neighbors(cell.number)}

    def _grid(self, cell: _Cell) -> Grid:
        return self._tori[cell.torus].grid

    def _cell(self, name: str) -> _Cell:
        return self._cells[name]

    def _name(self, cell: _Cell) -> str:
        """A cell that holds no host is named by its description."""
        return self._hosts.get(cell) or self._description(cell)

    def _description(self, cell: _Cell) -> str:
        coords = ",".join(map(str, self._grid(cell).coords(cell.number)))
        return f"{self._tori[cell.torus].name}({coords})"

    def _node(self, cell: _Cell) -> Node:
        details = FabricDetails(description=self._description(cell))
        return Node(self._name(cell), HOST, transit=True, details=details)


class NumberedTorus(TorusFabric):
    """`torus:4x4x8`, whose hosts are node0 to node127. They are computed, and never stored."""

    def __len__(self) -> int:
        return self._tori[0].grid.size

    def __contains__(self, name: str) -> bool:
        match = _NUMBERED.fullmatch(name)
        return match is not None and int(match[1]) < self._tori[0].grid.size

    def counts(self) -> dict[str, int]:
        return {HOST: len(self)}

    def find_node(self, name: str | Node) -> Node:
        """The host with this name, or at these coordinates: `1,2,3`."""
        name = name_of(name)
        wanted, grid = name.lower().replace(" ", ""), self._tori[0].grid
        if wanted in self:
            return self._node(self._cell(wanted))
        if _COORDS.fullmatch(wanted):
            coords = list(map(int, wanted.split(",")))
            if len(coords) == len(grid.dims) and all(map(int.__lt__, coords, grid.dims)):
                return self._node(_Cell(0, grid.rank(coords)))
        raise NotFound(
            f"no node is called {quoted(name)}; the hosts are node0 to node{len(self) - 1}"
        )

    def find_host(self, name: str | None = None, guids: Iterable[str] = ()) -> Node | None:
        short = short_name(name or "")
        return self.find_node(short) if short in self else None

    def nodes(self, type: Words = None) -> list[Node]:
        if not self._wants_hosts(commas(type)):
            return []
        _check_listed(len(self))
        return [self._node(_Cell(0, number)) for number in range(len(self))]

    def distances(
        self, source: str | Node, type: Words = None, limit: int | None = None
    ) -> list[Neighbor]:
        limit = None if limit is None else integer(limit, "limit", 0)
        start = self._cell(self.find_node(source).name)
        if not self._wants_hosts(commas(type)):
            return []
        _check_listed(count := len(self) - 1 if limit is None else min(limit, len(self) - 1))
        return list(islice(self._outwards(start), count))

    def _host_name(self, name: str) -> str:
        return name if name in self else super()._host_name(name)

    def _outwards(self, start: _Cell) -> Iterator[Neighbor]:
        """The other hosts, nearest first."""
        neighbors = self._grid(start).neighbors
        inner, shell, distance = set[int](), {start.number}, 0
        while shell:
            inner, shell = shell, set().union(*map(neighbors, shell)) - shell - inner
            distance += 1
            for number in sorted(shell):
                yield Neighbor(self._name(_Cell(0, number)), HOST, distance, None, None, True)

    def most_compact(self, count: int, candidates: set[str] | None) -> list[str]:
        if candidates is not None:
            return super().most_compact(count, candidates)
        if count > len(self):
            raise self._shortage(count, len(self), len(self))
        _check_listed(count)
        return [
            self._name(_Cell(0, number)) for number in choose_cells(self._tori[0].grid, count, None)
        ]

    def _wants_hosts(self, type: str | None) -> bool:
        return HOST in (self._types(type or "") or [HOST])

    def _cell(self, name: str) -> _Cell:
        return _Cell(0, int(name.removeprefix("node")))

    def _name(self, cell: _Cell) -> str:
        return f"node{cell.number}"


def _check_listed(count: int) -> None:
    if count > MAX_LISTED:
        raise TooLarge(f"a list of {count:,} hosts is past the limit of {MAX_LISTED:,}")
