"""YAML as lists, dictionaries and text. Tags are ignored, and a host called 010 stays 010."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from carto.errors import BadInput, TooLarge, quoted

if TYPE_CHECKING:
    import yaml

MAX_DEPTH = 32
MAX_VALUES = 1 << 20  # an alias counts as all the values that it stands for

_VALUE_LENGTH = 64  # a longer text counts as several values
_NULLS = ("", "~", "null", "Null", "NULL")


def parse(text: str) -> Any:
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        _check_size(yaml.parse(text, loader))
        root = yaml.compose(text, loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise BadInput(f"{f'line {mark.line + 1}: ' if mark else ''}not YAML: {cause}") from None
    return root and _value(root, 0)


def _check_size(events: Iterable[object]) -> None:
    """Counts the values before any is built, because aliases can multiply them."""
    import yaml

    values, sizes = 0, dict[str | None, int]()  # in all, and under each anchor
    opened: list[tuple[str | None, int]] = []  # each open collection's anchor and start
    for event in events:
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // _VALUE_LENGTH
            values += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            values += 1
            _check_depth(len(opened))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = values - start
        if values > MAX_VALUES:
            raise TooLarge(f"it expands to more than the limit of {MAX_VALUES:,} values")


def _value(node: "yaml.Node", depth: int) -> Any:
    """A key without a value is left out, and `<<` merges. A repeated key would lose data."""
    _check_depth(depth)  # an alias may lead back into its own anchor
    if isinstance(node.value, str):
        return node.value
    if node.id == "sequence":  # type: ignore[attr-defined]
        return [_value(item, depth + 1) for item in node.value]
    own: dict[str, Any] = {}
    for key, item in node.value:
        if not isinstance(key.value, str) or key.value in own:
            fault = f"{quoted(key.value)} twice" if isinstance(key.value, str) else "a complex key"
            raise BadInput(f"line {key.start_mark.line + 1}: a mapping has {fault}")
        own[key.value] = _value(item, depth + 1)
    merged = {**own.pop("<<"), **own} if isinstance(own.get("<<"), dict) else own
    return {key: item for key, item in merged.items() if item not in _NULLS}


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise TooLarge(f"it nests deeper than the limit of {MAX_DEPTH} levels")
