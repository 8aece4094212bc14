"""/v1/events and /metrics."""

import asyncio
import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from carto.api.feeds import events, metrics
from carto.api.network.access import Access
from carto.api.state import State
from carto.queries.snapshot import Snapshot
from tests.support.machines import Machine
from tests.support.serving import client_for


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name, *dict(sorted(sample.labels.items())).values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_metrics_give_the_inventory(client):
    found = samples(client)
    assert found["carto_nodes", "gpu"] == 8
    assert found["carto_port_up", "mlx5_0:1", "infiniband"] == 1
    assert found["carto_port_speed_bytes_per_second", "mlx5_0:1", "infiniband"] == 50e9
    assert found["carto_pcie_width_lanes", "gpu0", "gpu"] == 16
    assert found["carto_pcie_speed_transfers_per_second", "nvme0", "nvme"] == 16e9


def test_requests_are_counted_under_labels_that_no_client_chooses(client):
    for path in ["/v1/host"] * 3 + ["/v1/nodes/gpu0"] * 2 + ["/v1/nodes/a/b", "/x", "/y"]:
        client.get(path)
    found = samples(client)
    assert {k[1:]: v for k, v in found.items() if k[0] == "carto_http_requests_total"} == {
        ("/v1/host", "200"): 3,
        ("/v1/nodes/{name}", "200"): 2,
        ("/v1/nodes/{name}", "404"): 1,
        ("other", "404"): 2,
    }
    assert found["carto_http_request_duration_seconds_count", "/v1/nodes/{name}"] == 3


def test_device_series_are_bounded_and_follow_the_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_DEVICES", 2)
    machine, odd = Machine(tmp_path), 'a"b\\'
    folders = [machine.ethernet(n, machine.pci("00:01.0", "ethernet", 0)) for n in (odd, "b", "c")]
    client = client_for(Snapshot(loaded_host=machine.load()))
    found = samples(client)
    assert (found["carto_devices_omitted",], found["carto_port_up", odd, "ethernet"]) == (2, 1)
    machine.write(folders[0], operstate="down")
    client.app._state.update(loaded_host=machine.load())
    assert samples(client)["carto_port_up", odd, "ethernet"] == 0


@pytest.mark.parametrize("path", ["/v1/events", "/metrics"])
def test_a_feed_is_guarded_and_described(server, path):
    client = client_for(Snapshot(loaded_host=server), Access("sesame"))
    assert client.get(path).status_code == 401
    assert client.get(f"{path}?x=1", headers={"Authorization": "Bearer sesame"}).status_code == 422
    assert "200" in client.get("/openapi.json").json()["paths"][path]["get"]["responses"]


class Reader:
    """An event stream's client, which reads only while `reading` is set."""

    def __init__(self, hub):
        self.messages, self.reading, self.inbox = [], asyncio.Event(), asyncio.Queue()
        scope = {"method": "GET", "query_string": b"", "headers": []}
        self.task = asyncio.create_task(hub(scope, self.inbox.get, self.send))

    async def send(self, message):
        self.messages.append(message)
        await self.reading.wait()

    def events(self):
        bodies = (message.get("body", b"") for message in self.messages)
        return [json.loads(body.partition(b"data: ")[2]) for body in bodies if body]


def test_streams_and_their_backlogs_are_bounded(server, tmp_path, monkeypatch):
    monkeypatch.setattr(events, "MAX_STREAMS", 2)
    monkeypatch.setattr(events, "MAX_BACKLOG", 3)
    monkeypatch.setattr(events, "MAX_EVENT_BYTES", 1000)
    state, small = State(Snapshot(loaded_host=server)), Machine(tmp_path).load()
    hub = events.Events(state)

    async def scenario():
        slow, leaving, refused = (Reader(hub) for _ in range(3))
        await asyncio.sleep(0)
        assert refused.messages[0]["status"] == 429
        leaving.reading.set()
        leaving.inbox.put_nowait({"type": "http.disconnect"})
        await leaving.task
        for generation in range(2, 10):
            state.update(loaded_host=small, generation=generation)
        await asyncio.sleep(0)
        slow.reading.set()
        await slow.task
        return slow.events()

    seen = asyncio.run(asyncio.wait_for(scenario(), 10))
    assert ([event["generation"] for event in seen], len(hub.streams)) == ([1, 2, 3, 4], 0)
    assert 0 < len(seen[1]["changes"]) < 20 < seen[1]["omitted"]


def test_a_new_stream_gets_no_event_from_before_its_ready(server):
    state = State(Snapshot(loaded_host=server))
    hub = events.Events(state)

    async def scenario():
        early = Reader(hub)
        await asyncio.sleep(0)
        late = Reader(hub)  # it opens after these updates, but before the loop hands them out
        for generation in (2, 3):
            state.update(generation=generation)
        await asyncio.sleep(0)
        state.update(generation=4)
        for reader in (early, late):
            reader.reading.set()
        while not (late.events() and late.events()[-1]["generation"] == 4):
            await asyncio.sleep(0)
        hub.close()
        await asyncio.gather(early.task, late.task)
        return [event["generation"] for event in late.events()]

    assert asyncio.run(asyncio.wait_for(scenario(), 10)) == [3, 4]
