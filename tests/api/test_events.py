import asyncio
import json

from carto.api.app import create_app
from carto.api.middleware.access import AccessPolicy
from carto.api.routes import events
from carto.api.state import State
from carto.queries.snapshot import Snapshot
from tests.support.machines import Machine


class Reader:
    """An event stream's client, which reads only while `reading` is set."""

    def __init__(self, app):
        self.messages, self.reading, self.inbox = [], asyncio.Event(), asyncio.Queue()
        scope = {"type": "http", "method": "GET", "path": events.PATH}
        scope |= {"query_string": b"", "headers": []}
        self.task = asyncio.create_task(app(scope, self.inbox.get, self.send))

    async def send(self, message):
        self.messages.append(message)
        await self.reading.wait()

    def events(self):
        lines = b"".join(message.get("body", b"") for message in self.messages).splitlines()
        return [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]


async def until(condition):
    while not condition():
        await asyncio.sleep(0)


def test_streams_and_their_backlogs_are_bounded(server, tmp_path, monkeypatch):
    monkeypatch.setattr(events, "MAX_STREAMS", 2)
    monkeypatch.setattr(events, "MAX_BACKLOG", 3)
    monkeypatch.setattr(events, "MAX_EVENT_BYTES", 1000)
    state, small = State(Snapshot(loaded_host=server)), Machine(tmp_path).load()
    app = create_app(state, AccessPolicy())

    async def scenario():
        slow, leaving, refused = (Reader(app) for _ in range(3))
        refused.reading.set()
        await refused.task
        assert refused.messages[0]["status"] == 429
        assert json.loads(refused.messages[1]["body"])["type"] == "urn:carto:error:busy"
        leaving.reading.set()
        await until(leaving.events)
        leaving.inbox.put_nowait({"type": "http.disconnect"})
        await leaving.task
        for generation in range(2, 10):
            state.update(loaded_host=small, generation=generation)
        await asyncio.sleep(0)
        slow.reading.set()
        await slow.task
        return slow.events()

    seen = asyncio.run(asyncio.wait_for(scenario(), 10))
    assert [event["generation"] for event in seen] == [1, 2, 3, 4]
    assert not app.state.broadcaster.streams
    assert 0 < len(seen[1]["changes"]) < 20 < seen[1]["omitted"]


def test_a_new_stream_gets_no_event_from_before_its_ready(server):
    state = State(Snapshot(loaded_host=server))
    broadcaster = events.Broadcaster(state)

    async def scenario():
        with broadcaster.open_stream():
            for generation in (2, 3):
                state.update(generation=generation)
            # It opens after these updates, but before the loop hands them out.
            with broadcaster.open_stream() as late:
                state.update(generation=4)
                return [(await late.get()).id for _ in range(2)]

    assert asyncio.run(asyncio.wait_for(scenario(), 10)) == ["3", "4"]
