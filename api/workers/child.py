"""The program of a worker process. It answers one query at a time until its socket closes."""

import os
import pickle
import resource
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from msgspec import Struct

from carto.api.etag import etag_of
from carto.errors import CartoError
from carto.queries.catalog import all_queries
from carto.queries.query import Query
from carto.queries.snapshot import Snapshot

OUT_OF_MEMORY = 12  # an exit status, since a process without memory may be unable to reply
_NICENESS = 10
_STACK_BYTES = 256 << 10  # a thread's usual 8 MiB would count against the cap


class WorkRequest(Struct):
    """The worker replies with an AnswerHead or an error. It may send FieldRequests first."""

    path: str
    format: str
    body: bytes | bytearray
    memory: int | None = None  # the most bytes that the worker may take


class AnswerHead(Struct):
    """The rendered answer follows this as plain bytes, so the server can take it in pieces."""

    size: int
    etag: bytes | None


class FieldRequest(Struct):
    """Asks for an attribute of the server's Snapshot. The server replies with it or an error."""

    name: str


class _RemoteSnapshot:
    """Fetches only what a query reads, as a large fabric takes seconds to copy."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        _send(self._stream, FieldRequest(name))
        if isinstance(value := pickle.load(self._stream), CartoError):
            raise value
        setattr(self, name, value)
        return value


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream)
    stream.flush()


def _serve(stream: IO[bytes]) -> None:
    queries = {query.path: query for query in all_queries()}
    while True:
        # With the same Snapshot as in the previous request, the fields already fetched still hold.
        request, same_snapshot = pickle.load(stream)
        if not same_snapshot:
            snapshot = cast(Snapshot, _RemoteSnapshot(stream))
        if request.memory is not None:
            _cap_memory(request.memory)
        try:
            _answer(stream, queries[request.path], snapshot, request)
        except CartoError as error:
            _send(stream, error)
        del request


def _answer(
    stream: IO[bytes], query: Query[Any, Any], snapshot: Snapshot, request: WorkRequest
) -> None:
    writer = query.format(request.format)
    content = writer.encode(query.answer(snapshot, query.parse_json(request.body)))
    _send(stream, AnswerHead(len(content), etag_of(content) if query.method == "GET" else None))
    stream.write(content)
    stream.flush()


def _cap_memory(size: int) -> None:
    """RLIMIT_DATA counts the heap and private mappings, but not the code of libraries."""
    _, most = resource.getrlimit(resource.RLIMIT_DATA)
    size = max(size, 1)  # Linux takes 0 for no limit
    if most != resource.RLIM_INFINITY:
        size = min(size, most)
    resource.setrlimit(resource.RLIMIT_DATA, (size, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # C code may crash when it meets the cap


def _exit_with_server(server: int) -> None:
    """A server that gets SIGKILL cannot end its workers, so each watches for that itself."""
    while os.getppid() == server:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    # The server could not unpickle a __main__.FieldRequest, so the module is imported by its name.
    from carto.api.workers.child import _serve as serve

    os.nice(_NICENESS)
    with suppress(OSError):  # if the kernel must kill something after all, let it be a worker
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.stack_size(_STACK_BYTES)
    threading.Thread(target=_exit_with_server, args=[int(sys.argv[1])], daemon=True).start()
    try:
        with suppress(EOFError, ConnectionError, pickle.UnpicklingError):
            serve(cast(IO[bytes], socket.socket(fileno=0).makefile("rwb")))
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
