"""How a question is declared, checked and answered."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar, get_type_hints

import msgspec
from msgspec import Struct

from carto.errors import BadInput, quoted
from carto.queries.site import Site

P = TypeVar("P", bound="Parameters")
A = TypeVar("A")
When = Callable[[Site, Any], bool] | bool

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"


class Parameters(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of a query's input: the query string of a GET, or the body of a POST."""

    def cacheable(self) -> bool:
        """Whether the answer depends on nothing but these values and the Site."""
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
        answer: Callable[[Site, P], A],
        formats: Mapping[str, Format[A]],
        slow: Callable[[Site, P], bool],
        isolated: Callable[[Site, P], bool],
    ) -> None:
        self.method, self.path = route.split()
        self.answer = answer
        self.formats: dict[str, Format[A]] = {"json": Format(to_json, JSON), **formats}
        self.slow = slow
        self.isolated = isolated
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
            raise self._explain(error) from None

    def parse_json(self, body: bytes | bytearray) -> P:
        try:
            return self._decoder.decode(body.removeprefix(b"\xef\xbb\xbf") or b"{}")
        except msgspec.ValidationError as error:
            raise self._explain(error) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise BadInput(f"the body is not valid JSON: {error}") from None

    def format(self, name: str) -> Format[A]:
        if found := self.formats.get(name.lower()):
            return found
        raise BadInput(
            f"unknown format {quoted(name)}; valid formats are {', '.join(self.formats)}"
        )

    @cached_property
    def _decoder(self) -> msgspec.json.Decoder[P]:
        return msgspec.json.Decoder(self.parameters)

    def _explain(self, error: msgspec.ValidationError) -> BadInput:
        valid = ", ".join([*self.parameters.__struct_encode_fields__, "format"])
        message = str(error)
        if match := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
            if " - at `$" not in message:
                return BadInput(f"unknown parameter {quoted(match[1])}; valid ones are {valid}")
        elif match := re.fullmatch(r"Object missing required field `(\w+)`", message):
            return BadInput(f"the parameter {match[1]!r} is missing; valid ones are {valid}")
        cause, found, place = message.rpartition(" - at `$.")
        return BadInput(f"{place.rstrip('`')}: {cause[:200]}" if found else message[:200])


def query(
    route: str, *, slow: When = False, isolated: When | Any = False, **formats: Any
) -> Callable[[Callable[[Site, P], A]], Query[P, A]]:
    """Declare a query at a route such as "GET /v1/distance".

    Each keyword adds a `format=`: a Format, or a function from the answer to plain text.
    A server runs a `slow` query off its event loop, and bounds how many run at once. It runs
    an `isolated` one in another process, which sees a copy of the Site.
    """
    known = {n: f if isinstance(f, Format) else Format(f) for n, f in formats.items()}
    return lambda answer: Query(route, answer, known, _test(slow), _test(isolated))


def _test(when: When) -> Callable[[Site, Any], bool]:
    return when if callable(when) else lambda site, parameters: when


def to_json(answer: object) -> bytes:
    return msgspec.json.encode(answer) + b"\n"
