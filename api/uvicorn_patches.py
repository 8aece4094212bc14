"""Everything that relies on uvicorn's internals. Check it before allowing a newer uvicorn."""

import asyncio
import signal
import socket
import ssl
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any, ClassVar, NamedTuple

import httptools
import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http import httptools_impl
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)
from uvloop.loop import SSLProtocol  # type: ignore[attr-defined]

from carto.api.memory import SMALL_BODY_BYTES
from carto.api.responses import problem
from carto.errors import Busy, CartoError

MAX_HEAD_BYTES = 60 << 10  # httptools cannot parse a longer URL
MAX_HEADERS = 500
MAX_TLS_CONNECTIONS = 512  # and as many in their handshake, as each takes up to 100 KB
MAX_BUFFERED_BYTES = 12 << 20  # of requests that no route has taken yet, on all connections
STALL_TIMEOUT_S = 10
MIN_STREAMED_BYTES = 1 << 20  # in each STALL_TIMEOUT_S, as a streamed answer occupies a worker

_PLAIN_REQUEST_BYTES = 1 << 10
_SLICE_BYTES = 4 << 10
_TLS_RECORD_BYTES = 16 << 10
_PARSED_AHEAD = 16  # pipelined requests
_REQUEST_OVERHEAD = 3000  # the bytes that Python's objects take for a request, and for a header
_HEADER_OVERHEAD = 150

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_CLOSE = {"connection": "close"}


class Server(uvicorn.Server):
    """Stops on SIGTERM or SIGINT from the moment it is made. `settings` are uvicorn's."""

    def __init__(
        self, app: ASGIApp, on_stop: Callable[[], None], max_unread_bytes: int, **settings: Any
    ) -> None:
        Connection.max_unread_bytes = max_unread_bytes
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

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Add TLS here and not in the listener, which would hide handshakes from the limits."""
        config, context = self.config, self.config.ssl

        def with_tls(**arguments: Any) -> _TlsLayer:
            connection, loop = _TlsConnection(**arguments), asyncio.get_running_loop()
            layer = _TlsLayer(loop, connection, context, None, server_side=True)
            layer.connection = connection
            return layer

        if context:
            config.ssl, config.http_protocol_class = None, with_tls  # type: ignore[assignment]
            config.limit_concurrency = min(config.limit_concurrency or 0, MAX_TLS_CONNECTIONS)
        await super().startup(sockets)


class _TlsLayer(SSLProtocol):  # type: ignore[misc]
    """Past the limit, the client that has been in its handshake for longest is disconnected."""

    handshakes: ClassVar[dict["Connection", asyncio.Transport]] = {}
    connection: "_TlsConnection"

    def connection_made(self, transport: asyncio.Transport) -> None:
        if len(self.handshakes) >= MAX_TLS_CONNECTIONS:
            self.handshakes.pop(next(iter(self.handshakes))).abort()
        self.handshakes[self.connection] = self.connection.wire = transport
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.handshakes.pop(self.connection, None)
        del self.connection  # a cycle would keep the buffers until the next garbage collection
        super().connection_lost(exc)


async def _too_many_connections(scope: Scope, receive: Receive, send: Send) -> None:
    error = CartoError("too many connections are open", code="too-many-connections")
    await problem(error, headers=_CLOSE)(scope, receive, send)


class _Progress(NamedTuple):
    request: object
    answered: bool
    unread: int
    unsent: int  # of a streamed answer


class Connection(HttpToolsProtocol):
    """Adds the limits that uvicorn lacks: on headers, buffers, and idle or stalled clients."""

    max_unread_bytes: ClassVar[int]
    _newly_buffered: ClassVar[int] = 0  # bytes, since all connections were last measured
    _slow_readers: ClassVar[dict["Connection", None]] = {}  # the longest waiting comes first

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._opened = monotonic()
        self._head_bytes = 0  # received since the last end of a head, piece of a body or request
        self._unparsed = b""  # pipelined requests past _PARSED_AHEAD
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._watchdog = self.loop.call_later(
            STALL_TIMEOUT_S, self._drop_if_stalled, self._progress()
        )
        self._idle_since: float | None = None  # from a response's end until more data comes
        self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)
        if len(self.connections) >= (self.limit_concurrency or 0):
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        self._idle_timer.cancel()
        self._slow_readers.pop(self, None)
        for request in self._unanswered:  # uvicorn tells only the last of pipelined requests
            request.disconnected = True
            request.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._idle_since = None
        if self._head_bytes or self.pipeline or len(data) > _PLAIN_REQUEST_BYTES:
            self._feed_in_slices(data)
        else:
            self._feed(data)
            if not (self._head_bytes or self.pipeline):
                return
        self._limit_buffers(len(data))

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._head_bytes = 0
        self.cycle.more_body = False  # uvicorn leaves it set after an early answer
        self.cycle.message_event.set()
        while self._unanswered and self._unanswered[0].response_complete:
            self._unanswered.popleft()
        self._unanswered.append(self.cycle)

    def on_response_complete(self) -> None:
        """uvicorn would start a keep-alive timer here and cancel it at the next request, which is
        4% of a cached request. One timer for the whole connection does the same job."""
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
            self._feed_in_slices(b"")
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
        unread = sum(other._unread() for other in self._slow_readers)
        for other in list(self._slow_readers)[:-1]:
            if unread > self.max_unread_bytes:
                unread -= other._unread()
                other.transport.abort()

    def resume_writing(self) -> None:
        self._slow_readers.pop(self, None)
        super().resume_writing()

    def _feed(self, data: bytes) -> None:
        self._head_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("")
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(rest=data[upgrade.args[0] :])

    def _feed_in_slices(self, data: bytes) -> None:
        """One read can hold 250 KB, so the limits must be checked within it."""
        data, start = self._unparsed + data, 0
        while start < len(data) and not self.transport.is_closing():
            if len(self.pipeline) > _PARSED_AHEAD:
                self.flow.pause_reading()
                break
            before, size = self.cycle, min(_SLICE_BYTES, MAX_HEAD_BYTES - self._head_bytes)
            self._feed(data[start : start + size])
            start += size
            if self.cycle is not before:
                self._head_bytes = min(self._head_bytes, size)
            if self._head_bytes >= MAX_HEAD_BYTES:
                cause = f"the URL and headers are longer than {MAX_HEAD_BYTES:,} bytes"
                self._refuse(CartoError(cause, code="headers-too-large"), 431)
            elif len(self.headers or ()) > MAX_HEADERS:
                cause = f"there are more than {MAX_HEADERS} headers"
                self._refuse(CartoError(cause, code="headers-too-large"), 431)
        self._unparsed = data[start:]

    def _should_upgrade(self) -> bool:
        """So uvicorn starts no request with an Upgrade header, and `_decline_upgrade` gets it."""
        return True

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default, and httptools then skips the body.

        So the request is parsed once more, without the offer.
        """
        headers = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):  # CONNECT is an upgrade without the header
            self.send_400_response("")
            return
        version = self.parser.get_http_version().encode()
        line = b"%s %s HTTP/%s\r\n" % (self.parser.get_method(), self.url, version)
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self._head_bytes = 0
        self._feed(b"".join([line, *headers, b"\r\n", rest]))

    def _limit_buffers(self, received: int) -> None:
        """Refuse the clients that hold the most. Measuring all is slow, so it is done seldom."""
        Connection._newly_buffered += max(received, SMALL_BODY_BYTES) + self._buffered() // 4
        if Connection._newly_buffered < MAX_BUFFERED_BYTES // 8:
            return
        Connection._newly_buffered = 0
        sizes = {
            other: other._buffered() for other in self._all() if not other.transport.is_closing()
        }
        total = sum(sizes.values())
        for other in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if total <= MAX_BUFFERED_BYTES:
                break
            total -= sizes[other]
            if other.cycle is None or not (other.pipeline or other.cycle.response_started):
                other._refuse(Busy("too many requests are arriving at once; try again"), 429)
            other.transport.abort()

    def _buffered(self) -> int:
        """About how many bytes this connection's unanswered requests take."""
        size = len(self._unparsed) + self._head_bytes + _HEADER_OVERHEAD * len(self.headers or ())
        for request in {self.cycle, *self._unanswered}:
            if request is not None and not request.response_complete:
                headers = request.scope["headers"]
                size += _REQUEST_OVERHEAD + len(request.body) + len(request.scope["query_string"])
                size += sum(_HEADER_OVERHEAD + len(name) + len(value) for name, value in headers)
                size += 3 * len(request.scope["path"]) + SMALL_BODY_BYTES * request.more_body
        return size

    def _unread(self) -> int:
        """The bytes of answers that wait here for the client."""
        return self.transport.get_write_buffer_size()

    def _all(self) -> list["Connection"]:
        return [other for other in self.connections if isinstance(other, Connection)]

    def _make_room(self) -> None:
        """Disconnect some of those that the server is not working for, the longest idle first."""
        idle = [
            other
            for other in self._all()
            if other is not self
            and (other.cycle is None or other.cycle.response_complete or other.cycle.more_body)
        ]
        idle.sort(key=lambda other: other._idle_since or other._opened)
        for other in idle[: 1 + len(self.connections) // 16]:
            self.connections.discard(other)  # at once, or the new one would still get 503
            other.transport.abort()

    def _close_if_idle(self) -> None:
        idle_s = 0 if self._idle_since is None else monotonic() - self._idle_since
        if idle_s >= self.timeout_keep_alive:
            self.shutdown()
        else:
            wait_s = self.timeout_keep_alive - idle_s
            self._idle_timer = self.loop.call_later(wait_s, self._close_if_idle)

    def _progress(self) -> _Progress:
        answered = self.cycle is None or self.cycle.response_complete
        unsent = 0 if answered else self.cycle.expected_content_length
        return _Progress(self.cycle, answered, self._unread(), unsent)

    def _drop_if_stalled(self, before: _Progress) -> None:
        """Disconnect a client that has sent no new request and read too little since `before`."""
        now = self._progress()
        stalled = now == before and (now.unread or now.answered)
        streaming = now.request is before.request and before.unsent and now.unsent
        if stalled or (streaming and before.unsent - now.unsent < MIN_STREAMED_BYTES):
            self.transport.abort()
        else:
            self._watchdog = self.loop.call_later(STALL_TIMEOUT_S, self._drop_if_stalled, now)

    def _refuse(self, error: CartoError, status: int) -> None:
        if not self.transport.is_closing():
            response = problem(error, status, _CLOSE)
            head = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
            self.transport.write(STATUS_LINE[status] + head + b"\r\n" + response.body)
            self.transport.close()


class _TlsConnection(Connection):
    """Encrypts an answer only as fast as the client reads it.

    OpenSSL's buffer never shrinks, so each connection would otherwise keep its largest answer.
    """

    wire: asyncio.Transport  # carries the encrypted bytes

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._unencrypted = 0  # bytes
        super().connection_made(transport)
        _TlsLayer.handshakes.pop(self, None)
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

    def _progress(self) -> _Progress:
        """An answer that waits here occupies no worker, so its client may read slowly."""
        now = super()._progress()
        return now._replace(unsent=max(0, now.unsent - self._unencrypted))
