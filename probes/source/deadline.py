"""Giving up on a call that hangs in the kernel, where nothing can interrupt it."""

import errno
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Generic, TypeVar

R = TypeVar("R")
T = TypeVar("T")

STALLED = "no answer in time"

_TIMEOUT_S = 0.5
_TIMEOUT_AFTER_STALL_S = 0.1  # stalls come in groups: all ports wait for one lock
_MAX_STUCK = 64

_Call = tuple[Callable[..., Any], tuple[Hashable, ...]]
# Calls that were given up on. All scans share this, so a dead device holds only one thread.
_stuck: dict[_Call, threading.Thread] = {}


class _Stall(BaseException):
    """Ends the wait for a call that hangs, and later its thread."""


class Deadline:
    """Runs calls on a helper thread, and leaves the thread behind if it does not come back."""

    def __init__(self, timeout_s: float = _TIMEOUT_S) -> None:
        self._timeout_s = timeout_s

    def call(self, function: Callable[..., T], *arguments: Hashable) -> T:
        call, thread = (function, arguments), threading.current_thread()
        if not (_stuck and _would_stall(call)):
            if isinstance(thread, _Attempt) and thread.deadline is self:
                return thread.make(function, arguments)
            with suppress(_Stall):
                return self._attempt(lambda: self.call(function, *arguments))
        raise TimeoutError(errno.ETIMEDOUT, STALLED)

    def watch(self, work: Callable[[], T]) -> T:
        """Do all of `work` on one helper thread, since a switch for each call costs more than it.

        If a call stalls, `work` runs a second time, with a thread for each call.
        """
        with suppress(_Stall):
            return self._attempt(work)
        return work()

    def _attempt(self, work: Callable[[], T]) -> T:
        attempt = _Attempt(self, work)
        attempt.start()
        while attempt.is_alive():
            call, started = attempt.waiting or (None, time.monotonic())
            left_s = started + self._timeout_s - time.monotonic()
            if call and left_s <= 0:
                attempt.abandoned, _stuck[call] = True, attempt
                self._timeout_s = min(self._timeout_s, _TIMEOUT_AFTER_STALL_S)
                raise _Stall
            attempt.join(left_s)
        if isinstance(attempt.outcome, BaseException):
            raise attempt.outcome
        return attempt.outcome


class _Attempt(threading.Thread, Generic[T]):
    outcome: T | BaseException

    def __init__(self, deadline: Deadline, work: Callable[[], T]) -> None:
        # A daemon, unlike an executor's threads, does not hold up the exit.
        super().__init__(name="carto-read", daemon=True)
        self.deadline, self._work, self._variables = deadline, work, copy_context()
        self.waiting: tuple[_Call, float] | None = None  # for which call, and since when
        self.abandoned = False

    def run(self) -> None:
        try:
            self.outcome = self._variables.run(self._work)
        except BaseException as error:
            self.outcome = error

    def make(self, function: Callable[..., R], arguments: tuple[Hashable, ...]) -> R:
        self.waiting = (function, arguments), time.monotonic()
        try:
            return function(*arguments)
        finally:
            self.waiting = None
            if self.abandoned:
                raise _Stall


def _would_stall(call: _Call) -> bool:
    for earlier, thread in list(_stuck.items()):
        if not thread.is_alive():
            _stuck.pop(earlier, None)
    return call in _stuck or len(_stuck) >= _MAX_STUCK
