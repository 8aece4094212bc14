"""Asking a carto server. It follows no redirect and uses no proxy, so a token goes nowhere else."""

import http.client
import socket
import ssl
from contextlib import closing
from typing import Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from carto.errors import BadInput, Busy, CartoError, Infeasible, NotFound, TooLarge, quoted
from carto.files import error_context
from carto.queries.query import ERROR_TYPE_PREFIX, JSON, Parameters, Query

A = TypeVar("A")

_CONNECT_TIMEOUT_S = 10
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
    def __init__(
        self,
        url: str,
        token: str | None = None,
        ca_cert: str | None = None,
        client_cert: str | None = None,
    ) -> None:
        self._url = url if "://" in url or url.startswith("unix:") else f"http://{url}"
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._ca_cert, self._client_cert = ca_cert, client_cert

    def ask(self, query: Query[Any, A], parameters: Parameters) -> A:
        path, body, headers = query.path, None, self._headers
        if query.method == "GET":
            values = {k: v for k, v in msgspec.to_builtins(parameters).items() if v is not None}
            for name in [name for name in values if f"{{{name}}}" in path]:
                path = path.replace(f"{{{name}}}", quote(values.pop(name), "", errors="replace"))
            path += f"?{urlencode(values, errors='replace')}" if values else ""
        else:
            body, headers = msgspec.json.encode(parameters), {**headers, "Content-Type": JSON}
        with error_context(self._url):
            try:
                connection, prefix = self._connect()
                with closing(connection):
                    connection.sock.settimeout(_ANSWER_TIMEOUT_S[query.method])
                    if "/v1/" in prefix:  # one host of a cluster
                        path = path.removeprefix("/v1")
                    connection.request(query.method, prefix + path, body, headers)
                    response = connection.getresponse()
                    content = response.read()
            except (http.client.HTTPException, ValueError) as error:
                raise BadInput(str(error) or type(error).__name__) from None
        try:
            if response.status == http.client.OK:
                return msgspec.json.decode(content, type=query.returns)
            problem = msgspec.json.decode(content, type=_Problem)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise CartoError(
                f"{self._url} answered {response.status} with {quoted(content)}, not as carto does"
            ) from None
        raise problem.error(response.status)

    def ping(self) -> None:
        """Check that something listens, without sending a request."""
        with error_context(self._url):
            self._connect()[0].close()

    def _connect(self) -> tuple[http.client.HTTPConnection, str]:
        """The open connection, and the path that the server lives under."""
        url = urlsplit(self._url)
        if url.scheme == "unix":
            connection = http.client.HTTPConnection("localhost")
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(url.netloc + url.path)
            return connection, ""
        if url.scheme not in ("http", "https") or not url.hostname:
            raise BadInput("a URL must be http://HOST:PORT, https://HOST:PORT or unix:PATH")
        if url.scheme == "https":
            connection = http.client.HTTPSConnection(
                url.netloc, timeout=_CONNECT_TIMEOUT_S, context=self._tls()
            )
        else:
            connection = http.client.HTTPConnection(url.netloc, timeout=_CONNECT_TIMEOUT_S)
        connection.connect()
        return connection, url.path.rstrip("/")

    def _tls(self) -> ssl.SSLContext:
        with error_context(self._ca_cert or "the system's certificates"):
            context = ssl.create_default_context(cafile=self._ca_cert)
        if self._client_cert:
            with error_context(self._client_cert):
                context.load_cert_chain(self._client_cert)
        return context
