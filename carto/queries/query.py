"""How a question is declared, checked and answered."""

from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar, get_type_hints

import msgspec
from msgspec import Struct

from carto.errors import BadInput, explained, quoted
from carto.queries.snapshot import Snapshot

P = TypeVar("P", bound="Parameters")
A = TypeVar("A")
When = Callable[[Snapshot, Any], bool] | bool

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"
ERROR_TYPE_PREFIX = "urn:carto:error:"  # with an error's code, the `type` of an HTTP problem

_MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Parameters(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of a query's input: the query string of a GET, or the body of a POST."""

    def cacheable(self) -> bool:
        """Whether the answer depends on nothing but these values and the Snapshot."""
        return True


class Format(Struct, Generic[A], frozen=True):
    """One way to write an answer."""

    render: Callable[[A], str | bytes]
    media_type: str = TEXT

    def encode(self, answer: A) -> bytes:
        content = self.render(answer)
        return content if isinstance(content, bytes) else content.encode()


class Query(Generic[P, A]):
    """`answer`'s annotations give the schemas, and its docstring the description."""

    def __init__(
        self,
        route: str,
        answer: Callable[[Snapshot, P], A],
        formats: Mapping[str, Format[A]],
        slow: Callable[[Snapshot, P], bool],
        isolated: Callable[[Snapshot, P], bool],
        urgent: bool,
        ledger: bool,
    ) -> None:
        self.method, self.path = route.split()
        self.answer = answer
        self.formats: dict[str, Format[A]] = {"json": Format(to_json, JSON), **formats}
        self.slow = slow
        self.isolated = isolated
        self.urgent = urgent
        self.ledger = ledger
        _, parameters, returns = get_type_hints(answer).values()
        self.parameters: type[P] = parameters
        self.returns: type[A] = returns

    def parse(self, values: Mapping[str, Any]) -> P:
        """Check a query string's or command line's values. An empty one counts as not given."""
        if "" in values.values():
            known = self.parameters.__struct_encode_fields__
            values = {name: v for name, v in values.items() if v != "" or name not in known}
        try:
            return msgspec.convert(values, self.parameters, strict=False)
        except msgspec.ValidationError as error:
            raise self._explain(error, values) from None

    def parse_json(self, body: bytes | bytearray) -> P:
        if body.startswith(BOM_UTF8):
            body = body[len(BOM_UTF8) :]
        body = body or b"{}"
        try:
            return self._decoder.decode(body)
        except msgspec.ValidationError as error:
            raise self._explain(error, _keys(body)) from None
        except _MALFORMED as error:
            raise BadInput(f"the body is not valid JSON: {error}", code="bad-json") from None

    def format(self, name: str) -> Format[A]:
        if found := self.formats.get(name.lower()):
            return found
        raise BadInput(
            f"unknown format {quoted(name)}; valid formats are {', '.join(self.formats)}",
            code="unknown-format",
        )

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[P]:
        return msgspec.json.Decoder(self.parameters)

    def _explain(self, error: msgspec.ValidationError, given: Collection[str] | None) -> BadInput:
        """`given` holds the names that were sent, or None if the input was not a JSON object."""
        fields = {f.encode_name: f.required for f in msgspec.structs.fields(self.parameters)}
        advice = f"valid ones are {', '.join([*fields, 'format'])}"
        unknown = [name for name in given or () if name not in fields]
        if unknown and self.parameters.__struct_config__.forbid_unknown_fields:
            cause = f"unknown parameter {quoted(unknown[0])}"
            return BadInput(cause, code="unknown-parameter", advice=advice)
        if given is not None:
            for name, required in fields.items():
                if required and name not in given:
                    cause = f"the parameter {name!r} is missing"
                    return BadInput(cause, code="missing-parameter", advice=advice)
        return BadInput(explained(error), code="bad-parameter")


def _keys(body: bytes | bytearray) -> Collection[str] | None:
    try:
        return msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    except _MALFORMED:
        return None


def query(
    route: str,
    *,
    slow: When = False,
    isolated: When | Any = False,
    urgent: bool | Any = False,
    ledger: bool | Any = False,
    **formats: Any,
) -> Callable[[Callable[[Snapshot, P], A]], Query[P, A]]:
    """Declare a query at a route such as "GET /v1/distance".

    Each keyword adds a `format=`: a Format, or a function from the answer to plain text.
    A server runs a `slow` query on a thread. It runs an `isolated` one in another process, which
    sees a copy of the Snapshot. That is the only place for work that a request can make long or
    large, since only a process can be capped and killed. An `urgent` query is one that a scheduler
    or a health probe waits for, and it never queues behind the others. With `ledger`, a usual
    body has an entry for each host of the cluster.
    """
    known = {n: f if isinstance(f, Format) else Format(f) for n, f in formats.items()}
    when_slow, when_isolated = _predicate(slow), _predicate(isolated)
    return lambda answer: Query(route, answer, known, when_slow, when_isolated, urgent, ledger)


def _predicate(when: When) -> Callable[[Snapshot, Any], bool]:
    return when if callable(when) else lambda snapshot, parameters: when


def to_json(answer: object) -> bytes:
    return msgspec.json.encode(answer) + b"\n"
