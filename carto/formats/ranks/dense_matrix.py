"""A square table of traffic without a header, as Open MPI's profile2mat writes it."""

import re
from collections.abc import Sequence
from itertools import accumulate

from carto.errors import BadInput, quoted
from carto.mapping.request import check_graph_size
from carto.process.graph import ProcessGraphSpec

_ROW = re.compile(r"(?:[0-9]{1,20}(?:[ \t]+|$))++")
_HEADER_WORDS = 4  # the most that METIS has


def recognises(text: str) -> bool:
    """A small table could be a METIS file, but such a one is not symmetric."""
    rows = [line.split() for line in text.strip().split("\n", _HEADER_WORDS)]
    if len(rows[0]) < 2 or not all(map(str.isdigit, rows[0])):
        return False
    return len(rows[0]) > _HEADER_WORDS or rows == [*map(list, zip(*rows, strict=False))]


def read(text: str, less: Sequence[dict[int, int]] = ()) -> ProcessGraphSpec:
    """Row i has what rank i sends to each rank. The rows of `less` are taken off it.

    >>> read("0 5 \\n5 0 \\n")
    ProcessGraphSpec(index=[1, 2], edges=[1, 0], weights=[5, 5])
    """
    rows = parse(text)
    for row, taken in zip(rows, less, strict=False):
        for peer in row.keys() & taken.keys():
            row[peer] = max(row[peer] - taken[peer], 0)
    weights = [count for row in rows for count in row.values()]
    edges = [peer for row in rows for peer in row]
    return ProcessGraphSpec(list(accumulate(map(len, rows))), edges, weights)


def parse(text: str) -> list[dict[int, int]]:
    """For each row, the entries that are neither 0 nor on the diagonal."""
    rows: list[dict[int, int]] = []
    size = entries = 0
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not (words := line.split()):
            continue
        size = size or len(words)
        if len(words) != size or not _ROW.fullmatch(line):
            raise BadInput(f"line {number}: {quoted(line)} must be {size:,} whole numbers")
        rows.append({i: int(n) for i, n in enumerate(words) if n != "0" and i != len(rows)})
        check_graph_size(size, entries := entries + len(rows[-1]))
    if len(rows) != size:
        raise BadInput(f"the matrix has {size:,} columns, but {len(rows):,} rows")
    return rows
