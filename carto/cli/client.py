"""Asking a carto server. It follows no redirect and uses no proxy, so a token goes nowhere else."""

import http.client
import socket
import ssl
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from ipaddress import ip_address
from typing import Any, TypeVar
from urllib.parse import SplitResult, quote, urlencode, urlsplit

import click
import msgspec

from carto.errors import BadInput, Busy, CartoError, Infeasible, NotFound, TooLarge, quoted
from carto.files import error_context
from carto.queries.query import ERROR_TYPE_PREFIX, JSON, Parameters, Query
from carto.queries.status import OUT_OF_DATE

A = TypeVar("A")

PING_TIMEOUT_S = 8  # the shipped probes allow 10 s

_CONNECT_TIMEOUT_S = 10
_PORTS = {"http": 80, "https": 443}
_ANSWER_TIMEOUT_S = {"GET": 60, "POST": 900}
_ERROR_BY_STATUS = {kind.status: kind for kind in (BadInput, Busy, Infeasible, NotFound, TooLarge)}


class _Problem(msgspec.Struct):
    detail: str
    type: str = ""  # a proxy's errors may have none

    def error(self, status: int) -> CartoError:
        """The error as the server raised it, with the same class and code."""
        _, _, code = self.type.partition(ERROR_TYPE_PREFIX)
        error = _ERROR_BY_STATUS.get(status, CartoError)(self.detail, code=code)
        error.status = status
        return error


class Client:
    """`token_for` holds the URLs of the servers that may get the token; None allows this one."""

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        ca_cert: str | None = None,
        client_cert: str | None = None,
        allow_cleartext: bool = False,
        token_for: Collection[str] | None = None,
    ) -> None:
        scheme = "https" if ca_cert or client_cert else "http"
        self._url = _parse(url, scheme)
        self._token, self._allow_cleartext = token, allow_cleartext
        self._owns_token = token_for is None or any(
            server_of(owner, scheme) == server_of(url, scheme) for owner in token_for
        )
        self._tls = _tls_context(ca_cert, client_cert) if self._url.scheme == "https" else None

    def ask(self, query: Query[Any, A], parameters: Parameters) -> A:
        path, body, headers = query.path, None, {}
        if query.method == "GET":
            values = {k: v for k, v in msgspec.to_builtins(parameters).items() if v is not None}
            for name in [name for name in values if f"{{{name}}}" in path]:
                path = path.replace(f"{{{name}}}", quote(values.pop(name), "", errors="replace"))
            path += f"?{urlencode(values, errors='replace')}" if values else ""
        else:
            body, headers = msgspec.json.encode(parameters), {"Content-Type": JSON}
        prefix = "" if self._url.scheme == "unix" else self._url.path.rstrip("/")
        if "/v1/" in prefix:  # one host of a cluster
            path = path.removeprefix("/v1")
        with _connected(self._url, self._tls, _CONNECT_TIMEOUT_S) as connection:
            connection.sock.settimeout(_ANSWER_TIMEOUT_S[query.method])
            withheld = self._token and self._reason_to_withhold_token(connection.sock)
            if self._token and not withheld:
                headers["Authorization"] = f"Bearer {self._token}"
            connection.request(query.method, prefix + path, body, headers)
            response = connection.getresponse()
            content = response.read()
        if withheld and response.status == http.client.UNAUTHORIZED:
            cause = f"{self._url.geturl()} needs a token, and carto did not send it"
            raise CartoError(cause, code="missing-token", advice=withheld)
        if response.getheader(OUT_OF_DATE):
            doubt = "the server says that this answer may be out of date"
            click.echo(f"warning: {self._url.geturl()}: {doubt}", err=True)
        return _decode(query, self._url, response.status, content, self._token)

    def _reason_to_withhold_token(self, connected: socket.socket) -> str | None:
        """A server that needs no token still answers, so this is no error yet."""
        if not self._owns_token:
            return "it may be another server's, so name each that should get it with --token-for"
        if self._tls or self._allow_cleartext or connected.family == socket.AF_UNIX:
            return None
        # The address that was reached counts, since a name can resolve to anything.
        if ip_address(connected.getpeername()[0]).is_loopback:
            return None
        return "it would cross the network in clear, so use https:// or --allow-cleartext"


def ping(url: str, *, tls: bool, client_cert: str | None) -> None:
    """Ask a server on this machine. No secret is sent, so its certificate is not verified."""
    from carto.queries.status import health

    parsed, context = _parse(url, "https" if tls else "http"), None
    if tls:
        context = _tls_context(None, client_cert)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    # A server with --client-ca hangs up on a client without a certificate. It does so after the
    # handshake, which a frozen server cannot finish.
    refusals = (ssl.SSLError, ConnectionError) if tls and not client_cert else ()
    answer = None
    with _connected(parsed, context, PING_TIMEOUT_S) as connection, suppress(*refusals):
        connection.request("GET", health.path, headers={"Host": "localhost"})
        response = connection.getresponse()
        answer = response.status, response.read()
    if answer:
        _decode(health, parsed, *answer)


def server_of(url: str, default_scheme: str = "http") -> tuple[object, ...]:
    """A value that is equal for the URLs of one server, whatever their paths."""
    parsed = _parse(url, default_scheme)
    if parsed.scheme == "unix":
        return (parsed.netloc + parsed.path,)
    return parsed.scheme, parsed.hostname, parsed.port or _PORTS[parsed.scheme]


def _parse(url: str, default_scheme: str) -> SplitResult:
    """No message shows a password or a query from the URL, as either may be a secret."""
    if "://" not in url and not url.lower().startswith("unix:"):
        url = f"{default_scheme}://{url}"
    with suppress(ValueError):
        parsed = urlsplit(url)._replace(query="", fragment="")
        if parsed.scheme == "unix":
            return parsed
        has_user = "@" in parsed.netloc
        if parsed.scheme in _PORTS and parsed.hostname and parsed.port != 0 and not has_user:
            return parsed
    raise BadInput(
        "a URL must be http://HOST:PORT, https://HOST:PORT or unix:PATH, with no user or password"
    )


@contextmanager
def _connected(
    url: SplitResult, tls: ssl.SSLContext | None, timeout_s: float
) -> Iterator[http.client.HTTPConnection]:
    """An open connection. Whatever goes wrong with it is an error that names the URL."""
    with error_context(url.geturl()):
        try:
            is_unix = url.scheme == "unix"
            address = "localhost" if is_unix else url.netloc
            connection = (
                http.client.HTTPSConnection(address, timeout=timeout_s, context=tls)
                if tls
                else http.client.HTTPConnection(address, timeout=timeout_s)
            )
            with closing(connection):
                if is_unix:
                    connection.sock = socket.socket(socket.AF_UNIX)
                    connection.sock.settimeout(timeout_s)
                    connection.sock.connect(url.netloc + url.path)
                    connection.sock = tls.wrap_socket(connection.sock) if tls else connection.sock
                else:
                    connection.connect()
                yield connection
        except (http.client.HTTPException, ValueError) as error:
            raise BadInput(str(error) or type(error).__name__) from None


def _tls_context(ca_cert: str | None, client_cert: str | None) -> ssl.SSLContext:
    with error_context(ca_cert or "the system's certificates"):
        context = ssl.create_default_context(cafile=ca_cert)
    if client_cert:
        with error_context(client_cert):
            context.load_cert_chain(client_cert)
    return context


def _decode(
    query: Query[Any, A], url: SplitResult, status: int, content: bytes, token: str | None = None
) -> A:
    try:
        if status == http.client.OK:
            return msgspec.json.decode(content, type=query.returns)
        problem = msgspec.json.decode(content, type=_Problem)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # A proxy's error page may repeat the request's headers.
        shown = quoted(content.replace(token.encode(), b"TOKEN") if token else content)
        cause = f"{url.geturl()} answered {status} with {shown}, not as carto does"
        raise CartoError(cause) from None
    raise problem.error(status)
