"""The kinds of response: an encoded answer, a streamed one, and an error."""

from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import Annotated

from msgspec import Meta, Struct
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from carto.api.etag import etag_of
from carto.errors import CartoError
from carto.queries.query import ERROR_TYPE_PREFIX, to_json

PROBLEM = "application/problem+json"
NO_SNIFFING = {"x-content-type-options": "nosniff"}

_CHUNK_BYTES = 256 << 10
_NO_SNIFFING = (b"x-content-type-options", b"nosniff")
_REVALIDATE = (b"cache-control", b"no-cache")


class Problem(Struct):
    """An error, as RFC 9457 describes."""

    title: Annotated[str, Meta(examples=["Not Found"])]
    status: Annotated[int, Meta(examples=[404])]
    detail: Annotated[str, Meta(examples=["no node is called 'gpu8'; close matches: gpu7, gpu6"])]
    type: Annotated[
        str,
        Meta(description="A stable code to match", examples=[f"{ERROR_TYPE_PREFIX}unknown-node"]),
    ]


class EncodedResponse(Struct, frozen=True, gc=False):
    """A 200 that can be sent many times. A client that already has its ETag gets 304."""

    headers: tuple[tuple[bytes, bytes], ...]  # the first two describe the body
    body: bytes
    etag: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Middleware may add to the list that it is sent, so each request gets a new one.
        status, headers, body = 200, [*self.headers], self.body
        for name, value in scope["headers"]:
            if name == b"if-none-match" and _is_known(self.etag, value):
                status, headers, body = 304, [*self.headers[2:]], b""
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def success(
    body: bytes, media_type: str, *extra_headers: tuple[bytes, bytes], with_etag: bool = True
) -> EncodedResponse:
    etag = etag_of(body) if with_etag else None
    return EncodedResponse(_headers(media_type, len(body), etag) + extra_headers, body, etag)


async def stream(
    scope: Scope,
    send: Send,
    read: Callable[[int], Awaitable[bytes]],
    media_type: str,
    size: int,
    etag: bytes | None,
    *extra_headers: tuple[bytes, bytes],
) -> None:
    """Send a 200 that is too large to hold, taking each piece only when the client is ready."""
    status, headers = 200, _headers(media_type, size, etag) + extra_headers
    if _is_known(etag, dict(scope["headers"]).get(b"if-none-match", b"")):
        status, headers, size = 304, headers[2:], 0
    await send({"type": "http.response.start", "status": status, "headers": [*headers]})
    for _ in range(0, size, _CHUNK_BYTES):
        try:
            chunk = await read(_CHUNK_BYTES)
        except CartoError:  # it is too late for a problem, so the client sees a short answer
            return
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})


def _is_known(etag: bytes | None, if_none_match: bytes) -> bool:
    return etag is not None and (etag in if_none_match or if_none_match == b"*")


def _headers(media_type: str, size: int, etag: bytes | None) -> tuple[tuple[bytes, bytes], ...]:
    headers = (b"content-type", media_type.encode()), (b"content-length", b"%d" % size)
    if etag is None:
        return *headers, _NO_SNIFFING
    return *headers, _NO_SNIFFING, (b"etag", etag), _REVALIDATE


def problem(
    error: CartoError, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    """Give `status` for an error that only HTTP has, such as 401."""
    status = status or error.status
    detail = str(error).encode(errors="backslashreplace").decode()  # a path can hold any bytes
    content = Problem(HTTPStatus(status).phrase, status, detail, ERROR_TYPE_PREFIX + error.code)
    headers = {**NO_SNIFFING, **(headers or {})}
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        headers.setdefault("retry-after", "1")
    return Response(to_json(content), status, headers, PROBLEM)
