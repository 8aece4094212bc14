"""What kind of fact each field of a node is. Diffs, events and sharing all follow from this.

| Tag      | Example       | `diff` compares it | A change is an event | Alike hosts share it |
|----------|---------------|--------------------|----------------------|----------------------|
| hardware | a card's kind | yes                | yes                  | yes                  |
| state    | a port's rate | yes                | yes                  | yes                  |
| identity | a MAC         | no                 | yes                  | no                   |
| volatile | a counter     | no                 | no                   | no                   |

A tag's first argument says where the value comes from, and becomes its description in OpenAPI.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal, TypeVar, get_args

from msgspec import Meta, Struct, structs

S = TypeVar("S", bound=Struct)
Kind = Literal["hardware", "state", "identity", "volatile"]


class Tag(Struct, frozen=True):
    kind: Kind
    diff: bool = False
    counted: bool = False
    late: bool = False
    private: bool = False
    names_nodes: bool = False


def hardware(source: str, *, diff: bool = True, example: object = None) -> Meta:
    """How the machine is built. Give `diff=False` if `diff` reports it in another form."""
    return _meta(source, Tag("hardware", diff), example)


def state(source: str, *, diff: bool = True) -> Meta:
    """How it runs now. `diff` compares a port's state only while the port is usable."""
    return _meta(source, Tag("state", diff))


def identity(
    source: str,
    *,
    private: bool = True,
    counted: bool = False,
    diff: bool = False,
    late: bool = False,
) -> Meta:
    """What tells one host from its twin.

    An exported page leaves out what is `private`. Alike hosts have equally many of a `counted`
    tuple, and `diff` may compare that number. A `late` value shows only after the device's first
    use, which is no event.
    """
    return _meta(source, Tag("identity", diff, counted, late, private))


def volatile(source: str) -> Meta:
    """What moves on a healthy machine."""
    return _meta(source, Tag("volatile"))


def node_names(source: str) -> Meta:
    """Hardware that is told by naming other nodes. Alike hosts may call those differently."""
    return _meta(source, Tag("hardware", names_nodes=True))


@cache
def tags_of(record: type[Struct]) -> Mapping[str, Tag]:
    """By field. A field that holds another record has no tag, as that record's fields do."""
    found = {}
    for field in structs.fields(record):
        extras = (m.extra or {} for m in get_args(field.type) if isinstance(m, Meta))
        if tag := next((extra["tag"] for extra in extras if "tag" in extra), None):
            found[field.name] = tag
        elif not any(_records_in(field.type)):
            raise TypeError(f"{record.__name__}.{field.name} needs a tag from {__name__}")
    return found


@cache
def nested_fields(record: type[Struct]) -> tuple[str, ...]:
    return tuple(name for name in record.__struct_fields__ if name not in tags_of(record))


@cache
def holds(record: type[Struct], *kinds: Kind) -> bool:
    """Whether it, or a record within it, has a field of one of these kinds."""
    within = (inner for field in structs.fields(record) for inner in _records_in(field.type))
    own = any(tag.kind in kinds for tag in tags_of(record).values())
    return own or any(holds(inner, *kinds) for inner in within)


def without(record: S, *kinds: Kind, **changes: object) -> S:
    """A copy in which the fields of these kinds have their defaults, but for `changes`."""
    defaults, nested = _to_reset(type(record), kinds)
    for name in nested:
        if name not in changes and (inner := getattr(record, name)) is not None:
            changes[name] = without(inner, *kinds)
    return structs.replace(record, **defaults | changes) if defaults or changes else record


def tagged(record: Struct, prefix: str = "") -> Iterator[tuple[str, Tag, Any]]:
    """Each field's dotted name, tag and value, those of the records within it too."""
    for name, tag in tags_of(type(record)).items():
        yield prefix + name, tag, getattr(record, name)
    for name in nested_fields(type(record)):
        if (inner := getattr(record, name)) is not None:
            yield from tagged(inner, f"{prefix}{name}.")


def _meta(source: str, tag: Tag, example: object = None) -> Meta:
    examples = None if example is None else [example]
    return Meta(description=source, examples=examples, extra={"tag": tag})


@cache
def _to_reset(record: type[Struct], kinds: tuple[Kind, ...]) -> tuple[dict[str, object], list[str]]:
    """The defaults of its fields of these kinds, and the fields whose records may hold more."""
    defaults, nested = {}, []
    for field in structs.fields(record):
        if (tag := tags_of(record).get(field.name)) is None:
            nested += [field.name] * any(holds(inner, *kinds) for inner in _records_in(field.type))
        elif tag.kind in kinds:
            make = field.default_factory
            defaults[field.name] = make() if callable(make) else field.default
    return defaults, nested


def _records_in(annotation: object) -> Iterator[type[Struct]]:
    if isinstance(annotation, type) and issubclass(annotation, Struct):
        yield annotation
    for part in get_args(annotation):
        yield from _records_in(part)
