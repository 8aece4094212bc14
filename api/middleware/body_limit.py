"""Limits on request bodies: the size of each, the time it takes, and the size of all together.

Starlette's RequestBodyLimitMiddleware has only the first limit. It also replaces any answer with
a 413 in plain text, which has no error code.
"""

import asyncio
from collections.abc import Awaitable, Collection
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from carto.api.memory import SMALL_BODY_BYTES
from carto.errors import BadInput, Busy, CartoError, TooLarge

BODY_TIMEOUT_S = 30
_DISCARD_S = 3


def limit_bodies(app: ASGIApp, most_bytes: int, urgent_paths: Collection[str] = ()) -> ASGIApp:
    """Make `receive` raise a CartoError past a limit. A body that no route reads costs nothing.

    `most_bytes` is for each body and for all together. Bodies for `urgent_paths` may take the
    total an eighth further, so that others cannot crowd them out.
    """
    held = _Total(most_bytes)

    def middleware(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            return app(scope, receive, send)
        reserve = most_bytes // 8 if scope["path"] in urgent_paths else 0
        return call_with_limits(scope, _Body(scope, receive, send, held, reserve))

    async def call_with_limits(scope: Scope, body: _Body) -> None:
        try:
            await app(scope, body.receive, body.send)
        finally:
            body.release()

    return middleware


class _Total:
    """The size of all bodies whose requests are in flight."""

    def __init__(self, limit: int) -> None:
        self.bytes = 0
        self.limit = limit


class _Body:
    """One request's body, as it arrives."""

    def __init__(
        self, scope: Scope, receive: Receive, send: Send, held: _Total, reserve: int
    ) -> None:
        self._receive = receive
        self._send = send
        self._held = held
        self._reserve = reserve
        self._declared_size = int(dict(scope["headers"]).get(b"content-length", 0))
        self._deadline = asyncio.get_running_loop().time() + BODY_TIMEOUT_S
        self._size = 0
        self._complete = self._refused = False

    async def receive(self) -> Message:
        if self._complete:  # the route is waiting for a disconnect, which has no time limit
            return await self._receive()
        try:
            return await self._receive_chunk()
        except CartoError:
            self._refused = True
            self.release()
            raise

    async def send(self, message: Message) -> None:
        if not self._refused or message["type"] != "http.response.body":
            await self._send(message)
            return
        # Closing on a client that is still sending resets the connection, and the client never
        # sees the error. So the response stays open while the rest of the body is discarded.
        await self._send({**message, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_DISCARD_S):
                while not self._complete:
                    self._complete = not (await self._receive()).get("more_body")
        await self._send({"type": "http.response.body"})

    def release(self) -> None:
        self._held.bytes -= self._size
        self._size = 0

    async def _receive_chunk(self) -> Message:
        self._check_size()
        try:
            async with asyncio.timeout_at(self._deadline):
                message = await self._receive()
        except TimeoutError:
            cause = f"the body did not arrive within {BODY_TIMEOUT_S} s"
            raise BadInput(cause, code="body-timeout") from None
        length = len(message.get("body", b""))
        self._size += length
        self._held.bytes += length
        self._complete = not message.get("more_body")
        self._check_size()
        return message

    def _check_size(self) -> None:
        limit = self._held.limit
        if max(self._declared_size, self._size) > limit:
            raise TooLarge(f"the body is larger than {limit:,} bytes")
        if self._size > SMALL_BODY_BYTES and self._held.bytes > limit + self._reserve:
            raise Busy(f"requests in flight hold {limit:,} bytes; try again")
