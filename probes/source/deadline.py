"""Giving up on a call that hangs in the kernel, where nothing can interrupt it."""

import errno
import threading
from collections.abc import Callable, Hashable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

STALLED = "no answer in time"

_TIMEOUT_S = 0.5
_TIMEOUT_AFTER_STALL_S = 0.1  # stalls come in groups: all ports wait for one lock
_MAX_STUCK = 64

_Call = tuple[Callable[..., Any], tuple[Hashable, ...]]
# Calls that have not returned. All scans share this, so a dead device holds only one thread.
_stuck: set[_Call] = set()


class Deadline:
    """Runs calls on a helper thread, and leaves the thread behind if it does not come back."""

    def __init__(self, timeout_s: float = _TIMEOUT_S) -> None:
        self._timeout_s = timeout_s
        self._thread: _CallThread | None = None

    def call(self, function: Callable[..., T], *arguments: Hashable) -> T:
        call = function, arguments
        if call not in _stuck and len(_stuck) < _MAX_STUCK:
            thread = self._thread = self._thread or _CallThread()
            _stuck.add(call)
            thread.calls.put(call)
            try:
                outcome: T | Exception = thread.outcomes.get(timeout=self._timeout_s)
            except Empty:
                self._timeout_s = _TIMEOUT_AFTER_STALL_S
                self.close()
            else:
                if isinstance(outcome, Exception):
                    raise outcome
                return outcome
        raise TimeoutError(errno.ETIMEDOUT, STALLED)

    def close(self) -> None:
        if self._thread:
            self._thread.calls.put(None)
            self._thread = None


class _CallThread:
    def __init__(self) -> None:
        self.calls: SimpleQueue[_Call | None] = SimpleQueue()
        self.outcomes: SimpleQueue[Any] = SimpleQueue()
        # A daemon, unlike an executor's threads, does not hold up the exit.
        threading.Thread(target=self._serve, name="carto-read", daemon=True).start()

    def _serve(self) -> None:
        while call := self.calls.get():
            try:
                outcome = call[0](*call[1])
            except Exception as error:
                outcome = error
            _stuck.discard(call)
            self.outcomes.put(outcome)
