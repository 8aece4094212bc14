"""Many calls of which some may hang, as reads do on a dead driver or a dead NFS server."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_MAX_STUCK = 64
_IDLE_S = 30.0  # a helper thread ends after this long without work
_BUSY_SHARE = 0.05  # a call that uses this much of a CPU is slow, but does not hang
_TIMEOUT_AFTER_STALL_S = 0.1  # stalls come in groups


class Batch(Generic[K, V]):
    """Calls a function for many items on a helper thread, and goes on past a call that hangs.

    Unlike a Deadline, it keeps its thread between batches, and the results that come late.
    The function must not raise. With no timeout, every call is waited for.
    """

    def __init__(self, function: Callable[[K], V], timeout_s: float | None) -> None:
        self._function = function
        self._timeout_s = timeout_s
        self._running: set[K] = set()
        self._results: dict[K, V] = {}
        self._helper: _Helper | None = None

    def results(self, items: Iterable[K]) -> dict[K, V]:
        """An item whose call has not returned is left out, and is not started a second time.

        If that call returns after all, the next batch gets its result.
        """
        items = list(items)
        if self._timeout_s is None:
            return {item: self._function(item) for item in items}
        waiting = deque(i for i in items if i not in self._running and i not in self._results)
        timeout_s = self._timeout_s
        while waiting and len(self._running) < _MAX_STUCK:
            self._run_until_stall(waiting, timeout_s)
            timeout_s = min(timeout_s, _TIMEOUT_AFTER_STALL_S)
        finished = {item: self._results.pop(item) for item in list(self._results)}
        return {item: finished[item] for item in items if item in finished}

    def _run_until_stall(self, waiting: deque[K], timeout_s: float) -> None:
        done, abandoned = SimpleQueue[None](), False

        def work() -> None:
            with suppress(IndexError):  # nothing is waiting any more
                while not abandoned:
                    self._running.add(item := waiting.popleft())
                    self._results[item] = self._function(item)
                    self._running.discard(item)
            done.put(None)

        if not (self._helper and self._helper.start(work)):
            self._helper = _Helper(work)
        while not abandoned:
            left, used_s = len(waiting), self._helper.cpu_seconds()
            with suppress(Empty):
                done.get(timeout=timeout_s)
                return
            busy = self._helper.cpu_seconds() - used_s > _BUSY_SHARE * timeout_s
            abandoned = len(waiting) == left and not busy
        self._helper = None


class _Helper:
    """A daemon thread, because an executor's threads would hold up the exit."""

    def __init__(self, job: Callable[[], None]) -> None:
        self._jobs = SimpleQueue[Callable[[], None]]()
        self._jobs.put(job)
        self._lock, self._ended = threading.Lock(), False
        thread = threading.Thread(target=self._serve, name="carto-batch", daemon=True)
        thread.start()
        self._clock = time.pthread_getcpuclockid(thread.ident or 0)

    def cpu_seconds(self) -> float:
        return time.clock_gettime(self._clock)

    def start(self, job: Callable[[], None]) -> bool:
        """False if the thread has ended."""
        with self._lock:
            self._jobs.put(job)
            return not self._ended

    def _serve(self) -> None:
        while not self._ended:
            try:
                self._jobs.get(timeout=_IDLE_S)()
            except Empty:
                with self._lock:
                    self._ended = self._jobs.empty()
