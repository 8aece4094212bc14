"""Serving one query. FastAPI's own parameter handling would take five times as long."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote_plus

import msgspec
from starlette.types import Receive, Scope

from carto.api.answering.bodies import Bodies
from carto.api.answering.isolation import IsolatedLane
from carto.api.reply import EarlyReply, Reply, Responder, problem, success
from carto.api.state import State, View
from carto.errors import BadInput, Busy, CartoError, TooLarge, quoted
from carto.queries.query import Format, Parameters, Query

MAX_INLINE_BODY_BYTES = 1 << 20
MAX_QUERY_BYTES = 32 << 10
MAX_SLOW_QUERIES = 64


class SlowLane:
    """Runs long answers beside the event loop, so that short ones keep coming."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(2, "carto-slow")
        self._answers: dict[Hashable, asyncio.Future[Reply]] = {}
        self.isolated = IsolatedLane()
        self.bodies = Bodies()

    async def run(self, work: Callable[[], Reply], question: Hashable = None) -> Reply:
        """All who ask the same `question` meanwhile share one answer, as after a rescan."""
        question = question or work
        if (answer := self._answers.get(question)) is None:
            if len(self._answers) >= MAX_SLOW_QUERIES:
                raise Busy(f"{MAX_SLOW_QUERIES} slow queries are already in flight; try again")
            answer = asyncio.get_running_loop().run_in_executor(self._threads, work)
            self._answers[question] = answer
            answer.add_done_callback(lambda _: self._answers.pop(question))
        return await asyncio.shield(answer)


class Endpoint(Responder):
    def __init__(self, query: Query[Any, Any], state: State, lane: SlowLane) -> None:
        self._query = query
        self._state = state
        self._lane = lane

    async def reply(self, scope: Scope, receive: Receive) -> Reply:
        query, view = self._query, self._state.view
        values = _query_values(scope["query_string"])
        format = values.pop("format", "") or "json"
        if query.method == "GET":
            params = query.parse(values | scope.get("path_params", {}))
            key = scope["path"], scope["query_string"]
            if query.isolated(view.snapshot, params):
                await receive()  # the empty body, so that the next message is the client's leaving
                reply = await self._isolate(view, msgspec.json.encode(params), format, receive)
            else:
                reply = await self._answer(view, params, format, (view, key))
            if params.cacheable():
                view.remember(key, reply)
            return reply
        if values:
            raise BadInput(
                f"unknown query parameter {quoted(next(iter(values)))}; only format goes in the "
                "query string, and the rest in the JSON body"
            )
        try:
            body = await self._lane.bodies.read(scope, receive)
        except CartoError as error:
            return EarlyReply(*msgspec.structs.astuple(problem(error.status, str(error))))
        try:
            view = self._state.view
            # Decoding holds the interpreter's lock, so a thread would not spare the event loop.
            if len(body) <= MAX_INLINE_BODY_BYTES:
                params = query.parse_json(body)
                if not query.isolated(view.snapshot, params):
                    return await self._answer(view, params, format)
            return await self._isolate(view, body, format, receive)
        finally:
            self._lane.bodies.release(body)

    async def _answer(
        self, view: View, params: Parameters, format: str, question: Hashable = None
    ) -> Reply:
        query, writer = self._query, self._query.format(format)

        def work() -> Reply:
            return self._success(writer.encode(query.answer(view.snapshot, params)), writer)

        return await self._lane.run(work, question) if query.slow(view.snapshot, params) else work()

    async def _isolate(
        self, view: View, params: bytes | bytearray, format: str, receive: Receive
    ) -> Reply:
        writer = self._query.format(format)
        work = self._lane.isolated.run(view, self._query.path, format, params)
        return self._success(await _while_connected(receive, work), writer)

    def _success(self, body: bytes, format: Format[Any]) -> Reply:
        return success(body, format.media_type, tagged=self._query.method == "GET")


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


async def _while_connected(receive: Receive, work: Coroutine[Any, Any, bytes]) -> bytes:
    """Work that nobody waits for must not keep a worker from others."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise BadInput("the client left before the answer was ready")
        return working.result()
    except asyncio.CancelledError:  # by uvicorn, which would log a traceback and send 500
        raise CartoError("the server is shutting down") from None
    finally:
        working.cancel()
        leaving.cancel()
