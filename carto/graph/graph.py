"""An immutable weighted graph, and the questions that any such graph answers."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from math import inf
from typing import TYPE_CHECKING, ClassVar

from carto.errors import BadInput, NotFound, TooLarge, quoted
from carto.graph.model import Link, Matrix, Neighbor, Node, PathClass, Route, links_between, trouble
from carto.graph.names import Names
from carto.graph.paths import Router, weighted_router
from carto.graph.paths.cost import NO_COST, PathCost, extender
from carto.integers import integer
from carto.words import Words, commas, split_commas

if TYPE_CHECKING:
    import networkx

MAX_MATRIX_CELLS = 1 << 20


class Graph:
    """The base of Host and Fabric.

    Methods take a Node wherever they take a name, and types as a list or a comma-separated string,
    in any letter case.
    """

    # Subclasses say which words a type filter takes, and how their kinds of link rank.
    TYPE_WORDS: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    LINK_RANKS: ClassVar[Mapping[str, int]] = {}

    def __init__(
        self, nodes: Iterable[Node], links: Sequence[Link], *, free_form: bool = False
    ) -> None:
        self._nodes = {node.name: node for node in nodes}
        self._names = Names(self._nodes)
        self._extend = extender(self.LINK_RANKS)
        self.links = links
        self.free_form = free_form  # an author chose the types and weights

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, name: str) -> bool:
        """Whether a node has exactly this name."""
        return name in self._nodes

    def find_node(self, name: str | Node) -> Node:
        """The node with this name or alias."""
        return self._names.find(name_of(name))

    def nodes(self, type: Words = None) -> list[Node]:
        """The nodes of these types, or all of them, in graph order."""
        if not (type := commas(type)).strip(", "):
            return list(self._nodes.values())
        held = [self._by_type[word] for word in self._types(type) if word in self._by_type]
        if len(held) == 1:
            return list(held[0])
        return sorted((node for nodes in held for node in nodes), key=self._position)

    def counts(self) -> dict[str, int]:
        return dict(Counter(node.type for node in self._nodes.values()))

    def distance(self, source: str | Node, target: str | Node) -> Route:
        """The lightest path from one node to another."""
        start, end = self.find_node(source), self.find_node(target)
        source, target, usable = start.name, end.name, start.usable and end.usable
        reason = None if usable else _reason(start, end)
        path = self._router.path(source, target)
        if path is None:
            return Route(source, target, None, self._classify(None), None, [], usable, reason)
        cost = reduce(self._extend, path, NO_COST)
        names = [source, *[link.target for link in path]]
        path_class, gbps = self._classify(cost), cost.bandwidth_gbps
        return Route(source, target, cost.weight, path_class, gbps, names, usable, reason)

    def distances(
        self, source: str | Node, type: Words = None, limit: int | None = None
    ) -> list[Neighbor]:
        """Every other node of these types, nearest first and unreachable ones last."""
        limit = None if limit is None else integer(limit, "limit", 0)
        start = self.find_node(source)
        targets = [node for node in self.nodes(type) if node.name != start.name]
        costs = self._costs(start, targets)
        weights = [cost.weight if cost else inf for cost in costs]
        order = sorted(range(len(targets)), key=weights.__getitem__)[:limit]
        return [self._neighbor(targets[index], costs[index]) for index in order]

    def nearest(self, source: str | Node | Iterable[str], type: Words = None) -> list[Neighbor]:
        """All usable nodes that tie for nearest to `source`, or to any of several."""
        names = [source] if isinstance(source, str | Node) else source
        starts = {node.name: node for node in map(self.find_node, names)}
        targets = [node for node in self._offered(type) if node.name not in starts]
        least, best = inf, dict[int, PathCost]()
        for name in self._unlike(starts, targets):
            for index, cost in enumerate(self._costs(starts[name], targets)):
                if cost and cost.weight <= least:
                    if cost.weight < least:
                        least, best = cost.weight, {}
                    best.setdefault(index, cost)
        return [self._neighbor(targets[index], best[index]) for index in sorted(best)]

    def axes(self, rows: Words, columns: Words) -> tuple[list[Node], list[Node]]:
        """The nodes of a matrix's rows and columns; by default, all."""
        sources = self._select(rows) if rows else self.nodes()
        targets = self._select(columns) if columns else sources
        if len(sources) * len(targets) > MAX_MATRIX_CELLS:
            raise TooLarge(
                f"{len(sources):,} rows by {len(targets):,} columns is past the limit of "
                f"{MAX_MATRIX_CELLS:,} cells"
            )
        return sources, targets

    def matrix(self, rows: Words = None, columns: Words = None) -> Matrix:
        """From each row to each column. Both are comma-separated types or names."""
        sources, targets = self.axes(rows, columns)
        distance, classes = [], []
        for source in sources:
            costs = self._costs(source, targets)
            distance.append([cost.weight if cost else None for cost in costs])
            class_of = {cost: self._classify(cost) for cost in set(costs)}
            classes.append([class_of[cost] for cost in costs])
        return Matrix(
            [node.name for node in sources],
            [node.name for node in targets],
            distance,
            classes,
            [node.cpus for node in sources],
            [node.numa for node in sources],
            _gpu_links(sources, targets),
            {node.name: trouble(node) for node in (*sources, *targets) if not node.usable},
        )

    def to_networkx(self) -> "networkx.DiGraph[str]":
        """An independent copy, with each Node as the attribute `node`."""
        import networkx

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from((name, {"node": node}) for name, node in self._nodes.items())
        for link in self.links:
            graph.add_edge(
                link.source,
                link.target,
                weight=link.weight,
                kind=link.kind,
                bandwidth_gbps=link.bandwidth_gbps,
            )
        return graph

    def _classify(self, cost: PathCost | None) -> PathClass | None:
        return None

    def _offered(self, type: Words) -> list[Node]:
        return [node for node in self.nodes(type) if node.usable]

    def _unlike(self, starts: Collection[str], targets: Iterable[Node]) -> Iterable[str]:
        """The starts that are worth measuring from."""
        return starts

    def _costs(self, start: Node, targets: Iterable[Node]) -> list[PathCost | None]:
        return self._router.costs(start.name, [node.name for node in targets])

    def _neighbor(self, node: Node, cost: PathCost | None) -> Neighbor:
        distance, bandwidth = (cost.weight, cost.bandwidth_gbps) if cost else (None, None)
        return Neighbor(
            node.name, node.type, distance, self._classify(cost), bandwidth, node.usable
        )

    def _types(self, words: str) -> set[str]:
        types: set[str] = set()
        for word in split_commas(words.lower()):
            if not (self._is_type(word) or self.free_form):
                raise BadInput(f"unknown type {quoted(word)}; {self._valid_types()}")
            types.update(self.TYPE_WORDS.get(word, ()), [word])
        return types

    def _select(self, words: Words) -> list[Node]:
        chosen: dict[str, Node] = {}
        for word in dict.fromkeys(split_commas(words)):
            try:
                found = self.nodes(word) if self._is_type(word.lower()) else [self.find_node(word)]
            except NotFound as error:
                if word[-1].isdigit():  # `gpu9` was meant as a name, but `gpus` as a type
                    raise
                raise BadInput(f"{error}; nor is it a type: {self._valid_types()}") from None
            chosen.update((node.name, node) for node in found)
        return list(chosen.values())

    def _is_type(self, word: str) -> bool:
        return word in self.TYPE_WORDS or word in self._by_type

    def _valid_types(self) -> str:
        return f"valid types are {', '.join({**self.TYPE_WORDS, **self._by_type})}"

    def _position(self, node: Node) -> int:
        return self._positions[node.name]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self._nodes)}

    @cached_property
    def _by_type(self) -> dict[str, list[Node]]:
        index: dict[str, list[Node]] = {}
        for node in self._nodes.values():
            index.setdefault(node.type.lower(), []).append(node)
        return index

    @cached_property
    def _router(self) -> Router:
        return weighted_router(self._nodes, self.links, self._extend)


def _reason(*ends: Node) -> str:
    return ", and ".join(dict.fromkeys(f"{n.name} is {trouble(n)}" for n in ends if not n.usable))


def _gpu_links(sources: Sequence[Node], targets: Sequence[Node]) -> dict[str, dict[str, int]]:
    rows, columns = ([node for node in axis if node.type == "gpu"] for axis in (sources, targets))
    return {
        row.name: {c.name: n for c in columns if c is not row and (n := links_between(row, c))}
        for row in rows
    }


def name_of(node: str | Node) -> str:
    return node.name if isinstance(node, Node) else node
