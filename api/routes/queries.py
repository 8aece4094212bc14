"""A route for each query, and for each host query on any host of the cluster.

Each is an ASGI application that parses with msgspec, because FastAPI's own parameter handling
takes five times as long.
"""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any
from urllib.parse import unquote_plus

import msgspec
from starlette.types import Receive, Scope, Send

from carto.api.middleware.cache import cache_response
from carto.api.responses import EncodedResponse, success
from carto.api.state import State
from carto.api.workers.processes import ProcessPool
from carto.api.workers.threads import ThreadPool
from carto.errors import BadInput, CartoError, TooLarge, quoted
from carto.queries.cluster import host_snapshot
from carto.queries.host import QUICK_NODES
from carto.queries.query import Parameters, Query
from carto.queries.snapshot import Snapshot
from carto.queries.status import OUT_OF_DATE, scan_trouble

MAX_INLINE_BODY_BYTES = 1 << 20
MAX_QUERY_BYTES = 32 << 10


class QueryEndpoint:
    """Runs its query on the event loop, on a thread or in a process, as the query declares."""

    def __init__(
        self, query: Query[Any, Any], state: State, threads: ThreadPool, processes: ProcessPool
    ) -> None:
        self._query = query
        self._state = state
        self._threads = threads
        self._processes = processes
        self._respond = self._get if query.method == "GET" else self._post

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(scope, receive, scope["path_params"])
        await response(scope, receive, send)

    async def _get(
        self, scope: Scope, receive: Receive, path_params: Mapping[str, str]
    ) -> EncodedResponse:
        query, snapshot = self._query, self._state.snapshot
        values, format = _parse_query_string(scope["query_string"])
        values.update(path_params)
        params = query.parse(values)
        if query.isolated(snapshot, params):
            await receive()  # the empty body, so that the next message is a disconnect
            body = msgspec.json.encode(params)
            response = await self._answer_in_process(snapshot, body, format, receive)
        elif query.slow(snapshot, params):
            key = id(snapshot), scope["path"], scope["query_string"]
            response = await self._threads.run(lambda: self._answer(snapshot, params, format), key)
        else:
            response = self._answer(snapshot, params, format)
        if params.cacheable():
            cache_response(scope, response)
        return response

    async def _post(
        self, scope: Scope, receive: Receive, path_params: Mapping[str, str]
    ) -> EncodedResponse:
        values, format = _parse_query_string(scope["query_string"])
        if values:
            raise BadInput(
                f"unknown query parameter {quoted(next(iter(values)))}",
                code="unknown-parameter",
                advice="only format goes in the query string, and the rest in the JSON body",
            )
        body = await _read_body(receive)
        query, snapshot = self._query, self._state.snapshot
        # Decoding holds the GIL, so a large body would stall the event loop even from a thread.
        params = query.parse_json(body) if len(body) <= MAX_INLINE_BODY_BYTES else None
        if params is None or query.isolated(snapshot, params):
            return await self._answer_in_process(snapshot, body, format, receive)
        if query.slow(snapshot, params):
            return await self._threads.run(lambda: self._answer(snapshot, params, format))
        return self._answer(snapshot, params, format)

    def _answer(self, snapshot: Snapshot, params: Parameters, format: str) -> EncodedResponse:
        query, writer = self._query, self._query.format(format)
        content = writer.encode(query.answer(snapshot, params))
        return success(
            content, writer.media_type, *_doubt(snapshot), with_etag=query.method == "GET"
        )

    async def _answer_in_process(
        self, snapshot: Snapshot, body: bytes | bytearray, format: str, receive: Receive
    ) -> EncodedResponse:
        query, writer = self._query, self._query.format(format)
        work = self._processes.run(snapshot, query.path, format, body)
        content = await _cancel_on_disconnect(work, receive)
        return success(
            content, writer.media_type, *_doubt(snapshot), with_etag=query.method == "GET"
        )


class ClusterHostEndpoint(QueryEndpoint):
    """Answers as a server that had loaded only the `{host}` in the path would."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path_params = dict(scope["path_params"])
        snapshot = await _load_host(self._state.snapshot, path_params.pop("host"))
        endpoint = QueryEndpoint(self._query, State(snapshot), self._threads, self._processes)
        response = await endpoint._respond(scope, receive, path_params)
        await response(scope, receive, send)


def refuse_parameters(scope: Scope) -> None:
    """For the routes that are not queries."""
    if scope["query_string"]:
        raise BadInput("this route takes no parameters", code="unknown-parameter")


def _doubt(snapshot: Snapshot) -> list[tuple[bytes, bytes]]:
    """The header leaves out the cause, because /healthz needs no token."""
    cluster = snapshot.loaded_cluster
    parts = {"scan": scan_trouble(snapshot), "cluster": cluster and cluster.error}
    troubled = ", ".join(name for name, trouble in parts.items() if trouble)
    return [(OUT_OF_DATE.encode(), troubled.encode())] if troubled else []


async def _load_host(snapshot: Snapshot, name: str) -> Snapshot:
    if sum(snapshot.cluster.record(name).hardware.counts.values()) > QUICK_NODES:
        return await asyncio.to_thread(host_snapshot, snapshot, name)  # unpacking it is slow
    return host_snapshot(snapshot, name)


def _parse_query_string(query_string: bytes) -> tuple[dict[str, str], str]:
    """The query's parameters, and the name of the format."""
    if len(query_string) > MAX_QUERY_BYTES:
        raise TooLarge(f"the query string is longer than {MAX_QUERY_BYTES:,} bytes")
    text = query_string.decode(errors="replace")
    escaped = "%" in text or "+" in text
    values: dict[str, str] = {}
    for pair in filter(None, text.split("&")):
        name, _, value = pair.partition("=")
        if escaped:
            name, value = unquote_plus(name), unquote_plus(value)
        if name in values:
            cause = f"the parameter {quoted(name)} is given twice"
            raise BadInput(cause, code="bad-parameter", advice="lists take commas")
        values[name] = value
    format = values.pop("format", "") or "json"
    return values, format


async def _read_body(receive: Receive) -> bytearray:
    """Starlette's Request.body() joins the chunks at the end, which needs twice the memory."""
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body"):
            return body


async def _cancel_on_disconnect(work: Coroutine[Any, Any, bytes], receive: Receive) -> bytes:
    """Frees the worker for other requests as soon as this one's client has gone."""
    result, disconnect = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([result, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise BadInput("the client left before the answer was ready")
        return result.result()
    except asyncio.CancelledError:  # left alone, uvicorn would log a traceback and send 500
        raise CartoError("the server is shutting down", code="shutting-down") from None
    finally:
        result.cancel()
        disconnect.cancel()
