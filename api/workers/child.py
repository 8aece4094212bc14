"""The program of a worker process. It answers one query at a time until its socket closes."""

import os
import pickle
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any, cast

from msgspec import Struct

from carto.errors import CartoError
from carto.queries.catalog import all_queries
from carto.queries.snapshot import Snapshot

_NICENESS = 10


class WorkRequest(Struct):
    """The worker replies with the rendered answer or an error. It may send FieldRequests first."""

    path: str
    format: str
    body: bytes | bytearray
    same_snapshot: bool  # as in the previous request, so the fields already fetched still hold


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
        request: WorkRequest = pickle.load(stream)
        if not request.same_snapshot:
            snapshot = cast(Snapshot, _RemoteSnapshot(stream))
        query = queries[request.path]
        try:
            answer = query.answer(snapshot, query.parse_json(request.body))
            _send(stream, query.format(request.format).encode(answer))
        except CartoError as error:
            _send(stream, error)


def _exit_with_server(server: int) -> None:
    """A server that gets SIGKILL cannot end its workers, so each watches for that itself."""
    while os.getppid() == server:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    # The server could not unpickle a __main__.FieldRequest, so the module is imported by its name.
    from carto.api.workers.child import _serve as serve

    os.nice(_NICENESS)
    threading.Thread(target=_exit_with_server, args=[int(sys.argv[1])], daemon=True).start()
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError):
        serve(cast(IO[bytes], socket.socket(fileno=0).makefile("rwb")))
