"""Handing a command its options as typed records."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import TypeVar, get_type_hints

from msgspec import Struct

T = TypeVar("T")


def with_records(command: Callable[..., None]) -> Callable[..., None]:
    """Build each parameter whose type is a Struct from the options that its fields name.

    With `def export(type: str, printer: Printer)`, `--type` arrives as it is, and `--json` as
    `printer.as_json`. A field keeps its default if the command has no such option.
    """

    @wraps(command)
    def callback(**options: object) -> None:
        _call(command, options)

    return callback


def _call(function: Callable[..., T], options: Mapping[str, object]) -> T:
    arguments: dict[str, object] = {}
    for name, annotation in get_type_hints(function).items():
        if isinstance(annotation, type) and issubclass(annotation, Struct):
            arguments[name] = _call(annotation, options)
        elif name in options:
            arguments[name] = options[name]
    return function(**arguments)
