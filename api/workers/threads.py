"""Running slow queries on threads."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from msgspec import Struct

from carto.errors import Busy

T = TypeVar("T")

MAX_THREADS = 2
MAX_SLOW_QUERIES = 64  # running or waiting


class _Run(Struct):
    future: asyncio.Future[Any]
    callers: int = 0


class ThreadPool:
    """Nothing can stop a thread, so only work that is short and small may come here."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(MAX_THREADS, "carto-slow")
        self._threads = asyncio.Semaphore(MAX_THREADS)
        self._in_flight: dict[Hashable, _Run] = {}

    async def run(self, work: Callable[[], T], key: Hashable = None) -> T:
        """Calls with the same `key` share one run, as when all clients refetch after a rescan.

        Work that has not started is dropped when its last caller is cancelled.
        """
        key = key or work
        if (run := self._in_flight.get(key)) is None:
            if len(self._in_flight) >= MAX_SLOW_QUERIES:
                raise Busy(f"{MAX_SLOW_QUERIES} slow queries are already in flight; try again")
            run = self._in_flight[key] = _Run(asyncio.ensure_future(self._in_turn(work)))
        run.callers += 1
        try:
            result: T = await asyncio.shield(run.future)
            return result
        finally:
            run.callers -= 1
            if not run.callers:
                del self._in_flight[key]
                run.future.cancel()

    async def _in_turn(self, work: Callable[[], T]) -> T:
        """Work waits here, as the executor's own queue would keep cancelled work and its body."""
        await self._threads.acquire()
        future = asyncio.get_running_loop().run_in_executor(self._executor, work)
        future.add_done_callback(self._release)
        return await asyncio.shield(future)

    def _release(self, future: asyncio.Future[Any]) -> None:
        self._threads.release()
        future.exception()  # asyncio would log an error that no caller was left to receive
