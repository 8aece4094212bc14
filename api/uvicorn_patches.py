"""Everything that relies on uvicorn's internals. Check it before allowing a newer uvicorn."""

import asyncio
import signal
import ssl
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any, ClassVar, NamedTuple

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http import httptools_impl
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from carto.api.responses import problem
from carto.errors import CartoError

MAX_HEAD_BYTES = 60 << 10  # httptools cannot parse a longer URL
MAX_UNREAD_BYTES = 256 << 20
STALL_TIMEOUT_S = 10

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_CLOSE = {"connection": "close"}


class Server(uvicorn.Server):
    """Stops on SIGTERM or SIGINT from the moment it is made. `settings` are uvicorn's."""

    def __init__(self, app: ASGIApp, on_stop: Callable[[], None], **settings: Any) -> None:
        super().__init__(uvicorn.Config(app, http=Connection, **settings))
        self._on_stop = on_stop
        # uvicorn's own answer past `limit_concurrency` is plain text, and no setting changes it.
        httptools_impl.service_unavailable = _too_many_connections  # type: ignore[attr-defined,assignment]
        # uvicorn raises the signal again once it has shut down; that must not kill the process.
        for stop in _STOP_SIGNALS:
            signal.signal(stop, self.handle_exit)

    def use_tls(self, context: ssl.SSLContext | None) -> None:
        """Older releases of uvicorn take no context, only the names of files to read once."""
        self.config.load()
        self.config.ssl = context

    async def main_loop(self) -> None:
        """Sleep until told to stop. uvicorn's own loop wakes ten times a second."""
        stopped = asyncio.Event()
        for stop in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(stop, stopped.set)
        if not self.should_exit:
            await stopped.wait()
        self._on_stop()


async def _too_many_connections(scope: Scope, receive: Receive, send: Send) -> None:
    error = CartoError("too many connections are open", code="too-many-connections")
    await problem(error, headers=_CLOSE)(scope, receive, send)


class _Progress(NamedTuple):
    request: object
    answered: bool
    unread: int


class Connection(HttpToolsProtocol):
    """Adds the limits that uvicorn lacks: on headers, stalled clients and unread responses."""

    _slow_readers: ClassVar[dict["Connection", None]] = {}  # the longest waiting comes first

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_bytes: int | None = 0  # None while a request's body is still to come
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._watchdog = self.loop.call_later(
            STALL_TIMEOUT_S, self._drop_if_stalled, self._progress()
        )
        self._idle_since: float | None = None  # from a response's end until more data comes
        self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        self._idle_timer.cancel()
        self._slow_readers.pop(self, None)
        for request in self._unanswered:  # uvicorn tells only the last of pipelined requests
            request.disconnected = True
            request.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        before, self._idle_since = self.cycle, None
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            # Java's client offers HTTP/2 by default, and httptools would then drop the body.
            data = data.replace(b"\r\nUpgrade: h2c\r\n", b"\r\n", 1)
        super().data_received(data)
        if self.cycle is not before or self._head_bytes is None:
            self._head_bytes = None if self.cycle.more_body else 0
        elif self._head_bytes > MAX_HEAD_BYTES:
            cause = f"the URL and headers are longer than {MAX_HEAD_BYTES:,} bytes"
            self._refuse(CartoError(cause, code="headers-too-large"), 431)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self.cycle.more_body = False  # uvicorn leaves it set after an early answer
        while self._unanswered and self._unanswered[0].response_complete:
            self._unanswered.popleft()
        self._unanswered.append(self.cycle)

    def on_response_complete(self) -> None:
        """uvicorn would start a keep-alive timer here and cancel it at the next request, which is
        4% of a cached request. One timer for the whole connection does the same job."""
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
        else:
            self.flow.resume_reading()
            self._idle_since = monotonic()

    def send_400_response(self, msg: str) -> None:
        cause = "this is not a valid HTTP request, or its URL is too long"
        self._refuse(CartoError(cause, code="bad-http"), 400)

    def pause_writing(self) -> None:
        """Disconnect other slow readers while their unread responses exceed the limit."""
        super().pause_writing()
        self._slow_readers[self] = None
        unread = sum(other.transport.get_write_buffer_size() for other in self._slow_readers)
        for other in list(self._slow_readers)[:-1]:
            if unread > MAX_UNREAD_BYTES:
                unread -= other.transport.get_write_buffer_size()
                other.transport.abort()

    def resume_writing(self) -> None:
        self._slow_readers.pop(self, None)
        super().resume_writing()

    def _close_if_idle(self) -> None:
        idle_s = 0 if self._idle_since is None else monotonic() - self._idle_since
        if idle_s >= self.timeout_keep_alive:
            self.transport.close()
        else:
            wait_s = self.timeout_keep_alive - idle_s
            self._idle_timer = self.loop.call_later(wait_s, self._close_if_idle)

    def _progress(self) -> _Progress:
        answered = self.cycle is None or self.cycle.response_complete
        return _Progress(self.cycle, answered, self.transport.get_write_buffer_size())

    def _drop_if_stalled(self, before: _Progress) -> None:
        """Disconnect a client that has sent no new request and read nothing since `before`."""
        now = self._progress()
        if now == before and (now.unread or now.answered):
            self.transport.abort()
        else:
            self._watchdog = self.loop.call_later(STALL_TIMEOUT_S, self._drop_if_stalled, now)

    def _refuse(self, error: CartoError, status: int) -> None:
        if not self.transport.is_closing():
            response = problem(error, status, _CLOSE)
            head = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
            self.transport.write(STATUS_LINE[status] + head + b"\r\n" + response.body)
            self.transport.close()
