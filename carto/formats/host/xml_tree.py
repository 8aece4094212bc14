"""XML as a tree of elements that know their line. A DOCTYPE is allowed, and entities are not."""

from collections.abc import Callable, Iterator
from typing import TypeVar
from xml.parsers import expat

from msgspec import Struct

from carto.errors import BadInput, TooLarge, quoted

T = TypeVar("T")

MAX_DEPTH = 128
MAX_ELEMENTS = 1_200_000  # hwloc 1 writes one for each pair of up to 1,024 NUMA nodes

_TRUNCATED = (
    expat.errors.codes[expat.errors.XML_ERROR_NO_ELEMENTS],
    expat.errors.codes[expat.errors.XML_ERROR_UNCLOSED_TOKEN],
)


class Element(Struct, eq=False, gc=False):
    tag: str
    attributes: dict[str, str]
    line: int
    children: "list[Element]"
    text: str = ""

    def each(self, tag: str) -> "list[Element]":
        return [child for child in self.children if child.tag == tag]

    def below(self, tag: str) -> "Iterator[Element]":
        """The elements with this tag at any depth, in file order."""
        pending = self.children[::-1]
        while pending:
            element = pending.pop()
            if element.tag == tag:
                yield element
            pending += element.children[::-1]

    def optional(self, name: str, convert: Callable[[str], T]) -> T | None:
        """The attribute's value, or None if it is absent or empty."""
        text = self.attributes.get(name, "").strip()
        try:
            return convert(text) if text else None
        except TooLarge as error:
            raise error.at(f"line {self.line}") from None
        except ValueError:
            raise self.error(f"has a bad {name}, {quoted(text)}") from None

    def required(self, name: str, convert: Callable[[str], T]) -> T:
        value = self.optional(name, convert)
        if value is None:
            raise self.error(f"has no {name}")
        return value

    def error(self, complaint: str) -> BadInput:
        return BadInput(f"line {self.line}: <{self.tag[:40]}> {complaint}")


def parse(text: str) -> Element:
    document = text.lstrip()  # XML forbids the blank lines that pasting leaves before <?xml
    skipped = text.count("\n", 0, len(text) - len(document))
    parser = expat.ParserCreate()
    parser.buffer_text, parser.buffer_size = True, len(document) + 1  # text comes in one piece
    top = Element("", {}, 0, [])
    open_elements, count = [top], 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        count += 1
        element = Element(tag, attributes, parser.CurrentLineNumber + skipped, [])
        if len(open_elements) > MAX_DEPTH or count > MAX_ELEMENTS:
            raise TooLarge(
                f"line {element.line}: past the limit of {MAX_ELEMENTS:,} elements, "
                f"nested at most {MAX_DEPTH} deep"
            )
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def characters(data: str) -> None:
        if not open_elements[-1].children:
            open_elements[-1].text += data

    def refuse_declaration(*_: object) -> None:
        line = parser.CurrentLineNumber + skipped
        raise BadInput(f"line {line}: XML entities and other declarations are not accepted")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = characters
    # A default attribute is copied to every element, so like an entity it can fill the memory.
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse_declaration
    parser.SkippedEntityHandler = refuse_declaration
    try:
        parser.Parse(document, True)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        if error.code in _TRUNCATED:
            cause = "it ends too early, so the file seems truncated"
        raise BadInput(f"line {error.lineno + skipped}: bad XML: {cause}") from None
    return top.children[0]
