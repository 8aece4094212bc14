"""Responses, encoded once and ready to send."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress
from hashlib import sha1
from http import HTTPStatus
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.types import Receive, Scope, Send

from carto.errors import CartoError

Headers = list[tuple[bytes, bytes]]

PROBLEM = "application/problem+json"
_LINGER_S = 3


class Problem(Struct):
    """An error, as RFC 9457 describes."""

    title: Annotated[str, Meta(examples=["Not Found"])]
    status: Annotated[int, Meta(examples=[404])]
    detail: Annotated[str, Meta(examples=["no node is called 'gpu8'; close matches: gpu7, gpu6"])]
    type: str = "about:blank"


class Reply(Struct, gc=False):
    """An ASGI application that sends one response, or 304 to a client that has it."""

    status: int
    headers: Headers
    body: bytes
    etag: bytes = b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, headers, body = self.status, self.headers, self.body
        for name, value in scope["headers"]:
            if name == b"if-none-match" and self.etag and (self.etag in value or value == b"*"):
                status, headers, body = 304, headers[2:], b""
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


class EarlyReply(Reply):
    """Sent before the request's body is in. Hanging up on a client that is still sending would
    reset the connection and lose the reply, so the rest is read and dropped for a moment."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status, "headers": self.headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_S):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


class Responder(ABC):
    """An ASGI application that sends its `reply`, or the problem that this raises."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            reply = await self.reply(scope, receive)
        except CartoError as error:
            reply = problem(error.status, str(error))
        await reply(scope, receive, send)

    @abstractmethod
    async def reply(self, scope: Scope, receive: Receive) -> Reply: ...


def success(body: bytes, media_type: str, *, tagged: bool = True) -> Reply:
    headers = _describing(body, media_type)
    if not tagged:
        return Reply(200, headers, body)
    etag = b'"%s"' % sha1(body, usedforsecurity=False).hexdigest()[:24].encode()
    return Reply(200, [*headers, (b"etag", etag), (b"cache-control", b"no-cache")], body, etag)


def problem(status: int, detail: str, *headers: tuple[bytes, bytes]) -> Reply:
    detail = detail.encode(errors="backslashreplace").decode()  # a path can hold any bytes
    body = msgspec.json.encode(Problem(HTTPStatus(status).phrase, status, detail)) + b"\n"
    retry = [(b"retry-after", b"1")] if status == HTTPStatus.TOO_MANY_REQUESTS else []
    return Reply(status, [*_describing(body, PROBLEM), *headers, *retry], body)


def _describing(body: bytes, media_type: str) -> Headers:
    return [
        (b"content-type", media_type.encode()),
        (b"content-length", b"%d" % len(body)),
        (b"x-content-type-options", b"nosniff"),
    ]


NO_PARAMETERS = problem(422, "this route takes no parameters")
