"""Where the server listens. It refuses to serve a network without authentication unless told to."""

import os
import socket
import ssl
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from msgspec import Struct

from carto.api.middleware.access import AccessPolicy, is_loopback
from carto.errors import BadInput
from carto.files import error_context

BACKLOG = 2048


class Listener(Struct, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: int = 8000
    unix_socket: str | None = None
    token: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    client_ca: str | None = None
    allow_host: tuple[str, ...] = ()
    allow_anonymous: bool = False

    def access(self) -> AccessPolicy:
        if self.unix_socket:
            return AccessPolicy(self.token)
        if is_loopback(self.host):
            return AccessPolicy(self.token, self.allow_host)
        if not (self.token or self.client_ca or self.allow_anonymous):
            raise BadInput(
                f"refusing to serve {self.host} to anyone who can reach it: give a token "
                "(--token-file or CARTO_TOKEN), --client-ca, or --allow-anonymous"
            )
        return AccessPolicy(self.token, self.allow_host or None)

    def tls_options(self) -> dict[str, Any]:
        """uvicorn's TLS settings. Each file is loaded here first, so that an error can name it."""
        if not self.tls_cert:
            if self.tls_key or self.client_ca:
                raise BadInput("--tls-key and --client-ca need --tls-cert")
            return {}
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with error_context(" with ".join(filter(None, [self.tls_cert, self.tls_key]))):
            context.load_cert_chain(self.tls_cert, self.tls_key)
        if self.client_ca:
            with error_context(self.client_ca):
                context.load_verify_locations(self.client_ca)
        return {
            "ssl_certfile": self.tls_cert,
            "ssl_keyfile": self.tls_key,
            "ssl_ca_certs": self.client_ca,
            "ssl_cert_reqs": ssl.CERT_REQUIRED if self.client_ca else ssl.CERT_NONE,
        }

    @contextmanager
    def listen(self) -> Iterator[tuple[socket.socket, str]]:
        """The bound socket and its URL."""
        if self.unix_socket:
            with error_context(self.unix_socket):
                listening = _bind_unix(self.unix_socket)
            try:
                yield listening, f"unix:{self.unix_socket}"
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(self.unix_socket)
            return
        family, shown = (socket.AF_INET, self.host)
        if ":" in self.host:
            family, shown = socket.AF_INET6, f"[{self.host}]"
        with error_context(f"cannot listen on {shown}:{self.port}"):
            listening = socket.create_server((self.host, self.port), family=family, backlog=BACKLOG)
        scheme = "https" if self.tls_cert else "http"
        yield listening, f"{scheme}://{shown}:{listening.getsockname()[1]}"


def _bind_unix(path: str) -> socket.socket:
    if os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode):
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(path)
            except ConnectionRefusedError:  # left by a server that was killed
                os.unlink(path)
    listening = socket.socket(socket.AF_UNIX)
    listening.bind(path)
    os.chmod(path, 0o660)  # before anyone can connect
    listening.listen(BACKLOG)
    return listening
