"""Running isolated queries in worker processes, because they would hold the GIL for long."""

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

from carto.api.workers.child import FieldRequest, WorkRequest
from carto.errors import Busy, CartoError
from carto.host.host import Host
from carto.queries.snapshot import Snapshot

MAX_WORKERS = 2
MAX_ISOLATED_QUERIES = 8  # running or waiting
IDLE_S = 10


class ProcessPool:
    """Workers start on demand and end when idle, so that they cost a quiet server nothing."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MAX_WORKERS, "carto-isolated")
        self._idle: dict[_Worker, threading.Timer] = {}
        self._lock = threading.Lock()
        self._in_flight = 0

    async def run(
        self, snapshot: Snapshot, path: str, format: str, body: bytes | bytearray
    ) -> bytes:
        """The rendered answer of the query at `path`. Cancelling this kills its worker."""
        if self._in_flight >= MAX_ISOLATED_QUERIES:
            raise Busy(f"{MAX_ISOLATED_QUERIES} long queries are already in flight; try again")
        running: list[_Worker] = []
        cancelled = False

        def work() -> bytes | CartoError:
            with self._lock:
                if cancelled:
                    return b""
                running.append(worker := self._take_or_start())
            reply = worker.run(snapshot, path, format, body)
            with self._lock:
                running.clear()
                if cancelled:
                    worker.end()
                else:
                    self._keep_idle(worker)
            return reply

        self._in_flight += 1
        try:
            reply = await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._in_flight -= 1
            with self._lock:
                cancelled = True
                for worker in running:
                    worker.process.kill()
        if isinstance(reply, CartoError):
            raise reply
        return reply

    def _take_or_start(self) -> "_Worker":
        while self._idle:
            worker, timer = self._idle.popitem()
            timer.cancel()
            if worker.process.poll() is None:
                return worker
            worker.end()
        try:
            return _Worker()
        except OSError as error:
            cause = f"cannot start a worker process: {error.strerror}"
            raise CartoError(cause, code="worker-failed") from None

    def _keep_idle(self, worker: "_Worker") -> None:
        def retire() -> None:
            with self._lock:
                idle = self._idle.get(worker) is timer and self._idle.pop(worker)
            if idle:
                worker.end()
                worker.snapshot = None  # the timer may keep the worker alive for a while

        timer = self._idle[worker] = threading.Timer(IDLE_S, retire)
        timer.daemon = True
        timer.start()


class _Worker:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "carto.api.workers.child", str(os.getpid())],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
                process_group=0,  # so that Ctrl-C reaches only the server
            )
            self._stream = ours.makefile("rwb")
        self.snapshot: Snapshot | None = None  # the one whose fields the process holds
        self.end = weakref.finalize(self, _end, self.process, self._stream)  # also runs at exit

    def run(
        self, snapshot: Snapshot, path: str, format: str, body: bytes | bytearray
    ) -> bytes | CartoError:
        message: Any = WorkRequest(path, format, body, self.snapshot is snapshot)
        self.snapshot = snapshot
        try:
            while True:
                _Pickler(self._stream, pickle.HIGHEST_PROTOCOL).dump(message)
                self._stream.flush()
                reply: FieldRequest | bytes | CartoError = pickle.load(self._stream)
                if not isinstance(reply, FieldRequest):
                    return reply
                try:
                    message = getattr(snapshot, reply.name)
                except CartoError as error:
                    message = error
        except (EOFError, OSError, pickle.UnpicklingError):
            self.end()
        code = self.process.returncode
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        cause = f"the worker process ended ({how}), perhaps for lack of memory"
        return CartoError(cause, code="worker-failed")


def _end(process: "subprocess.Popen[bytes]", stream: Any) -> None:
    process.kill()
    process.wait()
    with suppress(OSError):
        stream.close()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send only a graph's records, because other threads change its caches meanwhile."""
        if isinstance(value, Host):
            return Host.from_graph, (value.graph(),)
        return NotImplemented
