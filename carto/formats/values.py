"""Parsers for the values in other tools' files. Each raises ValueError for bad text."""

from carto.cpuset import MAX_ID
from carto.graph.names import pci_address


def amount(text: str) -> int:
    if not 0 <= (number := int(text)) < 1 << 63:
        raise ValueError
    return number


def rate(text: str) -> float:
    if not 0 <= (number := float(text)) < 1e12:
        raise ValueError
    return number


def kernel_id(text: str) -> int:
    """The number of a CPU or NUMA node."""
    if not 0 <= (number := int(text)) <= MAX_ID:
        raise ValueError
    return number


def address(text: str) -> str:
    if not (found := pci_address(text)):
        raise ValueError
    return found


def label(text: str) -> str:
    """A name or a model, with ? for each control character."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)
