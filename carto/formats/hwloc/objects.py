"""What every <object> has."""

from carto.cpuset import parse_mask
from carto.formats.values import label
from carto.formats.xml_tree import Element


def infos(element: Element) -> dict[str, str]:
    return {
        info.attributes.get("name", ""): label(info.attributes.get("value", "").strip())
        for info in element.each("info")
    }


def ids(element: Element, name: str) -> frozenset[int]:
    """A set of CPUs or nodes. `0xf...f` is a set without end, which tells nothing."""
    endless = "..." in element.attributes.get(name, "")
    return (None if endless else element.optional(name, parse_mask)) or frozenset()
