"""Labels, fit and the extender follow the verdict. A fault bars only the jobs that it touches."""

import msgspec
import pytest
from msgspec.structs import replace

import carto
from carto.cluster.check import check_cluster
from carto.cluster.fit import refusals
from carto.cluster.labels import HEALTHY, labels, updated
from carto.cluster.pod_need import pod_need
from carto.cluster.pods import GpuRequest
from carto.graph.findings import Finding
from carto.host.plan.need import Need
from carto.probes.source.base import UNLISTED
from tests.support.clusters import save
from tests.support.faults import GPU, altered, count_errors, fall_off, port_file, spoil, train
from tests.support.machines import gpu_server

STATE = "sys/class/infiniband/mlx5_2/ports/1/state"
FAULTS = {
    "good": lambda machine: count_errors(machine, 2, symbol_error=0),
    "counts": lambda machine: count_errors(machine, 2, symbol_error=77),
    "rising": lambda machine: count_errors(machine, 2, symbol_error=99),
    "lost": lambda machine: fall_off(machine, GPU),
    "narrow": lambda machine: train(machine, GPU, 32, 4),
    "down": lambda machine: port_file(machine, 2, state="1: DOWN"),
    "unread": lambda machine: spoil(machine, STATE),
    "blind": lambda machine: machine.write(
        "sys/class/net", **{UNLISTED: "\0unreadable: I/O error"}
    ),
}
RISING = Finding("error", "link-errors", "mlx5_2:1", "it keeps counting", ("mlx5_2:1", "gpu2"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    for name, plant in FAULTS.items():
        plant(machine := gpu_server(tmp_path_factory.mktemp(name), cores=4, nodes=1))
        host = machine.load().with_observed([RISING] * (name == "rising"))
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(host.graph()))
    return carto.load_cluster(folder)


def able(cluster, need):
    return set(cluster.names) - refusals(cluster, need, cluster.names).keys()


def test_a_fault_bars_only_the_jobs_that_it_would_touch(cluster):
    assert able(cluster, Need(ranks=8, gpus_per_rank=1)) == {"good", "counts"}
    for need in (
        Need(),
        Need(nic_type="infiniband"),
        Need(ranks=7, gpus_per_rank=1, nic_class="PIX"),
    ):
        assert able(cluster, need) == set(FAULTS) - {"blind"}
    reasons = refusals(cluster, Need(ranks=8, gpus_per_rank=1), cluster.names)
    codes = [reasons[name].partition(":")[0] for name in ("lost", "rising", "unread")]
    assert codes == ["device-lost", "link-errors", "unreadable"]


def test_a_pod_may_get_any_gpu_that_is_not_lost(cluster):
    assert able(cluster, pod_need("{}", GpuRequest())) == set(FAULTS) - {"blind"}
    assert able(cluster, pod_need('{"gpus_per_rank": 1}', GpuRequest())) == {
        "good",
        "counts",
        "lost",
    }


def test_counters_do_not_split_identical_hosts(cluster):
    assert len({cluster.record(name).hardware for name in ("good", "counts", "rising")}) == 1
    found = {
        (f.severity, f.hosts) for f in check_cluster(cluster).findings if f.code == "link-errors"
    }
    assert found == {("error", ("rising",)), ("warning", ("counts",))}


def test_unknown_neither_labels_a_host_healthy_nor_clears_it(cluster):
    good, unread, down = (labels(cluster.host(name)) for name in ("good", "unread", "down"))
    assert [found[HEALTHY] for found in (good, unread, down)] == ["true", "unknown", "false"]
    changes = [
        updated(old, new)[HEALTHY] for old, new in ((good, unread), (down, unread), (down, good))
    ]
    assert changes == ["unknown", "false", "true"]


def test_a_width_that_only_the_details_tell_is_not_shared_away(tmp_path, kinds):
    host = carto.Host.from_graph(kinds["server"])
    link = replace(host.find_node("gpu2").details.link, width=4)
    narrow = altered(host, GPU, link=link)
    assert carto.health(narrow).verdict == "broken"
    save(tmp_path, host.graph(), 1, 2)
    cluster = carto.load_cluster(save(tmp_path, narrow.graph(), 3))
    assert [record.name for record in cluster.records if record.errors] == ["n3"]
