"""The limits on one connection that uvicorn lacks: a client may not dawdle or flood."""

import asyncio
from collections import deque
from typing import ClassVar, NamedTuple

from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from carto.api.reply import problem

MAX_HEAD_BYTES = 60 << 10  # httptools cannot parse a longer URL
MAX_UNREAD_BYTES = 256 << 20
PATIENCE_S = 10


class _Progress(NamedTuple):
    request: object
    answered: bool
    unread: int


class Connection(HttpToolsProtocol):
    _blocked: ClassVar[dict["Connection", None]] = {}  # by a client that reads slowly; oldest first

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_bytes: int | None = 0  # None while a request's body is due
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._watchdog = self.loop.call_later(PATIENCE_S, self._watch, self._progress())

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        self._blocked.pop(self, None)
        for request in self._unanswered:  # uvicorn tells only the last of pipelined requests
            request.disconnected = True
            request.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        before = self.cycle
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            # Java's client offers HTTP/2 by default, and httptools would then drop the body.
            data = data.replace(b"\r\nUpgrade: h2c\r\n", b"\r\n", 1)
        super().data_received(data)
        if self.cycle is not before or self._head_bytes is None:
            self._head_bytes = None if self.cycle.more_body else 0
        elif self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(431, f"the URL and headers are longer than {MAX_HEAD_BYTES:,} bytes")

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self.cycle.more_body = False  # uvicorn leaves it set after an early answer
        while self._unanswered and self._unanswered[0].response_complete:
            self._unanswered.popleft()
        self._unanswered.append(self.cycle)

    def send_400_response(self, msg: str) -> None:
        self._refuse(400, "this is not a valid HTTP request, or its URL is too long")

    def pause_writing(self) -> None:
        super().pause_writing()
        self._blocked[self] = None
        unread = sum(other.transport.get_write_buffer_size() for other in self._blocked)
        for other in list(self._blocked)[:-1]:
            if unread > MAX_UNREAD_BYTES:
                unread -= other.transport.get_write_buffer_size()
                other.transport.abort()

    def resume_writing(self) -> None:
        self._blocked.pop(self, None)
        super().resume_writing()

    def _progress(self) -> _Progress:
        answered = self.cycle is None or self.cycle.response_complete
        return _Progress(self.cycle, answered, self.transport.get_write_buffer_size())

    def _watch(self, before: _Progress) -> None:
        """Hang up if the server has waited for this client since the last look."""
        now = self._progress()
        if now == before and (now.unread or now.answered):
            self.transport.abort()
        else:
            self._watchdog = self.loop.call_later(PATIENCE_S, self._watch, now)

    def _refuse(self, status: int, detail: str) -> None:
        if not self.transport.is_closing():
            reply = problem(status, detail, (b"connection", b"close"))
            head = b"".join(b"%s: %s\r\n" % header for header in reply.headers)
            self.transport.write(STATUS_LINE[status] + head + b"\r\n" + reply.body)
            self.transport.close()
