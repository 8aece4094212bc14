"""The server's end of one worker process. Its methods block, so they are called on a thread."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import weakref
from contextlib import suppress
from typing import Any

from carto.api.workers.child import AnswerHead, FieldRequest, WorkRequest
from carto.errors import CartoError
from carto.queries.snapshot import Snapshot

# Each thread of numpy's linear algebra would reserve memory that counts against the cap.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Worker:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "carto.api.workers.child", str(os.getpid())],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **_ONE_THREAD},
                process_group=0,  # so that Ctrl-C reaches only the server
            )
            self._stream = ours.makefile("rwb")
        self.snapshot: Snapshot | None = None  # the one whose fields the process holds
        self.unread = 0  # bytes of its latest answer
        self.end = weakref.finalize(self, _end, self.process, self._stream)  # also runs at exit

    def ask(self, snapshot: Snapshot, request: WorkRequest) -> AnswerHead | CartoError:
        """After an AnswerHead, `read` gives the answer itself."""
        message: Any = request, self.snapshot is snapshot
        self.snapshot = snapshot
        try:
            while True:
                pickle.dump(message, self._stream, pickle.HIGHEST_PROTOCOL)
                self._stream.flush()
                reply: FieldRequest | AnswerHead | CartoError = pickle.load(self._stream)
                if not isinstance(reply, FieldRequest):
                    self.unread = reply.size if isinstance(reply, AnswerHead) else 0
                    return reply
                try:
                    message = getattr(snapshot, reply.name)
                except CartoError as error:
                    message = error
        except (EOFError, OSError, pickle.UnpicklingError):
            return self._failure()

    def read(self, most: int) -> bytes:
        wanted, data = min(most, self.unread), b""
        with suppress(OSError):
            data = self._stream.read(wanted)
        if len(data) < wanted:
            raise self._failure()
        self.unread -= wanted
        return data

    def _failure(self) -> CartoError:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)  # its socket closes a moment before it has an exit status
        self.end()
        code = self.process.wait()
        how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        cause = f"the worker process ended ({how}), perhaps for lack of memory"
        return CartoError(cause, code="worker-failed")


def _end(process: "subprocess.Popen[bytes]", stream: Any) -> None:
    process.kill()
    process.wait()
    with suppress(OSError):
        stream.close()
