"""The two kinds of response: an encoded answer, and an error."""

from collections.abc import Mapping
from hashlib import sha1
from http import HTTPStatus
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from carto.errors import CartoError
from carto.queries.query import ERROR_TYPE_PREFIX

PROBLEM = "application/problem+json"
NO_SNIFFING = {"x-content-type-options": "nosniff"}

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
            if name == b"if-none-match" and self.etag and (self.etag in value or value == b"*"):
                status, headers, body = 304, [*self.headers[2:]], b""
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def success(
    body: bytes, media_type: str, *extra_headers: tuple[bytes, bytes], with_etag: bool = True
) -> EncodedResponse:
    headers = (
        (b"content-type", media_type.encode()),
        (b"content-length", b"%d" % len(body)),
        _NO_SNIFFING,
        *extra_headers,
    )
    if not with_etag:
        return EncodedResponse(headers, body)
    etag = b'"%s"' % sha1(body, usedforsecurity=False).hexdigest()[:24].encode()
    return EncodedResponse((*headers, (b"etag", etag), _REVALIDATE), body, etag)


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
    return Response(msgspec.json.encode(content) + b"\n", status, headers, PROBLEM)
