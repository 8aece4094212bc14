"""Answering a repeated GET from the cache."""

from collections.abc import Awaitable

from starlette.types import ASGIApp, Receive, Scope, Send

from carto.api.responses import EncodedResponse
from carto.api.state import State

_MISS = "carto.cache_miss"  # in the scope: the cache and the key that had no response


def serve_from_cache(app: ASGIApp, state: State) -> ASGIApp:
    """Only `cache_response` fills the cache, so it never holds what other middleware adds."""

    def middleware(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope.get("method") == "GET":
            cache, key = state.cache, (scope["path"], scope["query_string"])
            if response := cache.responses.get(key):
                return response(scope, receive, send)
            scope[_MISS] = cache, key
        return app(scope, receive, send)

    return middleware


def cache_response(scope: Scope, response: EncodedResponse) -> None:
    """A route calls this if its response depends only on the URL and the Snapshot."""
    if _MISS in scope:
        cache, key = scope[_MISS]
        cache.add(key, response)
