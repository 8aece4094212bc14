"""uvicorn's server, with carto's connections and a quiet wait for the signal to stop."""

import asyncio
import signal
import socket
import ssl
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http import httptools_impl

from carto.api.responses import problem
from carto.api.uvicorn_patches.connection import CLOSE, Connection
from carto.api.uvicorn_patches.tls import MAX_TLS_CONNECTIONS, TlsConnection, TlsLayer
from carto.errors import CartoError

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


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

        def with_tls(**arguments: Any) -> TlsLayer:
            connection, loop = TlsConnection(**arguments), asyncio.get_running_loop()
            layer = TlsLayer(loop, connection, context, None, server_side=True)
            layer.connection = connection
            return layer

        if context:
            config.ssl, config.http_protocol_class = None, with_tls  # type: ignore[assignment]
            config.limit_concurrency = min(config.limit_concurrency or 0, MAX_TLS_CONNECTIONS)
        await super().startup(sockets)


async def _too_many_connections(scope: Scope, receive: Receive, send: Send) -> None:
    error = CartoError("too many connections are open", code="too-many-connections")
    await problem(error, headers=CLOSE)(scope, receive, send)
