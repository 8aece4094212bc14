"""Running isolated queries in worker processes, which can be capped and killed."""

import asyncio
import signal
import threading
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from copy import copy
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from carto.api.memory import MemoryBudget
from carto.api.workers.child import OUT_OF_MEMORY, AnswerHead, WorkRequest
from carto.api.workers.turns import Turn, Turns
from carto.api.workers.worker import Worker
from carto.errors import Busy, CartoError, TooLarge
from carto.queries.snapshot import Snapshot

MAX_WORKERS = 2
MAX_ISOLATED_QUERIES = 64  # running or waiting, and as many urgent ones
IDLE_S = 10
MAX_RESTARTS = 3  # of a query that urgent ones keep displacing
_SENDING_GRACE_S = 1  # in which a displaced answer may still reach its client
_LEAST_SHARE_BYTES = 256 << 20  # with less for each, one worker gets all the memory
_CRASHES = -signal.SIGSEGV, -signal.SIGABRT


class Answer(NamedTuple):
    """An answer that is still in its worker. `read` takes up to so many bytes of it."""

    head: AnswerHead
    read: Callable[[int], Awaitable[bytes]]


class ProcessPool:
    """Workers start on demand and end when idle, so that they cost a quiet server nothing."""

    def __init__(self, budget: MemoryBudget) -> None:
        memory = budget.workers()
        roomy = memory is None or memory >= MAX_WORKERS * _LEAST_SHARE_BYTES
        self._budget = budget
        self._shares = MAX_WORKERS if roomy else 1
        self._turns = Turns(self._shares, spare=1 if memory is None else 0)
        self._threads = ThreadPoolExecutor(2 * (MAX_WORKERS + 1), "carto-isolated")
        self._idle: dict[Worker, threading.Timer] = {}
        self._lock = threading.Lock()  # for `_idle`, which the timers change too
        self._in_flight = Counter[bool]()  # by urgency

    @asynccontextmanager
    async def answer(
        self, snapshot: Snapshot, request: WorkRequest, urgent: bool = False
    ) -> AsyncIterator[Answer]:
        """Leaving this before the whole answer is read, or cancelling it, kills the worker.

        A query that does not fit in its share of the memory runs once more, with all of it.
        """
        if self._in_flight[urgent] >= MAX_ISOLATED_QUERIES:
            raise Busy(f"{MAX_ISOLATED_QUERIES} long queries are already in flight; try again")
        self._in_flight[urgent] += 1
        try:
            alone, restarts = False, 0
            while True:
                async with self._turns.take(self._shares if alone else 1, urgent) as turn:
                    worker = self._take_or_start(fresh=alone)
                    had_all = turn.shares == self._shares and worker.snapshot is None
                    reusable = False
                    try:
                        reply = await self._ask(worker, turn, snapshot, request)
                        if turn.preempted:
                            if (restarts := restarts + 1) > MAX_RESTARTS:
                                raise Busy("urgent queries keep taking the worker; try again")
                            continue
                        if isinstance(reply, AnswerHead):
                            later = asyncio.get_running_loop().call_later
                            turn.on_preempted = partial(
                                later, _SENDING_GRACE_S, worker.process.kill
                            )
                            yield Answer(reply, partial(self._read, worker))
                            reusable = not (worker.unread or alone or turn.preempted)
                            return
                        short = reply.code == "out-of-memory"
                        reusable = not (short or alone)
                        if had_all or not short:
                            # A copy, because this frame and `reply` would refer to each other,
                            # which keeps the body until the next garbage collection.
                            raise copy(reply)
                        alone = True
                    finally:
                        self._release(worker, reusable)
        finally:
            self._in_flight[urgent] -= 1

    async def _ask(
        self, worker: Worker, turn: Turn, snapshot: Snapshot, request: WorkRequest
    ) -> AnswerHead | CartoError:
        turn.on_preempted = worker.process.kill
        if turn.preempted:  # between being granted and getting here
            worker.process.kill()
        if (memory := self._budget.workers()) is not None:
            request = replace(request, memory=memory * turn.shares // self._shares)
        loop = asyncio.get_running_loop()
        reply = await loop.run_in_executor(self._threads, worker.ask, snapshot, request)
        # C code, such as msgspec's and METIS, may crash when the cap denies it memory.
        code = worker.process.returncode
        if code == OUT_OF_MEMORY or (memory is not None and code in _CRASHES):
            return _out_of_memory(request.memory)
        return reply

    async def _read(self, worker: Worker, most: int) -> bytes:
        return await asyncio.get_running_loop().run_in_executor(self._threads, worker.read, most)

    def _take_or_start(self, fresh: bool) -> Worker:
        """For a `fresh` one, the idle workers end, which frees what earlier queries left behind."""
        with self._lock:
            while self._idle:
                worker, timer = self._idle.popitem()
                timer.cancel()
                if not fresh and worker.process.poll() is None:
                    return worker
                self._release(worker, reusable=False)
        try:
            return Worker()
        except OSError as error:
            cause = f"cannot start a worker process: {error.strerror}"
            raise CartoError(cause, code="worker-failed") from None

    def _release(self, worker: Worker, reusable: bool) -> None:
        if not reusable:
            worker.process.kill()
            self._threads.submit(worker.end)
            return

        def retire() -> None:
            with self._lock:
                idle = self._idle.get(worker) is timer and self._idle.pop(worker)
            if idle:
                worker.end()
                worker.snapshot = None  # the timer may keep the worker alive for a while

        timer = threading.Timer(IDLE_S, retire)
        timer.daemon = True
        with self._lock:
            self._idle[worker] = timer
        timer.start()


def _out_of_memory(cap: int | None) -> TooLarge:
    limit = "the machine has" if cap is None else f"the {cap >> 20:,} MiB that a worker may take"
    return TooLarge(
        f"the query needs more memory than {limit}",
        code="out-of-memory",
        advice="ask for less at a time, or raise the memory limit of the server",
    )
