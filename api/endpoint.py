"""Serving one query. FastAPI's own parameter handling would take five times as long."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote_plus

from starlette.types import Receive, Scope, Send

from carto.api.reply import Reply, problem, success
from carto.api.state import State
from carto.errors import BadInput, Busy, CartoError, TooLarge, quoted
from carto.queries.query import Query

MAX_BODY_BYTES = 64 << 20
MAX_QUERY_BYTES = 32 << 10
MAX_SLOW_QUERIES = 64
BODY_TIMEOUT_S = 30


class SlowLane:
    """Runs long answers beside the event loop, so that short ones keep coming."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(2, "carto-slow")
        self._admitted = 0

    async def run(self, work: Callable[[], Reply]) -> Reply:
        if self._admitted >= MAX_SLOW_QUERIES:
            raise Busy(f"{MAX_SLOW_QUERIES} slow queries are already in flight; try again")
        self._admitted += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._admitted -= 1


class Endpoint:
    def __init__(self, query: Query[Any, Any], state: State, lane: SlowLane) -> None:
        self._query = query
        self._state = state
        self._lane = lane

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            reply = await self._reply(scope, receive)
        except CartoError as error:
            reply = problem(error.status, str(error))
        await reply(scope, receive, send)

    async def _reply(self, scope: Scope, receive: Receive) -> Reply:
        query, is_get = self._query, self._query.method == "GET"
        values = _query_values(scope["query_string"])
        format = query.format(values.pop("format", "") or "json")
        if is_get:
            ask = query.parse(values | scope.get("path_params", {}))
        elif values:
            raise BadInput(
                f"unknown query parameter {quoted(next(iter(values)))}; only format goes in the "
                "query string, and the rest in the JSON body"
            )
        else:
            ask = query.parse_json(await _body(scope, receive))
        view = self._state.view

        def work() -> Reply:
            body = format.render(query.answer(view.site, ask))
            data = body if isinstance(body, bytes) else body.encode()
            return success(data, format.media_type, tagged=is_get)

        reply = await self._lane.run(work) if query.slow(view.site, ask) else work()
        if is_get and ask.cacheable():
            view.remember((scope["path"], scope["query_string"]), reply)
        return reply


def _query_values(query_string: bytes) -> dict[str, str]:
    if len(query_string) > MAX_QUERY_BYTES:
        raise TooLarge(f"the query string is longer than {MAX_QUERY_BYTES:,} bytes")
    values: dict[str, str] = {}
    for pair in filter(None, query_string.decode(errors="replace").split("&")):
        name, _, value = pair.partition("=")
        if (name := unquote_plus(name)) in values:
            raise BadInput(f"the parameter {quoted(name)} is given twice; lists take commas")
        values[name] = unquote_plus(value)
    return values


async def _body(scope: Scope, receive: Receive) -> bytes:
    too_large = TooLarge(f"the body is larger than {MAX_BODY_BYTES:,} bytes")
    if int(dict(scope["headers"]).get(b"content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            while True:
                message = await receive()
                body += message.get("body", b"")
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
                if not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        raise BadInput(f"the body did not arrive within {BODY_TIMEOUT_S} s") from None
