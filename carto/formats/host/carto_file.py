"""Open MPI's carto files, in both generations of keywords."""

import re
from collections.abc import Iterator

from carto.errors import BadInput, TooLarge, quoted
from carto.graph.model import Link, Node
from carto.host.host import Host
from carto.host.warning import HostWarning

MAX_CHARACTERS = 16 << 20
MAX_WEIGHT = 2**31 - 2  # Open MPI takes the next number for infinity

_DECLARING = ("EDGE", "NODE")
_TWO_WAY = ("BRANCH_BI_DIR", "CON_BI_DIR")
_KEYWORDS = {*_DECLARING, *_TWO_WAY, "BRANCH", "CONNECTION"}
_COMMENT = re.compile(r"(?:#|//)[^\n]*|(/\*).*?(\*/|\Z)", re.DOTALL)
_WORD = re.compile(r"[A-Za-z0-9_-]+")
_TARGET = re.compile(r"([A-Za-z0-9_-]+):([0-9]+)")
_SOCKET = re.compile(r"(socket|slot)([0-9]+)", re.IGNORECASE)


def first_stray_line(text: str) -> tuple[int, str] | None:
    """The number and text of the first statement, if it shows that this is not a carto file."""
    for number, words in _lines(text[:MAX_CHARACTERS]):
        return None if words[0].upper() in _KEYWORDS else (number, " ".join(words[:20]))
    return None


def read(text: str) -> Host:
    if len(text) > MAX_CHARACTERS:
        raise TooLarge(f"a carto file may have at most {MAX_CHARACTERS:,} characters")
    nodes: dict[str, Node] = {}
    weights: dict[tuple[str, str], int] = {}
    for number, words in _lines(text):
        try:
            start = 0
            while start < len(words) and words[start].upper() in _DECLARING:
                _declare(nodes, words[start : start + 3])
                start += 3
            for source, target, weight in _links(nodes, words[start:]):
                if source != target:
                    weights[source, target] = min(weight, weights.get((source, target), weight))
        except BadInput as error:
            raise error.at(f"line {number}") from None
    links = [Link(source, target, weight, "link") for (source, target), weight in weights.items()]
    empty = HostWarning("empty-input", "the file is empty, or holds only comments")
    warnings = [] if nodes else [empty]
    return Host(nodes.values(), links, warnings=warnings, free_form=True)


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and words of each line that has any. A /* comment */ ends a line too."""
    number = 1
    for code, comment in _between_comments(text):
        for match in re.finditer(r"(\n+)|[^\n]+", code):
            if match[1]:
                number += len(match[1])
            elif words := match[0].split():
                yield number, words
        if comment and comment[1] and not comment[2]:
            raise BadInput(f"line {number}: this /* comment is never closed")
        number += comment[0].count("\n") if comment else 0


def _between_comments(text: str) -> Iterator[tuple[str, re.Match[str] | None]]:
    position = 0
    for comment in _COMMENT.finditer(text):
        yield text[position : comment.start()], comment
        position = comment.end()
    yield text[position:], None


def _declare(nodes: dict[str, Node], words: list[str]) -> None:
    if len(words) < 3:
        raise BadInput(f"{words[0]} needs a type and a name")
    _, type, name = words
    for word in (type, name):
        if not _WORD.fullmatch(word) or word.upper() in _KEYWORDS:
            raise BadInput(
                f"{quoted(word)} cannot be a type or a name; use letters, digits, _ and -, "
                "and no keyword"
            )
    if name in nodes:
        raise BadInput(f"{quoted(name)} is declared twice")
    aliases: tuple[str, ...] = ()
    if socket := _SOCKET.fullmatch(name):
        aliases = (("slot" if socket[1].lower() == "socket" else "socket") + socket[2],)
    nodes[name] = Node(name, type, aliases, is_cpu=type.lower() in ("socket", "slot"), transit=True)


def _links(nodes: dict[str, Node], words: list[str]) -> Iterator[tuple[str, str, int]]:
    def declared(name: str) -> str:
        if name not in nodes:
            raise BadInput(f"{quoted(name)} is used before it is declared")
        return name

    if not words:
        return
    if (keyword := words[0].upper()) not in _KEYWORDS:
        raise BadInput(f"expected EDGE, BRANCH or BRANCH_BI_DIR, but found {quoted(words[0])}")
    if len(words) < 2:
        raise BadInput(f"{words[0]} needs the node that its links start from")
    source = declared(words[1])
    for word in words[2:]:
        if not (match := _TARGET.fullmatch(word)):
            raise BadInput(
                f"{quoted(word)} is not a name, a colon and a whole weight, as in eth0:1"
            )
        digits = match[2].lstrip("0") or "0"
        if (weight := int(digits[:11])) > MAX_WEIGHT:
            raise BadInput(f"the weight in {quoted(word)} is past the limit of {MAX_WEIGHT:,}")
        yield source, declared(match[1]), weight
        if keyword in _TWO_WAY:
            yield match[1], source, weight
