"""Fabrics without switches: tori and rings, whose hosts pass traffic on. All is by formula."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from carto.errors import BadInput, NotFound, TooLarge, quoted
from carto.fabric.cabling import HOST, Cabling, Lattice
from carto.fabric.network import Fabric, Placement, Spread, check_spread
from carto.fabric.select.torus import choose_cells
from carto.graph.details import FabricDetails
from carto.graph.graph import Graph, name_of
from carto.graph.model import Link, Neighbor, Node, Route
from carto.graph.paths.cost import PathCost
from carto.grid import Grid
from carto.integers import integer
from carto.words import Words, commas

if TYPE_CHECKING:
    import networkx

MAX_LISTED = 1 << 20

_NUMBERED = re.compile(r"node(0|[1-9][0-9]{0,17})")
_COORDS = re.compile(r"[0-9]{1,9}(?:,[0-9]{1,9})+")

Place = tuple[int, int]  # which lattice, and which of its cells


class LatticeFabric(Fabric):
    """Named hosts on one or more tori. Nothing joins one torus to another."""

    def __init__(self, lattices: list[Lattice]) -> None:
        self._lattices = lattices
        self._grids = [Grid.first_fastest(lattice.dims) for lattice in lattices]
        self._places: dict[str, Place] = {}
        for index, lattice in enumerate(lattices):
            for name, cell in (lattice.hosts or {}).items():
                if (first := self._places.setdefault(name, (index, cell))[0]) != index:
                    both = f"{quoted(lattices[first].name)} and {quoted(lattice.name)}"
                    raise BadInput(f"the host {quoted(name)} is on both {both}")
        self._hosts = {place: name for name, place in self._places.items()}
        super().__init__(Cabling(list(map(self._node, self._hosts)), lattices=lattices))

    def distance(self, source: str | Node, target: str | Node) -> Route:
        """The path covers one dimension after another, the shorter way round each."""
        source, target = self.find_node(source).name, self.find_node(target).name
        (index, cell), (other, goal) = self._place(source), self._place(target)
        if index != other:
            return Route(source, target, None, None, None, [])
        grid, cells = self._grids[index], [cell]
        for axis, length in enumerate(grid.dims):
            ahead = (grid.coordinate(goal, axis) - grid.coordinate(cell, axis)) % length
            for _ in range(min(ahead, length - ahead)):
                cells.append(grid.moved(cells[-1], axis, 1 if 2 * ahead <= length else -1))
        path = [self._name((index, cell)) for cell in cells]
        return Route(source, target, len(path) - 1, None, None, path)

    def hops(self, source: str, hosts: Iterable[str]) -> list[int | None]:
        start = self._place(self.find_node(source).name)
        return self._hops(start, map(self._place, self.host_names(hosts)))

    def spread(self, hosts: Iterable[str]) -> Spread:
        places = list(map(self._place, self.host_names(hosts)))
        rows = {place: row for row, place in enumerate(dict.fromkeys(places))}
        check_spread(len(rows))
        return Spread([rows[place] for place in places], [self._hops(row, rows) for row in rows])

    def placement(self, hosts: Iterable[str]) -> Placement | None:
        places = list(map(self._place, self.host_names(hosts)))
        if len({index for index, _ in places}) != 1:
            return None
        grid = self._grids[places[0][0]]
        return Placement(grid.dims, [tuple(grid.coords(cell)) for _, cell in places])

    def to_networkx(self) -> "networkx.DiGraph[str]":
        nodes = self.nodes()
        links = [
            Link(node.name, name, 1, "cable")
            for node in nodes
            for place in self._beside(self._place(node.name))
            if (name := self._name(place)) in self
        ]
        return Graph(nodes, links).to_networkx()

    def _choose(self, count: int, candidates: set[str] | None) -> list[str]:
        free: list[list[int]] = [[] for _ in self._lattices]
        for index, cell in self._hosts if candidates is None else map(self._place, candidates):
            free[index].append(cell)
        if count > (most := max(map(len, free))):
            raise self._shortage(count, sum(map(len, free)), most)
        _, index = min((len(cells), i) for i, cells in enumerate(free) if len(cells) >= count)
        cells = choose_cells(self._grids[index], count, free[index])
        return [self._name((index, cell)) for cell in cells]

    def _costs(self, start: Node, targets: Iterable[Node]) -> list[PathCost | None]:
        found = self._hops(self._place(start.name), (self._place(node.name) for node in targets))
        return [None if hops is None else PathCost(hops) for hops in found]

    def _hops(self, start: Place, places: Iterable[Place]) -> list[int | None]:
        grid = self._grids[start[0]]
        wrap = [True] * len(grid.dims)
        return [grid.hops(start[1], cell, wrap) if i == start[0] else None for i, cell in places]

    def _beside(self, place: Place) -> set[Place]:
        index, cell = place
        grid = self._grids[index]
        axes = range(len(grid.dims))
        return {(index, grid.moved(cell, axis, step)) for axis in axes for step in (1, -1)} - {
            place
        }

    def _place(self, name: str) -> Place:
        return self._places[name]

    def _name(self, place: Place) -> str:
        """A cell that holds no host goes by its position."""
        return self._hosts.get(place) or self._position_of(place)

    def _position_of(self, place: Place) -> str:
        coords = ",".join(map(str, self._grids[place[0]].coords(place[1])))
        return f"{self._lattices[place[0]].name}({coords})"

    def _node(self, place: Place) -> Node:
        details = FabricDetails(description=self._position_of(place))
        return Node(self._name(place), HOST, transit=True, details=details)


class NumberedTorus(LatticeFabric):
    """`torus:4x4x8`, whose hosts are node0 to node127. It stores none of them."""

    def __len__(self) -> int:
        return self._grids[0].size

    def __contains__(self, name: str) -> bool:
        match = _NUMBERED.fullmatch(name)
        return match is not None and int(match[1]) < self._grids[0].size

    def counts(self) -> dict[str, int]:
        return {HOST: len(self)}

    def find_node(self, name: str | Node) -> Node:
        """The host with this name, or at these coordinates: `1,2,3`."""
        name = name_of(name)
        wanted, grid = name.lower().replace(" ", ""), self._grids[0]
        if wanted in self:
            return self._node(self._place(wanted))
        if _COORDS.fullmatch(wanted):
            coords = list(map(int, wanted.split(",")))
            if len(coords) == len(grid.dims) and all(map(int.__lt__, coords, grid.dims)):
                return self._node((0, grid.rank(coords)))
        raise NotFound(
            f"no node is called {quoted(name)}; the hosts are node0 to node{len(self) - 1}"
        )

    def find_host(self, name: str | None = None, guids: Iterable[str] = ()) -> Node | None:
        short = (name or "").lower().partition(".")[0]
        return self.find_node(short) if short in self else None

    def nodes(self, type: Words = None) -> list[Node]:
        if not self._wants_hosts(commas(type)):
            return []
        _check_listed(len(self))
        return [self._node((0, cell)) for cell in range(len(self))]

    def distances(
        self, source: str | Node, type: Words = None, limit: int | None = None
    ) -> list[Neighbor]:
        limit = None if limit is None else integer(limit, "limit", 0)
        start = self._place(self.find_node(source).name)
        if not self._wants_hosts(commas(type)):
            return []
        _check_listed(count := len(self) - 1 if limit is None else min(limit, len(self) - 1))
        return list(islice(self._outwards(start), count))

    def _host_name(self, name: str) -> str:
        return name if name in self else super()._host_name(name)

    def _outwards(self, start: Place) -> Iterator[Neighbor]:
        inner, shell, distance = set[Place](), {start}, 0
        while shell:
            inner, shell = shell, set().union(*map(self._beside, shell)) - shell - inner
            distance += 1
            for place in sorted(shell):
                yield Neighbor(self._name(place), HOST, distance, None, None, True)

    def _choose(self, count: int, candidates: set[str] | None) -> list[str]:
        if candidates is not None:
            return super()._choose(count, candidates)
        if count > len(self):
            raise self._shortage(count, len(self), len(self))
        _check_listed(count)
        return [self._name((0, cell)) for cell in choose_cells(self._grids[0], count, None)]

    def _wants_hosts(self, type: str | None) -> bool:
        return HOST in (self._types(type or "") or [HOST])

    def _place(self, name: str) -> Place:
        return 0, int(name.removeprefix("node"))

    def _name(self, place: Place) -> str:
        return f"node{place[1]}"


def _check_listed(count: int) -> None:
    if count > MAX_LISTED:
        raise TooLarge(f"a list of {count:,} hosts is past the limit of {MAX_LISTED:,}")
