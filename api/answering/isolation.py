"""Answering in other processes, for work that would hold the interpreter's lock for long."""

import asyncio
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from carto.api.answering.worker import Job, Need
from carto.api.state import View
from carto.errors import Busy, CartoError
from carto.fabric.fabric import Fabric
from carto.host.host import Host

MAX_WORKERS = 2
MAX_ISOLATED_QUERIES = 8  # running or waiting
IDLE_S = 10


class IsolatedLane:
    """Workers start on demand and end when idle, so that they cost a quiet server nothing."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MAX_WORKERS, "carto-isolated")
        self._idle: dict[_Worker, threading.Timer] = {}
        self._lock = threading.Lock()
        self._admitted = 0

    async def run(self, view: View, path: str, format: str, body: bytes | bytearray) -> bytes:
        """Cancelling this ends the work."""
        if self._admitted >= MAX_ISOLATED_QUERIES:
            raise Busy(f"{MAX_ISOLATED_QUERIES} long queries are already in flight; try again")
        running: list[_Worker] = []
        cancelled = False

        def work() -> bytes | CartoError:
            with self._lock:
                if cancelled:
                    return b""
                running.append(worker := self._take())
            reply = worker.params(view, path, format, body)
            with self._lock:
                running.clear()
                if cancelled:
                    worker.end()
                else:
                    self._rest(worker)
            return reply

        self._admitted += 1
        try:
            reply = await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._admitted -= 1
            with self._lock:
                cancelled = True
                for worker in running:
                    worker.process.kill()
        if isinstance(reply, CartoError):
            raise reply
        return reply

    def _take(self) -> "_Worker":
        while self._idle:
            worker, timer = self._idle.popitem()
            timer.cancel()
            if worker.process.poll() is None:
                return worker
            worker.end()
        try:
            return _Worker()
        except OSError as error:
            raise CartoError(f"cannot start a worker process: {error.strerror}") from None

    def _rest(self, worker: "_Worker") -> None:
        def retire() -> None:
            with self._lock:
                idle = self._idle.get(worker) is timer and self._idle.pop(worker)
            if idle:
                worker.end()

        timer = self._idle[worker] = threading.Timer(IDLE_S, retire)
        timer.daemon = True
        timer.start()


class _Worker:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "carto.api.answering.worker", str(os.getpid())],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the server
            )
            self._stream = ours.makefile("rwb")
        self._view: weakref.ref[View] | None = None
        self.end = weakref.finalize(self, _end, self.process, self._stream)  # at exit, too

    def params(
        self, view: View, path: str, format: str, body: bytes | bytearray
    ) -> bytes | CartoError:
        message: Any = Job(path, format, body, self._view is not None and self._view() is view)
        self._view = weakref.ref(view)
        try:
            while True:
                _Pickler(self._stream, pickle.HIGHEST_PROTOCOL).dump(message)
                self._stream.flush()
                reply: Need | bytes | CartoError = pickle.load(self._stream)
                if not isinstance(reply, Need):
                    return reply
                try:
                    message = getattr(view.snapshot, reply.name)
                except CartoError as error:
                    message = error
        except (EOFError, OSError, pickle.UnpicklingError):
            self.end()
        code = self.process.returncode
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        return CartoError(f"the worker process ended ({how}), perhaps for lack of memory")


def _end(process: "subprocess.Popen[bytes]", stream: Any) -> None:
    process.kill()
    process.wait()
    with suppress(OSError):
        stream.close()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A graph is built anew from its records: its caches change while it is being sent."""
        if isinstance(value, Host):
            return Host.from_graph, (value.graph(),)
        return (Fabric, (value.cabling,)) if type(value) is Fabric else NotImplemented
