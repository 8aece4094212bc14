"""Checking the numbers that callers pass: numpy's integers count, bools and floats do not."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from numbers import Integral
from operator import index
from typing import Any, TypeVar

from carto.errors import BadInput, TooLarge, quoted

MAX_LIST = 1 << 23  # numbers in one argument or one answer

T = TypeVar("T")


def integer(value: Any, name: str, low: int | None = None, below: int | None = None) -> int:
    """`value` as an int, which is at least `low` and less than `below`."""
    if type(value) is not int:
        try:
            if _is_bool(value):
                raise TypeError
            value = index(value)
        except TypeError:
            raise BadInput(f"{name} must be an integer, not {shown(value)}") from None
    number: int = value
    if below is not None and low is not None and not low <= number < below:
        valid = f"outside {low}..{below - 1}" if low < below else "but there are none"
        raise BadInput(f"{name} is {shown(number)}, {valid}")
    if low is not None and number < low:
        raise BadInput(f"{name} must be at least {low}, not {shown(number)}")
    return number


def integers(
    values: Any, name: str, low: int | None = None, below: int | None = None, most: int = MAX_LIST
) -> tuple[int, ...]:
    """Up to `most` values that each pass `integer`. Long lists are checked at C speed."""
    found = listed(values, name, most)
    if not found or (
        set(map(type, found)) == {int}
        and (low is None or min(found) >= low)
        and (below is None or max(found) < below)
    ):
        return found
    return tuple(
        value
        if type(value) is int and (low is None or value >= low) and (below is None or value < below)
        else integer(value, f"{name}[{position}]", low, below)
        for position, value in enumerate(found)
    )


def flags(values: Any, name: str, count: int) -> tuple[bool, ...]:
    """One truth value for each of `count` dimensions. C's 0 and 1 will do."""
    found = one_each(listed(values, name), name, count)
    for position, value in enumerate(found):
        if not (isinstance(value, Integral) or _is_bool(value)) or value not in (0, 1):
            raise BadInput(f"{name}[{position}] must be true or false, not {shown(value)}")
    return tuple(map(bool, found))


def one_each(
    values: tuple[Any, ...], name: str, count: int, of: str = "dimension"
) -> tuple[Any, ...]:
    if len(values) != count:
        raise BadInput(f"{name} needs one entry for each {of}: {count:,}, not {len(values):,}")
    return values


def listed(values: Any, name: str, most: int = MAX_LIST) -> tuple[Any, ...]:
    """The entries of a list, tuple, range, array or iterator, without reading past `most`."""
    if type(values) not in (list, tuple):
        if isinstance(values, range) and values[most:]:
            raise TooLarge(f"{name} has more than {most:,} entries")
        if hasattr(values, "tolist"):
            values = (values[: most + 1] if getattr(values, "ndim", 1) else values).tolist()
        if not isinstance(values, Iterable) or isinstance(values, str | bytes | Mapping | set):
            raise BadInput(f"{name} must be a list, not {shown(values)}")
        values = tuple(islice(values, most + 1))
    if len(values) > most:
        raise TooLarge(f"{name} has more than {most:,} entries")
    return tuple(values)


def record(value: object, kind: type[T], name: str) -> T:
    """A `kind`, given as itself or as a dict of its fields. The values are left unchecked."""
    if isinstance(value, kind):
        return value
    if not isinstance(value, Mapping):
        raise BadInput(f"{name} must be a {kind.__name__} or a dict, not {shown(value)}")
    try:
        return kind(**value)
    except TypeError as error:
        raise BadInput(f"{name}: {str(error)[:200]}") from None


def prefix(values: Sequence[Any], limit: int | None, name: str) -> list[Any]:
    """MPI's `max...` arguments: cut a list short, and never pad it."""
    return list(values if limit is None else values[: integer(limit, name, 0)])


def check_answer_size(count: int, what: str, most: int = MAX_LIST) -> None:
    if count > most:
        raise TooLarge(f"the answer would hold {shown(count)} {what}; the limit is {most:,}")


def _is_bool(value: object) -> bool:
    return type(value).__name__ in ("bool", "bool_")  # Python's or numpy's


def shown(value: object) -> str:
    """A value for a message. Python refuses to print an integer of thousands of digits."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a {'negative ' * (value < 0)}number of {value.bit_length():,} bits"
    if value is None or isinstance(value, int | float):
        return f"{value:,}" if type(value) is int else str(value)
    return quoted(value) if isinstance(value, str) else f"a value of type {type(value).__name__}"
