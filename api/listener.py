"""Where the server listens. It refuses to serve a network without authentication unless told to."""

import errno
import os
import socket
import ssl
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NoReturn

from msgspec import Struct

from carto.api.background.secrets import SecretReloader
from carto.api.background.task import log
from carto.api.middleware.access import AccessPolicy, is_loopback
from carto.errors import BadInput
from carto.files import error_context, read_token

BACKLOG = 2048

# A machine without IPv6 gives these, and its /etc/hosts may still list ::1 for localhost.
_NO_SUCH_ADDRESS = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)


class RotatingContext(ssl.SSLContext):
    """Hands each new connection to `current`.

    Loading new files into one context would not do: it would still trust the old authority, and
    resume the sessions of clients that only the old one vouched for.
    """

    current: ssl.SSLContext

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return self.current.wrap_bio(*args, **kwargs)


class Listener(Struct, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: int = 8000
    unix_socket: str | None = None
    token: str | None = None
    token_file: str | None = None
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
        has_token = self.token or self.token_file
        if not (has_token or self.client_ca or self.allow_anonymous):
            raise BadInput(
                f"refusing to serve {self.host} to anyone who can reach it: give a token "
                "(--token-file or CARTO_TOKEN), --client-ca, or --allow-anonymous"
            )
        if has_token and not self.tls_cert:  # a proxy in front may be the one that speaks TLS
            log.warning("without --tls-cert, a client's token crosses the network in clear")
        return AccessPolicy(self.token, self.allow_host or None)

    def tls(self) -> RotatingContext | None:
        if not self.tls_cert and (self.tls_key or self.client_ca):
            raise BadInput("--tls-key and --client-ca need --tls-cert")
        return RotatingContext(ssl.PROTOCOL_TLS_SERVER) if self.tls_cert else None

    def load_secrets(
        self, access: AccessPolicy, tls: RotatingContext | None
    ) -> Iterator[SecretReloader]:
        """Read the files into `access` and `tls`. The tasks read them again when they change."""
        if self.token_file:

            def load_token() -> None:
                access.token = read_token(self.token_file)

            yield SecretReloader("token", [self.token_file], load_token)
        if tls and (certificate := self.tls_cert):

            def load_certificates() -> None:
                tls.current = _server_context(certificate, self.tls_key, self.client_ca)

            paths = filter(None, [certificate, self.tls_key, self.client_ca])
            yield SecretReloader("certificates", paths, load_certificates)

    @contextmanager
    def listen(self) -> Iterator[tuple[list[socket.socket], str]]:
        """The bound sockets and their URL."""
        if self.unix_socket:
            with error_context(self.unix_socket):
                listening = _bind_unix(self.unix_socket)
            try:
                yield [listening], f"unix:{self.unix_socket}"
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(self.unix_socket)
            return
        shown = f"[{self.host}]" if ":" in self.host else self.host
        with ExitStack() as stack:
            with error_context(f"cannot listen on {shown}:{self.port}"):
                sockets = [stack.enter_context(one) for one in _bind_tcp(self.host, self.port)]
            scheme = "https" if self.tls_cert else "http"
            yield sockets, f"{scheme}://{shown}:{sockets[0].getsockname()[1]}"


def _server_context(certificate: str, key: str | None, client_ca: str | None) -> ssl.SSLContext:
    def refuse_password() -> NoReturn:  # OpenSSL would otherwise wait for one on the terminal
        raise BadInput("the key must not be encrypted")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with error_context(f"{certificate} with {key}" if key else certificate):
        context.load_cert_chain(certificate, key, refuse_password)
    if client_ca:
        with error_context(client_ca):
            context.load_verify_locations(client_ca)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def _bind_tcp(host: str, port: int) -> Iterator[socket.socket]:
    """A socket for each address of the name that this machine has. `::` is IPv4 and IPv6."""
    name = None if host == "::" else host or "0.0.0.0"
    try:
        found = socket.getaddrinfo(name, 0, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    except UnicodeError:
        raise BadInput("this is not a host name") from None
    addresses = dict.fromkeys((family, address) for family, _, _, _, address in found)
    missing = []
    for family, (ip, _, *scope) in addresses:
        try:
            bound = socket.create_server((ip, port, *scope), family=family, backlog=BACKLOG)
        except OSError as error:
            missing.append(error)
            if error.errno not in _NO_SUCH_ADDRESS or len(missing) == len(addresses):
                raise
        else:
            port = bound.getsockname()[1]  # with --port 0, the others take the first one's
            yield bound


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
