"""Sets of CPU or NUMA ids in the kernel's two spellings: `0-3,8` and `00000000,0000010f`."""

import re
from collections.abc import Iterable
from itertools import chain

from carto.errors import BadInput, TooLarge, quoted
from carto.integers import integers

MAX_ID = 65_535  # Linux builds for at most 8,192 CPUs

_RANGE = re.compile(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?")
_SINGLES = re.compile(r"[0-9]{1,4}(?:,[0-9]{1,4})*+")


def parse_list(text: str) -> frozenset[int]:
    """
    >>> sorted(parse_list("0-2,8"))
    [0, 1, 2, 8]
    """
    if _SINGLES.fullmatch(text):  # a fast path: most lists are a core's threads, such as 0,64
        return frozenset(map(int, text.split(",")))
    return frozenset(chain.from_iterable(ranges_of(text)))


def ranges_of(text: str) -> list[range]:
    """The same ids as rising ranges that do not overlap."""
    ranges = []
    for part in text.split(",") if text.strip() else ():
        match = _RANGE.fullmatch(part)
        if not match or (first := int(match[1])) > (last := int(match[2] or match[1])):
            raise BadInput(f"{quoted(part)} is not a number or a rising range; write 0-3,8")
        if last > MAX_ID:
            raise TooLarge(f"{quoted(part)} is past the highest id, {MAX_ID}")
        ranges.append((first, last))
    found, end = [], 0
    for first, last in sorted(ranges):
        found.append(range(max(first, end), end := max(last + 1, end)))
    return found


def id_set(ids: str | Iterable[int], name: str) -> frozenset[int]:
    """From the kernel's list form or from numbers, as a plan returns its `memory`."""
    if isinstance(ids, str):
        return parse_list(ids)
    ids = list(ids) if isinstance(ids, set) else ids  # here the order does not count
    return frozenset(integers(ids, name, 0, MAX_ID + 1))


def parse_mask(text: str) -> frozenset[int]:
    """Read 32-bit hexadecimal words, highest first. hwloc leaves a zero word empty.

    >>> sorted(parse_mask("1,00000005"))
    [0, 2, 32]
    """
    words = text.split(",")
    if len(text) > MAX_ID or len(words) * 32 > MAX_ID + 1:
        raise TooLarge(f"the mask {quoted(text)} is past the highest id, {MAX_ID}")
    ids = []
    for index, word in enumerate(reversed(words)):
        try:
            bits = int(word.strip() or "0", 16)
        except ValueError:
            bits = -1
        if bits < 0:
            raise BadInput(f"{quoted(text)} is not a hexadecimal mask")
        while bits:
            ids.append(32 * index + (bits & -bits).bit_length() - 1)
            bits &= bits - 1
    return frozenset(ids)


def format_list(ids: Iterable[int]) -> str:
    """
    >>> format_list([8, 0, 1, 2])
    '0-2,8'
    """
    runs: list[list[int]] = []
    for number in sorted(ids):
        if runs and number <= runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join([f"{first}-{last}" if first < last else str(first) for first, last in runs])
