"""Running slow queries on threads."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from carto.errors import Busy

T = TypeVar("T")

MAX_THREADS = 2
MAX_SLOW_QUERIES = 64  # running or waiting


class ThreadPool:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(MAX_THREADS, "carto-slow")
        self._in_flight: dict[Hashable, asyncio.Future[Any]] = {}

    async def run(self, work: Callable[[], T], key: Hashable = None) -> T:
        """Calls with the same `key` share one run, as when all clients refetch after a rescan."""
        key = key or work
        future: asyncio.Future[T] | None = self._in_flight.get(key)
        if future is None:
            if len(self._in_flight) >= MAX_SLOW_QUERIES:
                raise Busy(f"{MAX_SLOW_QUERIES} slow queries are already in flight; try again")
            future = asyncio.get_running_loop().run_in_executor(self._executor, work)
            self._in_flight[key] = future
            future.add_done_callback(lambda _: self._in_flight.pop(key))
        return await asyncio.shield(future)
