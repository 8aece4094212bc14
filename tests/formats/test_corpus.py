"""Real machines' files: against hwloc, nvidia-smi and the distance rules, and out again."""

import json

import pytest

import carto
from carto.cpuset import format_list, parse_list
from carto.errors import BadInput
from carto.host.wiring import Wiring
from carto.text.tree import tree
from tests.formats.exporting import assert_round_trips
from tests.formats.nccl_rules import assert_nccl_accepts
from tests.support.agreement import (
    assert_devices_agree,
    assert_memory_agrees,
    assert_processors_agree,
)
from tests.support.machines import Machine
from tests.support.rules import assert_rules
from tests.support.shared import CORPUS, SHARED, each_file, hwloc_report, needs_shared


def load(pattern, **options):
    (path,) = CORPUS.glob(pattern)
    return carto.load(path, **options)


def assert_fits_a_screen(host):
    lines = [line for line in tree(host.graph()).splitlines() if not line.startswith("warning")]
    assert len(lines) <= 36
    assert max(map(len, lines)) <= 120


@each_file("hwloc-xml")
def test_hwloc_xml_agrees_with_hwloc(path, tmp_path):
    host, expected = carto.load(path), hwloc_report(path)
    if path.name.startswith("nixl"):
        # The PU objects were filtered out, so hwloc counts no CPUs. The masks still list them.
        near = ",".join(node["near_cpus"] for node in expected["numa"].values())
        expected["cpus"] = format_list(parse_list(near))
    if "chimera" in path.name:
        # hwloc drops the two nodes without memory. They hold CPUs, so carto keeps them.
        expected["numa"]["1"] = {"bytes": 0, "near_cpus": "16-23,48-55"}
        expected["numa"]["3"] = {"bytes": 0, "near_cpus": "24-31,56-63"}
        # A wireless card is no port of a cluster.
        del expected["pci"]["0000:05:00.0"], expected["ports"]["wlp5s0"]
    assert_processors_agree(host, expected)
    assert_memory_agrees(host, expected)
    assert len(host.nodes("memory")) == len(expected["numa"])
    assert_devices_agree(host, expected)
    assert_rules(host)
    assert_fits_a_screen(host)
    assert_round_trips(host, tmp_path)
    assert_nccl_accepts(host)


@each_file("nccl-xml")
def test_nccl_xml_obeys_the_rules(path, tmp_path):
    if path.name == "azure-ncv4-graph.xml":
        with pytest.raises(BadInput, match="NCCL graph file"):
            carto.load(path)
        return
    host = carto.load(path)
    for line in path.read_text().split('busid="')[1:]:
        assert host.find_node(line.partition('"')[0]).numa
    assert not host.nodes("core")
    assert_rules(host)
    assert_fits_a_screen(host)
    assert_round_trips(host, tmp_path)
    assert_nccl_accepts(host)


@needs_shared
def test_perlmutter_equals_its_nvidia_smi_matrix():
    host = load("nccl-xml/*perlmutter*")
    text = (CORPUS / "other/nvidia-smi-topo-perlmutter.txt").read_text()
    rows = [line.split() for line in text.splitlines()[1:]]
    matrix = host.matrix("gpu")
    assert matrix.path_class == [[{"X": "SELF", "NV4": "NVL"}[c] for c in r[1:5]] for r in rows]
    assert matrix.cpus == [row[5] for row in rows]
    assert matrix.numa == [(int(row[6]),) for row in rows]
    assert host.find_node("gpu0").details.link_counts == {"gpu1": 4, "gpu2": 4, "gpu3": 4}


@needs_shared
@pytest.mark.parametrize(
    ("pattern", "count", "gbps"),
    [
        ("hwloc-xml/*DGX2*", 16, 1200),
        ("hwloc-xml/*ipa20*", 4, 1200),
        ("hwloc-xml/*CPX*", 4, None),
        ("nccl-xml/oci-H100*", 8, 3600),
        ("nccl-xml/*b200*", 8, 7200),
    ],
)
def test_bandwidth_between_any_two_gpus(pattern, count, gbps):
    host = load(pattern)
    peers = [peer for gpu in host.nodes("gpu") for peer in host.distances(gpu.name, "gpu")]
    assert [(p.path_class, p.bandwidth_gbps) for p in peers] == [("NVL", gbps)] * count * (
        count - 1
    )


@needs_shared
def test_a_vendor_file_on_its_own_real_guest():
    assert load("hwloc-xml/*p4d*").distance("gpu0", "rdmap16s27").path_class == "PHB"
    host = load("hwloc-xml/*p4d*", overlay=CORPUS / "nccl-xml/aws-p4d-24xl-topo.xml")
    assert [(n.name, n.path_class) for n in host.nearest("gpu3", "nic")] == [
        ("rdmap32s27:1", "PIX")
    ]
    host = load("hwloc-xml/*g5*", overlay=CORPUS / "nccl-xml/aws-g5.48xl-topo.xml")
    assert [gpu.numa for gpu in host.nodes("gpu")] == [(0,)] * 4 + [(1,)] * 4
    # This file lists the NICs and not the GPU beside them, which must stay beside them.
    host = load("hwloc-xml/*p5*", overlay=CORPUS / "nccl-xml/aws-p5.48xl-topo.xml")
    assert [n.path_class for n in host.nearest("gpu5", "rdma")] == ["PIX"] * 4
    assert not [warning for warning in host.warnings if warning.startswith("overlay")]


@each_file("nccl-xml", "*-topo*.xml")
def test_a_vendor_file_on_a_synthetic_flat_guest(path, tmp_path):
    vendor = carto.load(path)
    devices = Wiring(vendor).cards
    machine = Machine(tmp_path, sockets=8, cores=1)
    for node in devices:
        machine.pci(node.pci, "gpu" if node.type == "gpu" else "infiniband")
    host = carto.load(machine.root, overlay=path)
    assert_rules(host)
    for gpu in vendor.nodes("gpu"):
        assert host.find_node(gpu.pci).numa == gpu.numa
        for other in devices:
            expected = vendor.distance(gpu.name, other.name).path_class
            if expected in ("PIX", "PXB", "SYS"):
                assert host.distance(gpu.pci, other.pci).path_class == expected


@each_file("cartofile")
def test_open_mpis_own_carto_files(path):
    host = carto.load(path)
    assert [node.is_cpu for node in host.nodes()] == [False] * 4 + [True] * 4 + [False] * 4
    assert [n.name for n in host.nearest("slot0", "infiniband")] == ["mthca0"]
    assert host.distance("socket0", "mthca1").distance == 3


@needs_shared
@pytest.mark.parametrize("group", ["graphs", "syntax"])
def test_the_original_carto_readers_answers(group, tmp_path):
    path = tmp_path / "carto"
    for case in json.loads((SHARED / "vectors/carto.json").read_text())[group]:
        given, expected = case["input"], case["output"]
        if given["graph_type"] == "memory" or "EDGE Socket" in given["text"]:
            continue  # the original minded letter case, which carto does not
        path.write_text(given["text"])
        if "error" in expected:
            with pytest.raises(BadInput, match=r"line \d"):
                carto.load(path)
            continue
        host = carto.Host.from_graph(carto.load(path).graph(given["graph_type"], routes=False))
        nodes = [{"name": n.name, "type": n.type, "is_cpu": n.is_cpu} for n in host.nodes()]
        assert nodes == expected["nodes"]
        names = [node["name"] for node in nodes]
        for start, row in expected["spf"].items():
            assert {end: host.distance(start, end).distance for end in row} == row
        for start, listed in expected["distances"].items():
            found = host.distances(start, given["distance_type"])
            # The original's order among ties was incidental; carto's is that of declaration.
            listed.sort(key=lambda e: (e[1] is None, e[1] or 0, names.index(e[0])))
            assert [[entry.name, entry.distance] for entry in found] == listed
