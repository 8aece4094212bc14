"""A process that answers isolated queries for a server, one at a time, until its socket closes."""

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


class Job(Struct):
    """The worker replies with the rendered answer or an error, after any number of Needs."""

    path: str
    format: str
    body: bytes | bytearray
    same_site: bool  # as in the last job


class Need(Struct):
    """Asks for an attribute of the server's Snapshot. The server replies with it or an error."""

    name: str


class _RemoteSite:
    """Fetches only what a query reads, as a large fabric takes seconds to copy."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        _send(self._stream, Need(name))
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
        job: Job = pickle.load(stream)
        if not job.same_site:
            snapshot = cast(Snapshot, _RemoteSite(stream))
        query = queries[job.path]
        try:
            answer = query.answer(snapshot, query.parse_json(job.body))
            _send(stream, query.format(job.format).encode(answer))
        except CartoError as error:
            _send(stream, error)


def _leave_with(server: int) -> None:
    """A server that is killed outright cannot end its workers."""
    while os.getppid() == server:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    from carto.api.answering.worker import (
        _serve as serve,  # so that messages pickle under the module's name
    )

    os.nice(_NICENESS)
    threading.Thread(target=_leave_with, args=[int(sys.argv[1])], daemon=True).start()
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError):
        serve(cast(IO[bytes], socket.socket(fileno=0).makefile("rwb")))
