"""GET /v1/events: server-sent events that say what changed."""

import asyncio
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct, json
from starlette.types import Receive, Scope, Send

from carto.api.reply import NO_PARAMETERS, problem
from carto.api.state import State
from carto.host.compare.changes import Change, changes
from carto.queries.snapshot import Snapshot

PATH = "/v1/events"
MAX_STREAMS = 256
MAX_BACKLOG = 32  # events that wait for one slow reader
MAX_EVENT_BYTES = 48 << 10
KEEP_ALIVE_S = 25

MEDIA_TYPE = "text/event-stream"
_HEADERS = [
    (b"content-type", MEDIA_TYPE.encode()),
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-accel-buffering", b"no"),  # for nginx
]
_END = b""


class Event(Struct):
    """The `data` of an event."""

    generation: int
    changes: list[Change] = []
    omitted: Annotated[int, Meta(description="Further changes that did not fit")] = 0


class Events:
    def __init__(self, state: State) -> None:
        self._state = state
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False
        self.streams: dict[asyncio.Queue[bytes], int] = {}  # each with its first generation
        state.subscribe(self._announce)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["query_string"]:
            return await NO_PARAMETERS(scope, receive, send)
        if len(self.streams) >= MAX_STREAMS:
            refusal = problem(429, f"{MAX_STREAMS} event streams are already open")
            return await refusal(scope, receive, send)
        self._loop = asyncio.get_running_loop()
        stream = asyncio.Queue[bytes]()
        self.streams[stream] = 0  # before the generation is read, so that no update is missed
        self.streams[stream] = generation = self._state.view.snapshot.generation
        leaving = asyncio.create_task(_end_on_disconnect(receive, stream))
        text = _encode(Event(generation), b"event: ready\n")
        try:
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            while text and not self._closed and scope["method"] == "GET":
                await send({"type": "http.response.body", "body": text, "more_body": True})
                text = b":\n\n"  # a comment, which keeps proxies from closing the stream
                with suppress(TimeoutError):
                    async with asyncio.timeout(KEEP_ALIVE_S):
                        text = await stream.get()
            await send({"type": "http.response.body"})
        finally:
            del self.streams[stream]
            leaving.cancel()

    def close(self) -> None:
        """End every stream, so that none holds up the shutdown."""
        self._closed = True
        for stream in self.streams:
            stream.put_nowait(_END)

    def _announce(self, old: Snapshot, new: Snapshot) -> None:
        if old.generation == new.generation or not (self._loop and self.streams):
            return
        pairs = (old.loaded_host, new.loaded_host), (old.loaded_fabric, new.loaded_fabric)
        found = [change for a, b in pairs if a and b for change in changes(a, b)]
        fitting, room = [], MAX_EVENT_BYTES
        for change in found:
            if (room := room - len(json.encode(change))) < 0:
                break
            fitting.append(change)
        text = _encode(Event(new.generation, fitting, len(found) - len(fitting)))
        with suppress(RuntimeError):  # the server has stopped
            self._loop.call_soon_threadsafe(self._deliver, text, new.generation)

    def _deliver(self, text: bytes, generation: int) -> None:
        for stream, first in self.streams.items():
            if generation <= first:  # the stream opened while this event was on its way
                continue
            # A reader that falls behind gets the end rather than a gap, and so connects again.
            if stream.qsize() <= MAX_BACKLOG:
                stream.put_nowait(text if stream.qsize() < MAX_BACKLOG else _END)


async def _end_on_disconnect(receive: Receive, stream: asyncio.Queue[bytes]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    stream.put_nowait(_END)


def _encode(event: Event, heading: bytes = b"") -> bytes:
    return b"%sid: %d\ndata: %s\n\n" % (heading, event.generation, json.encode(event))
