"""GPUs that reach each other over NVLink from different hosts."""

import json

import httpx2
import msgspec
import pytest

import carto
from carto.cluster.crossing import cross
from carto.probes.capture import capture
from carto.probes.live.machine import read_live
from tests.support import nvml
from tests.support.gpu_hosts import addresses, grace
from tests.support.serving import carto_command, running_server

RACK, OTHER_RACK = bytes(range(16)), bytes(range(1, 17))  # the first begins with a zero byte
JOINED, IN_PROGRESS = 3, 2
LINKS = [nvml.link(nvml.SWITCH, nvml.HIDDEN, mb_s=53125)] * 18


@pytest.fixture
def tray(tmp_path, monkeypatch):
    gpus = dict.fromkeys(addresses(grace(tmp_path / "tray").load()), LINKS)

    def tray(*fabrics, driver=570):
        nvml.Library(monkeypatch, gpus, fabrics=(fabrics * 4)[:4], driver=driver)
        return carto.discover(tmp_path / "tray")

    return tray


@pytest.mark.parametrize("driver", [535, 570])
def test_a_domain_is_a_cluster_and_a_clique(tray, driver):
    """meta-pytorch/torchcomms, pulls 3612 and 1385, and NVIDIA/go-nvlib, pull 54."""
    fabrics = [(RACK, 32766, JOINED), (OTHER_RACK, 32766, JOINED), (RACK, 0, JOINED)]
    domains = [tray(fabric, driver=driver).nvlink_domain for fabric in fabrics]
    assert domains[0] == "00010203-0405-0607-0809-0a0b0c0d0e0f.32766"
    assert len(set(domains) - {None}) == 3
    assert tray((bytes(16), 0, JOINED), driver=driver).nvlink_domain is None
    assert tray((RACK, 1, IN_PROGRESS), driver=driver).nvlink_domain is None


def test_gpus_that_disagree_are_in_no_domain(tray):
    host = tray((RACK, 1, JOINED), (RACK, 2, JOINED))
    assert (host.nvlink_domain, host.has_warning("split-nvlink-domain")) == (None, True)


@pytest.mark.parametrize("keep", [True, False])
def test_a_capture_replays_the_domain(tray, tmp_path, keep):
    domain = tray((RACK, 7, JOINED)).nvlink_domain
    saved = read_live(tmp_path / "tray", lambda live: capture(live, keep_identifiers=keep))
    (tmp_path / "c.tgz").write_bytes(saved)
    replayed = carto.load(tmp_path / "c.tgz").nvlink_domain
    assert (replayed == domain, replayed.endswith(".7")) == (keep, True)


def test_gpus_of_one_domain_are_nvl_to_each_other(tray, tmp_path):
    (folder := tmp_path / "hosts").mkdir()
    here = RACK, 1, JOINED
    for name, fabrics in {
        "n1": [here],
        "n2": [here],
        "n3": [(OTHER_RACK, 1, JOINED)],
        "n4": [here, (RACK, 1, IN_PROGRESS)],
    }.items():
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(tray(*fabrics).graph()))
    cluster = carto.load_cluster(folder)
    way = cross(cluster, None, "n1/gpu0", "n2/gpu3")
    assert (way.path_class, way.distance, way.bandwidth_gbps) == ("NVL", 0, 7200)
    assert way.path == ["n1/gpu0", "n1/nvswitch0", "n2/nvswitch0", "n2/gpu3"]
    ends = ["n3/gpu0", "n4/gpu0", "n4/gpu1", "n2/cpu0"]
    assert [cross(cluster, None, "n1/gpu0", e).path_class for e in ends] == [
        None,
        "NVL",
        None,
        None,
    ]
    assert cluster.record("n1").hardware is cluster.record("n3").hardware
    assert cluster.host("n3").nvlink_domain == cluster.record("n3").nvlink_domain


@pytest.fixture
def dump(tmp_path):
    """NCCL's dump of three hosts, in which one GPU has no NVLink."""
    link = '<nvlink target="fffffff:ff:ff.0" count="18" tclass="0x068000"/>'
    cpus = [
        f'<cpu host_hash="0x{host}" numaid="{node}"><pci busid="000{node}:01:00.0">'
        f'<gpu sm="103">{link * ((host, node) != ("b", 1))}</gpu></pci></cpu>'
        for host in "abc"
        for node in (0, 1)
    ]
    (tmp_path / "dump.xml").write_text(f'<system version="1">{"".join(cpus)}</system>')
    return tmp_path / "dump.xml"


def test_nccls_dump_of_several_hosts(dump):
    cluster = carto.load_cluster(dump)
    assert cluster.names == ["0xa", "0xb", "0xc"]
    assert len({record.nvlink_domain for record in cluster.records} - {None}) == 1
    classes = [cross(cluster, None, "0xa/gpu0", f"0xb/gpu{n}").path_class for n in (0, 1)]
    assert classes == ["NVL", None]
    done = carto_command("cluster", "check", "--hosts", dump, "--json")
    (finding,) = [f for f in json.loads(done.stdout)["findings"] if f["severity"] == "error"]
    assert (done.exit_code, finding["code"], finding["hosts"]) == (1, "gpu-link-degraded", ["0xb"])
    with pytest.raises(carto.BadInput, match=r"describes 3 hosts; .* --hosts"):
        carto.load(dump)


def test_a_server_reads_such_a_dump(dump):
    with running_server("--hosts", dump) as (_, url), httpx2.Client(trust_env=False) as http:
        assert http.get(f"{url}/v1/cluster/check").json()["verdict"] == "broken"
        assert http.get(f"{url}/v1/cluster/hosts/0xa/host").json()["nvlink_domain"]
