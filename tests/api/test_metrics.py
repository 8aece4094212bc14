import pytest
from prometheus_client.parser import text_string_to_metric_families

from carto.api.middleware.access import AccessPolicy
from carto.api.routes import metrics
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
    state = State(Snapshot(loaded_host=machine.load()))
    client = client_for(state)
    found = samples(client)
    assert (found["carto_devices_omitted",], found["carto_port_up", odd, "ethernet"]) == (2, 1)
    machine.write(folders[0], operstate="down")
    state.update(loaded_host=machine.load())
    assert samples(client)["carto_port_up", odd, "ethernet"] == 0


def test_labels_hold_no_control_character(tmp_path):
    machine = Machine(tmp_path)
    machine.ethernet("a\x1b[2J\r\x9b", machine.pci("00:01.0", "ethernet", 0))
    machine.write(f"{machine.folders[machine.pci('00:02.0', 'nvme', 0)]}/nvme/nvme0", model="a\ab")
    client = client_for(Snapshot(loaded_host=machine.load()))
    assert client.get("/metrics").text.replace("\n", "").isprintable()
    assert samples(client)["carto_port_up", r"a\x1b[2J\r\x9b", "ethernet"] == 1


@pytest.mark.parametrize("path", ["/v1/events", "/metrics"])
def test_events_and_metrics_are_guarded_and_described(server, path):
    client = client_for(Snapshot(loaded_host=server), AccessPolicy("sesame"))
    assert client.get(path).status_code == 401
    assert client.get(f"{path}?x=1", headers={"Authorization": "Bearer sesame"}).status_code == 422
    assert "200" in client.get("/openapi.json").json()["paths"][path]["get"]["responses"]
