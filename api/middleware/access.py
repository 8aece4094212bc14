"""Who may send requests: the check of the Host header, and of the bearer token."""

from collections.abc import Awaitable, Collection
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address

from msgspec import Struct
from starlette.types import ASGIApp, Receive, Scope, Send

from carto.api.responses import problem
from carto.errors import CartoError, quoted

# These hold nothing about the machine, and a browser or a kubelet cannot add a token to them.
_PUBLIC_PATHS = ("/", "/healthz", "/docs", "/openapi.json")
_PUBLIC_PREFIX = "/static/"


class AccessPolicy(Struct):
    """None turns a check off. Loopback names are allowed hosts without being listed.

    The token may be replaced while the server runs.
    """

    token: str | None = None
    allowed_hosts: Collection[str] | None = None


def check_host_header(app: ASGIApp, allowed_hosts: Collection[str]) -> ASGIApp:
    """Stop DNS rebinding: a web page can point evil.example at 127.0.0.1, but the browser still
    sends `Host: evil.example`.

    Starlette's TrustedHostMiddleware cannot allow all of 127.0.0.0/8 or answer with a problem.
    """
    allowed = {host.lower() for host in allowed_hosts}

    @lru_cache(maxsize=16)
    def foreign_name(header: bytes) -> str | None:
        text = header.decode("latin-1").lower()
        name = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
        return None if is_loopback(name) or name in allowed else name

    def middleware(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        for name, value in scope.get("headers", ()):
            if name == b"host" and (foreign := foreign_name(value)) is not None:
                error = CartoError(
                    f"the Host header names {quoted(foreign)}",
                    code="foreign-host",
                    advice="use localhost, or start the server with --allow-host",
                )
                return problem(error, 400)(scope, receive, send)
        return app(scope, receive, send)

    return middleware


def require_token(app: ASGIApp, access: AccessPolicy) -> ASGIApp:
    """Require the bearer token on all but the public paths."""

    def middleware(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "lifespan" and (error := _token_error(scope, access.token)):
            return problem(error, 401, {"www-authenticate": "Bearer"})(scope, receive, send)
        return app(scope, receive, send)

    return middleware


def _token_error(scope: Scope, expected: str | None) -> CartoError | None:
    if scope["path"] in _PUBLIC_PATHS or scope["path"].startswith(_PUBLIC_PREFIX):
        return None
    credentials = dict(scope["headers"]).get(b"authorization")
    if not credentials:
        return CartoError("a bearer token is needed", code="missing-token")
    scheme, _, token = credentials.partition(b" ")
    is_bearer = scheme.lower() == b"bearer"
    if is_bearer and expected and compare_digest(token.strip(), expected.encode()):
        return None
    return CartoError("the bearer token is wrong", code="wrong-token")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
