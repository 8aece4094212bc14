"""Slurm's host lists. Order and repeats are kept, because a rank order is made of them."""

import re
from collections.abc import Iterable
from itertools import product
from math import prod

from carto.budget import Budget
from carto.errors import BadInput, TooLarge, quoted
from carto.words import commas

MAX_HOSTS = 1 << 20
MAX_NAME_LENGTH = 255
MAX_CHARACTERS = 32 << 20  # that ranges may expand to
_MAX_DIGITS = 18  # Slurm keeps a number in 64 bits
_MAX_RANGE = 1 << 16  # and refuses a longer range

_ITEM = re.compile(r"(?:[^\s,\[]++|\[[^\]]*+\]?)++")
_PLAIN = re.compile(rf"(?:[\w.-]{{0,{MAX_NAME_LENGTH}}}+(?:[\s,]|\Z))*+")  # names and no ranges
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(rf"\s*([0-9]{{1,{_MAX_DIGITS}}})\s*(?:-\s*([0-9]{{1,{_MAX_DIGITS}}})\s*)?")
_RESERVED = re.compile(r"""[\[\]#="'\\]""")


def expand(lists: str | Iterable[str], limit: int = MAX_HOSTS) -> list[str]:
    """The names in one list or several. Commas or white space separate a list's items.

    >>> expand("n[08-10],login,r[1-2]n1")
    ['n08', 'n09', 'n10', 'login', 'r1n1', 'r2n1']
    """
    text = commas(lists)
    if _PLAIN.fullmatch(text) and len(plain := text.replace(",", " ").split(None, limit)) <= limit:
        return plain
    names: list[str] = []
    characters = Budget(MAX_CHARACTERS, "the host list expands to more than {} characters")
    for match in _ITEM.finditer(text):
        parts = _BRACKETS.split(item := match[0])
        fixed = "".join(parts[::2])
        if odd := _RESERVED.search(fixed):
            cause = "an unmatched bracket" if odd[0] in "[]" else f"the character {odd[0]}"
            raise BadInput(f"the host list has {cause} in {quoted(item)}")
        if not fixed.isprintable():
            raise BadInput(f"the host list has a control character in {quoted(item)}")
        ranges = [[_range(piece, item) for piece in part.split(",")] for part in parts[1::2]]
        length = len(fixed) + sum(max(w for _, w in part) for part in ranges)
        if length > MAX_NAME_LENGTH:
            raise TooLarge(f"{quoted(item)} is past the limit of {MAX_NAME_LENGTH} characters")
        count = prod(sum(len(span) for span, _ in part) for part in ranges)
        if len(names) + count > limit:
            raise TooLarge(f"{quoted(item)} takes the host list past the limit of {limit:,} names")
        characters.spend(count * length)
        numbered = [
            [str(number).zfill(width) + after for span, width in part for number in span]
            for part, after in zip(ranges, parts[2::2], strict=True)
        ]
        # In Slurm the last bracket varies fastest, then the first, then the second, and so on.
        starts = [parts[0]]
        for pieces in numbered[:-1]:
            starts = [start + piece for piece in pieces for start in starts]
        names.extend(map("".join, product(starts, *numbered[-1:])))
    return names


def compress(names: Iterable[str]) -> str:
    """The list that expands to these names.

    >>> compress(["n08", "n09", "n10", "n12", "login", "n08"])
    'n[08-10,12],login,n08'
    """
    items: list[tuple[str, list[list[str]]]] = []  # a prefix, and its ranges as first and last
    for name in names:
        prefix = name.rstrip("0123456789")
        digits = name[len(prefix) :]
        if not (prefix and 0 < len(digits) <= _MAX_DIGITS):
            items.append((name, []))
        elif not (items and items[-1][0] == prefix and (ranges := items[-1][1])):
            items.append((prefix, [[digits, digits]]))
        elif _continues(ranges[-1], digits):
            ranges[-1][1] = digits
        else:
            ranges.append([digits, digits])
    return ",".join(prefix + _bracketed(ranges) for prefix, ranges in items)


def _range(piece: str, item: str) -> tuple[range, int]:
    """The numbers, and the width that they are padded to."""
    match = _RANGE.fullmatch(piece)
    if not match:
        raise BadInput(
            f"{quoted(piece)} in {quoted(item)} is not a number or range of up to "
            f"{_MAX_DIGITS} digits"
        )
    first, last = int(match[1]), int(match[2] or match[1])
    if last < first:
        raise BadInput(f"the range {quoted(piece)} in {quoted(item)} runs backwards")
    return range(first, last + 1), len(match[1])


def _continues(ends: list[str], digits: str) -> bool:
    first, last = ends
    following = int(last) + 1
    return digits == str(following).zfill(len(first)) and following - int(first) < _MAX_RANGE


def _bracketed(ranges: list[list[str]]) -> str:
    text = ",".join(first if first == last else f"{first}-{last}" for first, last in ranges)
    return text if not text or text.isdigit() else f"[{text}]"
