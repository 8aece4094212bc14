"""GET /v1/events: server-sent events that say what changed."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.sse import ServerSentEvent
from msgspec import UNSET, Meta, Struct, UnsetType, json

from carto.api.responses import NO_SNIFFING
from carto.api.routes.queries import refuse_parameters
from carto.api.state import State
from carto.errors import Busy
from carto.host.compare.changes import Change, changes
from carto.queries.snapshot import ScanHealth, Snapshot
from carto.queries.status import scan_trouble

PATH = "/v1/events"
MEDIA_TYPE = "text/event-stream"
MAX_STREAMS = 256
MAX_BACKLOG = 32  # events that wait for one slow reader
MAX_EVENT_BYTES = 48 << 10

Stream = asyncio.Queue[ServerSentEvent | None]  # None ends it


class Event(Struct):
    """The `data` of an event."""

    generation: int
    changes: list[Change] = []
    omitted: Annotated[int, Meta(description="Further changes that did not fit")] = 0
    scan: Annotated[
        ScanHealth | UnsetType, Meta(description="In `scan`, and in `ready` while scans fail")
    ] = UNSET


class Broadcaster:
    """Tells every open stream of each new generation, and when scans fail or recover."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False
        self.streams: dict[Stream, int] = {}  # each with the generation of its `ready` event
        state.subscribe(self._on_update)

    @contextmanager
    def open_stream(self) -> Iterator[Stream]:
        if len(self.streams) >= MAX_STREAMS:
            raise Busy(f"{MAX_STREAMS} event streams are already open")
        self._loop = asyncio.get_running_loop()
        stream = Stream()
        self.streams[stream] = 0  # before the generation is read, so that no update is missed
        snapshot = self._state.snapshot
        self.streams[stream] = snapshot.generation
        ready = _scan_event(snapshot) if scan_trouble(snapshot) else Event(snapshot.generation)
        stream.put_nowait(None if self._closed else _encode(ready, "ready"))
        try:
            yield stream
        finally:
            del self.streams[stream]

    def close(self) -> None:
        """End every stream, so that none delays the shutdown."""
        self._closed = True
        for stream in self.streams:
            stream.put_nowait(None)

    def _on_update(self, old: Snapshot, new: Snapshot) -> None:
        if not (self._loop and self.streams):
            return
        with suppress(RuntimeError):  # the server has stopped
            if old.generation != new.generation:
                event = _encode(_event_between(old, new))
                self._loop.call_soon_threadsafe(self._broadcast, event, old.generation)
            if scan_trouble(old) != scan_trouble(new):
                event = _encode(_scan_event(new), "scan")
                self._loop.call_soon_threadsafe(self._broadcast, event, new.generation)

    def _broadcast(self, event: ServerSentEvent, follows: int) -> None:
        """`follows` is the generation that a reader has just before this event."""
        for stream, first in self.streams.items():
            if follows < first:  # the stream opened while this event was on its way
                continue
            # Skipping events would mislead a slow reader, so its stream ends and it reconnects.
            if stream.qsize() <= MAX_BACKLOG:
                stream.put_nowait(event if stream.qsize() < MAX_BACKLOG else None)


def endpoint(broadcaster: Broadcaster) -> Callable[[Stream], AsyncIterator[ServerSentEvent]]:
    """FastAPI writes the events, sends keep-alive comments and notices a disconnect."""

    # This is a dependency so that it can refuse a request before the response starts.
    async def open_stream(request: Request, response: Response) -> AsyncIterator[Stream]:
        refuse_parameters(request.scope)
        response.headers.update({**NO_SNIFFING, "cache-control": "no-store"})
        with broadcaster.open_stream() as stream:
            yield stream

    async def events(
        stream: Annotated[Stream, Depends(open_stream)],
    ) -> AsyncIterator[ServerSentEvent]:
        while event := await stream.get():
            yield event

    return events


def _event_between(old: Snapshot, new: Snapshot) -> Event:
    pairs = (old.loaded_host, new.loaded_host), (old.loaded_fabric, new.loaded_fabric)
    found = [change for a, b in pairs if a and b for change in changes(a, b)]
    included, bytes_left = [], MAX_EVENT_BYTES
    for change in found:
        bytes_left -= len(json.encode(change))
        if bytes_left < 0:
            break
        included.append(change)
    return Event(new.generation, included, len(found) - len(included))


def _scan_event(snapshot: Snapshot) -> Event:
    return Event(snapshot.generation, scan=snapshot.scan or UNSET)


def _encode(event: Event, name: str | None = None) -> ServerSentEvent:
    data = json.encode(event).decode()
    return ServerSentEvent(raw_data=data, id=str(event.generation), event=name)
