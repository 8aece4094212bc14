"""The limits that TLS needs besides those of any connection."""

import asyncio
from typing import ClassVar

from starlette.types import Message, Receive, Scope, Send
from uvloop.loop import SSLProtocol  # type: ignore[attr-defined]

from carto.api.uvicorn_patches.connection import Connection, Progress

MAX_TLS_CONNECTIONS = 512  # and as many in their handshake, as each takes up to 100 KB
_TLS_RECORD_BYTES = 16 << 10


class TlsLayer(SSLProtocol):  # type: ignore[misc]
    """Past the limit, the client that has been in its handshake for longest is disconnected."""

    handshakes: ClassVar[dict["Connection", asyncio.Transport]] = {}
    connection: "TlsConnection"

    def connection_made(self, transport: asyncio.Transport) -> None:
        if len(self.handshakes) >= MAX_TLS_CONNECTIONS:
            self.handshakes.pop(next(iter(self.handshakes))).abort()
        self.handshakes[self.connection] = self.connection.wire = transport
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.handshakes.pop(self.connection, None)
        del self.connection  # a cycle would keep the buffers until the next garbage collection
        super().connection_lost(exc)


class TlsConnection(Connection):
    """Encrypts an answer only as fast as the client reads it.

    OpenSSL's buffer never shrinks, so each connection would otherwise keep its largest answer.
    """

    wire: asyncio.Transport  # carries the encrypted bytes

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._unencrypted = 0  # bytes
        super().connection_made(transport)
        TlsLayer.handshakes.pop(self, None)
        transport.set_write_buffer_limits(_TLS_RECORD_BYTES)
        self.wire.set_write_buffer_limits(_TLS_RECORD_BYTES)
        self.app = self._answer_in_records

    def connection_lost(self, exc: Exception | None) -> None:
        self.app = self.config.loaded_app  # which breaks a cycle
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """TLS would wait for the client's own goodbye, which an idle client never sends."""
        all_sent = not self._unread()
        super().shutdown()
        if all_sent and self.transport.is_closing():
            self.wire.close()

    async def _answer_in_records(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_records(message: Message) -> None:
            body, start = message.get("body", b""), 0
            self._unencrypted = len(body)
            while self._unencrypted > _TLS_RECORD_BYTES:
                record = body[start : start + _TLS_RECORD_BYTES]
                await send({**message, "body": record, "more_body": True})
                start += _TLS_RECORD_BYTES
                self._unencrypted = len(body) - start
            await send({**message, "body": body[start:]} if start else message)
            self._unencrypted = 0

        await self.config.loaded_app(scope, receive, send_in_records)

    def _unread(self) -> int:
        return self._unencrypted + super()._unread() + self.wire.get_write_buffer_size()

    def _progress(self) -> Progress:
        """An answer that waits here occupies no worker, so its client may read slowly."""
        now = super()._progress()
        return now._replace(unsent=max(0, now.unsent - self._unencrypted))
