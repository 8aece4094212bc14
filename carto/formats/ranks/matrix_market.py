"""Matrix Market files, read as traffic: entry (i, j) is what rank i - 1 sends to rank j - 1."""

import re
from collections.abc import Iterator
from itertools import accumulate, chain
from math import hypot, isfinite

from msgspec import Struct

from carto.errors import BadInput, quoted
from carto.mapping.request import check_graph_size
from carto.process.graph import ProcessGraphSpec

_BANNER = re.compile(
    r"%+\s*matrixmarket\s+matrix\s+(coordinate|array)"
    r"\s+(pattern|integer|unsigned-integer|real|double|complex)"  # SciPy adds unsigned-integer
    r"\s+(general|symmetric|hermitian|skew-symmetric)"
)
_SIZES = re.compile(r"([0-9]{1,18})\s+([0-9]{1,18})(?:\s+([0-9]{1,18}))?")


_Lines = Iterator[tuple[int, str]]  # each with its number


class _Header(Struct, frozen=True):
    layout: str
    field: str
    symmetry: str
    size: int  # of ranks
    count: int  # of entries


def recognises(text: str) -> bool:
    return bool(re.match(r"\s*%+\s*matrixmarket\s", text, re.IGNORECASE))


def read(text: str) -> ProcessGraphSpec:
    """An entry's weight is its magnitude. The diagonal and zeros are no traffic.

    >>> read("%%MatrixMarket matrix coordinate real symmetric\\n2 2 2\\n1 1 4\\n2 1 -0.5\\n")
    ProcessGraphSpec(index=[1, 2], edges=[1, 0], weights=[0.5, 0.5])
    """
    lines = (entry for entry in enumerate(map(str.strip, text.split("\n")), 1) if entry[1])
    header = _header(lines)
    mirrored = header.symmetry != "general"
    check_graph_size(header.size, header.count * (2 if mirrored else 1))
    targets: list[list[int]] = [[] for _ in range(header.size)]
    weights: list[list[float]] = [[] for _ in range(header.size)]
    for row, column, weight in _entries(_without_comments(lines), header):
        if row != column and weight:
            targets[row].append(column)
            weights[row].append(weight)
            if mirrored:
                targets[column].append(row)
                weights[column].append(weight)
    return ProcessGraphSpec(
        list(accumulate(map(len, targets))),
        list(chain.from_iterable(targets)),
        None if header.field == "pattern" else list(chain.from_iterable(weights)),
    )


def _without_comments(lines: _Lines) -> _Lines:
    return (entry for entry in lines if not entry[1].startswith("%"))


def _header(lines: _Lines) -> _Header:
    """Consume the banner and the line of sizes."""
    number, line = next(lines, (1, ""))
    if not (banner := _BANNER.fullmatch(line.lower())):
        raise BadInput(
            f"line {number}: {quoted(line)} is not a banner such as "
            "'%%MatrixMarket matrix coordinate real general'"
        )
    layout, field, symmetry = banner.groups()
    size, count = _sizes(*next(_without_comments(lines), (number + 1, "")), layout, symmetry)
    return _Header(layout, field, symmetry, size, count)


def _entries(lines: _Lines, header: _Header) -> Iterator[tuple[int, int, float]]:
    """The row, column and magnitude of each entry, with rows and columns counted from 0."""
    size, count, field = header.size, header.count, header.field
    cells = _dense_cells(size, header.symmetry) if header.layout == "array" else None
    first_value = 0 if cells else 2
    width = first_value + {"pattern": 0, "complex": 2}.get(field, 1)
    found = 0
    for found, (number, line) in enumerate(lines, 1):
        if found > count:
            raise BadInput(f"line {number}: the matrix has more than its {count:,} entries")
        try:
            if len(words := line.split()) != width:
                raise ValueError
            row, column = next(cells) if cells else (int(words[0]) - 1, int(words[1]) - 1)
            weight = 1 if field == "pattern" else hypot(*map(float, words[first_value:]))
            if not isfinite(weight):
                raise ValueError
        except ValueError:
            raise BadInput(f"line {number}: {quoted(line)} must be {width} numbers") from None
        if not (0 <= row < size and 0 <= column < size):
            raise BadInput(f"line {number}: a row or column is outside 1..{size}")
        yield row, column, weight
    if found < count:
        raise BadInput(f"the file ends after {found:,} of its {count:,} entries")


def _sizes(number: int, line: str, layout: str, symmetry: str) -> tuple[int, int]:
    """The number of ranks, and of entries."""
    sizes = _SIZES.fullmatch(line)
    if not sizes or (sizes[3] is None) != (layout == "array"):
        wanted = "rows and columns" if layout == "array" else "rows, columns and entries"
        raise BadInput(f"line {number}: {quoted(line)} must give the numbers of {wanted}")
    size = int(sizes[1])
    if size != int(sizes[2]):
        raise BadInput(f"line {number}: the matrix must be square, not {size} by {sizes[2]}")
    if sizes[3]:
        return size, int(sizes[3])
    entries = {"general": size**2, "skew-symmetric": size * (size - 1) // 2}
    return size, entries.get(symmetry, size * (size + 1) // 2)


def _dense_cells(size: int, symmetry: str) -> Iterator[tuple[int, int]]:
    """Column by column; of a symmetric matrix, only the lower triangle."""
    for column in range(size):
        top = {"general": 0, "skew-symmetric": column + 1}.get(symmetry, column)
        yield from ((row, column) for row in range(top, size))
