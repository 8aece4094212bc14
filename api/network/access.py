"""Who may ask: the Host header on loopback, and the bearer token."""

from collections.abc import Collection
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address

from starlette.types import Scope

from carto.api.reply import Reply, problem
from carto.errors import quoted

# These hold nothing about the machine, and a browser or a kubelet cannot add a token to them.
_OPEN_PATHS = ("/", "/healthz", "/docs", "/openapi.json")
_OPEN_FOLDER = "/static/"


class Access:
    """`hosts` are the names accepted beside loopback's; None accepts any."""

    def __init__(self, token: str | None = None, hosts: Collection[str] | None = None) -> None:
        self.token = token.encode() if token else None
        self._hosts = None if hosts is None else {host.lower() for host in hosts}

    def refusal(self, scope: Scope) -> Reply | None:
        credentials = b""
        for name, value in scope["headers"]:
            if name == b"host" and self._hosts is not None:
                # A web page can point its own name at 127.0.0.1, but not hide that name.
                foreign = _foreign_name(value)
                if foreign is not None and foreign not in self._hosts:
                    return problem(
                        400,
                        f"the Host header names {quoted(foreign)}; use localhost, or start the "
                        "server with --allow-host",
                    )
            elif name == b"authorization":
                credentials = value
        path = scope["path"]
        if self.token is None or path in _OPEN_PATHS or path.startswith(_OPEN_FOLDER):
            return None
        scheme, _, token = credentials.partition(b" ")
        if scheme.lower() == b"bearer" and compare_digest(token.strip(), self.token):
            return None
        cause = "the bearer token is wrong" if credentials else "a bearer token is needed"
        return problem(401, cause, (b"www-authenticate", b"Bearer"))


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=16)
def _foreign_name(header: bytes) -> str | None:
    text = header.decode("latin-1").lower()
    name = text[1:].partition("]")[0] if text.startswith("[") else text.partition(":")[0]
    return None if is_loopback(name) else name
