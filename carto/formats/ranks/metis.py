"""METIS's graph files: a header, then a line of neighbours for each vertex, counted from 1."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from carto.errors import BadInput, quoted
from carto.mapping.request import check_graph_size
from carto.process.graph import ProcessGraphSpec

_HEADER = re.compile(r"([0-9]{1,18})\s+([0-9]{1,18})(?:\s+([01]{1,3})(?:\s+([0-9]{1,4}))?)?")


class _Header(Struct, frozen=True):
    vertices: int
    edges: int
    format: str | None
    skipped: int  # the numbers that start each line: the vertex's size and weights
    weighted: bool  # each neighbour is followed by the edge's weight


def read(text: str) -> ProcessGraphSpec:
    """Sizes and weights of vertices are passed over, as each rank takes one slot.

    >>> read("3 2 001\\n2 5\\n1 5 3 7\\n2 7\\n")
    ProcessGraphSpec(index=[1, 3, 4], edges=[1, 0, 2, 1], weights=[5, 5, 7, 7])
    """
    numbered = enumerate(map(str.strip, text.split("\n")), 1)
    lines = ((number, line) for number, line in numbered if not line.startswith("%"))
    header = _header(lines)
    size, pairs, skipped, weighted = header.vertices, header.edges, header.skipped, header.weighted
    check_graph_size(size, 2 * pairs)
    index: list[int] = []
    edges: list[int] = []
    weights: list[int] = []
    for number, line in _vertex_lines(list(lines), size):
        values = _numbers(number, line)
        if len(values) < skipped or (len(values) - skipped) % (1 + weighted):
            raise BadInput(f"line {number}: format {header.format} needs a weight that is missing")
        neighbors = values[skipped :: 1 + weighted]
        if neighbors and not 1 <= min(neighbors) <= max(neighbors) <= size:
            raise BadInput(f"line {number}: a neighbour is outside 1..{size}")
        edges += [neighbor - 1 for neighbor in neighbors]
        weights += values[skipped + 1 :: 2] if weighted else ()
        index.append(len(edges))
    if len(edges) != 2 * pairs:
        raise BadInput(
            f"the header's {pairs:,} edges need {2 * pairs:,} neighbours, not {len(edges):,}"
        )
    _check_both_ways(index, edges)
    return ProcessGraphSpec(index, edges, weights if weighted else None)


def _header(lines: Iterator[tuple[int, str]]) -> _Header:
    """Consume the first line that is not empty."""
    number, first = next(((number, line) for number, line in lines if line), (1, ""))
    if not (match := _HEADER.fullmatch(first)):
        raise BadInput(
            f"line {number}: {quoted(first)} is neither a METIS header (vertices, edges and "
            "perhaps a format), a Matrix Market banner nor Open MPI's monitoring output"
        )
    vertices, edges, format, weights_per_vertex = match.groups()
    has_size, has_vertex_weights, has_edge_weights = map(int, (format or "").zfill(3))
    skipped = has_size + has_vertex_weights * max(int(weights_per_vertex or 1), 1)
    return _Header(int(vertices), int(edges), format, skipped, bool(has_edge_weights))


def _vertex_lines(lines: list[tuple[int, str]], size: int) -> list[tuple[int, str]]:
    """An empty line is a vertex without neighbours, unless there are enough lines without it."""
    filled = [entry for entry in lines if entry[1]]
    if len(filled) == size:
        return filled
    if len(lines) < size or any(line for _, line in lines[size:]):
        raise BadInput(
            f"the header has {size:,} vertices, but {len(filled):,} lines with neighbours "
            f"and {len(lines) - len(filled):,} empty ones follow"
        )
    return lines[:size]


def _numbers(number: int, line: str) -> list[int]:
    try:
        if "-" not in line and "_" not in line:
            return list(map(int, line.split()))
    except ValueError:
        pass
    raise BadInput(f"line {number}: {quoted(line)} must hold whole numbers of 0 or more")


def _check_both_ways(index: list[int], edges: list[int]) -> None:
    """A lost or added line renumbers every later vertex, and no other check would notice."""
    degrees = [end - start for start, end in zip([0, *index], index, strict=False)]
    listed_by = Counter(edges)
    for vertex, degree in enumerate(degrees):
        if listed_by[vertex] != degree:
            raise BadInput(
                f"vertex {vertex + 1} lists {degree} neighbours, but {listed_by[vertex]} list it; "
                "each edge must stand at both of its ends"
            )
