"""The differences between two machines, for people."""

from collections.abc import Iterable

from carto.host.diff import Difference
from carto.text.table import lines
from carto.words import some

_SIGNS = {"missing": "-", "added": "+", "moved": "~", "changed": "~"}


def differences(found: Iterable[Difference]) -> str:
    """The same change to many parts takes one line."""
    alike: dict[object, list[Difference]] = {}
    for one in found:
        said = one.message.rpartition(": ")[2] if one.change == "changed" else one
        alike.setdefault(said, []).append(one)
    texts = []
    for first, *rest in alike.values():
        others = f"; likewise {some([one.node or one.key for one in rest], 7)}" if rest else ""
        texts.append(f"{_SIGNS[first.change]} {first.message}{others}")
    return lines(texts or ["no differences"])
