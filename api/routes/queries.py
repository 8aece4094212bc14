"""A route for each query, and for each host query on any host of the cluster.

Each is an ASGI application that parses with msgspec, because FastAPI's own parameter handling
takes five times as long.
"""

import asyncio
from collections.abc import Coroutine, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote_plus

import msgspec
from starlette.types import Receive, Scope, Send

from carto.api.middleware.cache import cache_response
from carto.api.responses import EncodedResponse, stream, success
from carto.api.state import State
from carto.api.workers.child import WorkRequest
from carto.api.workers.processes import ProcessPool
from carto.api.workers.threads import ThreadPool
from carto.errors import BadInput, CartoError, TooLarge, quoted
from carto.queries.cluster import host_snapshot
from carto.queries.host import QUICK_NODES
from carto.queries.query import Parameters, Query
from carto.queries.snapshot import Snapshot
from carto.queries.status import OUT_OF_DATE, scan_trouble

T = TypeVar("T")

MAX_INLINE_BODY_BYTES = 1 << 20
MAX_INLINE_VALUES = 50_000
LEDGER_HOSTS = 1000  # a ledger may have as much again for each so many hosts
MAX_QUERY_BYTES = 32 << 10
MAX_WHOLE_ANSWER_BYTES = 2 << 20  # a larger one stays in its worker until the client reads it


class Pools(NamedTuple):
    threads: ThreadPool
    urgent_threads: ThreadPool
    processes: ProcessPool


class QueryEndpoint:
    """Runs its query on the event loop, on a thread or in a process, as the query declares."""

    def __init__(self, query: Query[Any, Any], state: State, pools: Pools) -> None:
        self._query = query
        self._state = state
        self._threads = pools.urgent_threads if query.urgent else pools.threads
        self._processes = pools.processes
        self._respond = self._get if query.method == "GET" else self._post

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._respond(scope, receive, send, self._state.snapshot, scope["path_params"])

    async def _get(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        snapshot: Snapshot,
        path_params: Mapping[str, str],
    ) -> None:
        query = self._query
        values, format = _parse_query_string(scope["query_string"])
        values.update(path_params)
        params = query.parse(values)
        if query.slow(snapshot, params):
            key = id(snapshot), scope["path"], scope["query_string"]
            work = self._threads.run(partial(self._answer, snapshot, params, format), key)
            response = await _cancel_on_disconnect(work, receive)
        else:
            response = self._answer(snapshot, params, format)
        if response is None:
            request = WorkRequest(query.path, format, msgspec.json.encode(params))
            response = await self._answer_in_process(scope, receive, send, snapshot, request)
        if response is not None:
            if params.cacheable():
                cache_response(scope, response)
            await response(scope, receive, send)

    async def _post(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        snapshot: Snapshot,
        path_params: Mapping[str, str],
    ) -> None:
        values, format = _parse_query_string(scope["query_string"])
        if values:
            raise BadInput(
                f"unknown query parameter {quoted(next(iter(values)))}",
                code="unknown-parameter",
                advice="only format goes in the query string, and the rest in the JSON body",
            )
        body = await _read_body(receive)
        query, response = self._query, None
        hosts = len(snapshot.cluster.entries) if query.ledger else 0
        if _is_small(body, 1 + hosts // LEDGER_HOSTS):
            slow = query.ledger
            if not slow:
                params = query.parse_json(body)
                slow = query.slow(snapshot, params)
                response = None if slow else self._answer(snapshot, params, format)
                del params  # it can be 30 times the size of the body, so only the body may wait
            if slow:
                work = self._threads.run(
                    lambda: self._answer(snapshot, query.parse_json(body), format)
                )
                response = await _cancel_on_disconnect(work, receive)
        if response is None:
            request = WorkRequest(query.path, format, body)
            response = await self._answer_in_process(scope, receive, send, snapshot, request)
        if response is not None:
            await response(scope, receive, send)

    def _answer(
        self, snapshot: Snapshot, params: Parameters, format: str
    ) -> EncodedResponse | None:
        """None if it takes a worker process."""
        query, writer = self._query, self._query.format(format)
        if query.isolated(snapshot, params):
            return None
        content = writer.encode(query.answer(snapshot, params))
        return success(
            content, writer.media_type, *doubt(snapshot), with_etag=query.method == "GET"
        )

    async def _answer_in_process(
        self, scope: Scope, receive: Receive, send: Send, snapshot: Snapshot, request: WorkRequest
    ) -> EncodedResponse | None:
        """None if the answer was large, and so has been streamed to the client already."""
        media_type = self._query.format(request.format).media_type
        streaming = asyncio.Event()

        async def work() -> EncodedResponse | None:
            async with self._processes.answer(snapshot, request, self._query.urgent) as answer:
                size, etag = answer.head.size, answer.head.etag
                if size <= MAX_WHOLE_ANSWER_BYTES:
                    return success(
                        await answer.read(size), media_type, *doubt(snapshot), with_etag=bool(etag)
                    )
                streaming.set()
                await stream(scope, send, answer.read, media_type, size, etag, *doubt(snapshot))
                return None

        try:
            return await _cancel_on_disconnect(work(), receive)
        except CartoError:
            if streaming.is_set():  # a problem cannot follow the start of an answer
                return None
            raise


class ClusterHostEndpoint(QueryEndpoint):
    """Answers as a server that had loaded only the `{host}` in the path would."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path_params, snapshot = dict(scope["path_params"]), self._state.snapshot
        name = path_params.pop("host")
        if sum(snapshot.cluster.record(name).hardware.counts.values()) > QUICK_NODES:
            unpack = partial(host_snapshot, snapshot, name)
            host = await self._threads.run(unpack, (id(snapshot), name))
        else:
            host = host_snapshot(snapshot, name)
        await self._respond(scope, receive, send, host, path_params)


def refuse_parameters(scope: Scope) -> None:
    """For the routes that are not queries."""
    if scope["query_string"]:
        raise BadInput("this route takes no parameters", code="unknown-parameter")


def doubt(snapshot: Snapshot) -> list[tuple[bytes, bytes]]:
    """The header leaves out the cause, because /healthz needs no token."""
    cluster = snapshot.loaded_cluster
    parts = {"scan": scan_trouble(snapshot), "cluster": cluster and cluster.error}
    troubled = ", ".join(name for name, trouble in parts.items() if trouble)
    return [(OUT_OF_DATE.encode(), troubled.encode())] if troubled else []


def _is_small(body: bytearray, allowances: int) -> bool:
    """Whether the server may decode it itself. That holds the GIL, and `[],` becomes 64 bytes."""
    if len(body) <= MAX_INLINE_VALUES:
        return True
    if len(body) > allowances * MAX_INLINE_BODY_BYTES:
        return False
    return sum(map(body.count, b",[{")) <= allowances * MAX_INLINE_VALUES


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
        try:
            message = await receive()
        except CartoError:
            body.clear()  # the traceback would keep it while the rest is being discarded
            raise
        if message["type"] == "http.disconnect":
            raise BadInput("the client left before it had sent the body")
        body += message.get("body", b"")
        if not message.get("more_body"):
            return body


async def _cancel_on_disconnect(work: Coroutine[Any, Any, T], receive: Receive) -> T:
    """Drops the work, waiting or running, as soon as its client has gone."""
    result, disconnect = asyncio.ensure_future(work), asyncio.ensure_future(_disconnect(receive))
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
        del result  # its error refers to this frame, and that cycle would keep the body alive


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass  # the body of a GET, which nothing else reads
