"""Recognising an input, carto's JSON, and refusing bad files."""

import contextlib
import gzip
import io
import json
import re
import subprocess
import sys
import tarfile

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import carto
from carto.errors import BadInput, CartoError, TooLarge
from carto.formats.host import graph_json, hwloc, xml_tree
from carto.formats.host.nccl import reader as nccl
from carto.host.builder import build
from carto.inputs.host import MAX_FILE_BYTES
from carto.queries import check, export, plan
from carto.queries.snapshot import Snapshot
from tests.formats.exporting import read
from tests.support.shared import EXAMPLES, FIXTURES

TEXTS = [EXAMPLES / name for name in ("guest.xml", "guest-topo.xml", "board.carto", "server.json")]
GUEST = carto.load(TEXTS[0], overlay=TEXTS[1])


def guest_json():
    return json.loads(msgspec.json.encode(GUEST.graph()))


def ask_everything(host):
    """A graph that loads may be refused by a query, but must not crash one."""
    snapshot = Snapshot(loaded_host=host)
    asks = [(export.graph, {}, format) for format in ("json", *export.FORMATS)]
    asks += [(check.check, {}, "text"), (plan.plan, {"ranks": 2}, "text")]
    for query, values, format in asks:
        with contextlib.suppress(CartoError):
            query.format(format).render(query.answer(snapshot, query.parse(values)))
    with contextlib.suppress(CartoError):
        host.matrix()
        host.nearest(cpus="0")


@pytest.mark.parametrize("path", TEXTS, ids=lambda path: path.name)
def test_a_file_as_people_save_it(path, tmp_path):
    messy = b"\xef\xbb\xbf\r\n  " + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n"
    assert read(tmp_path, messy).graph() == carto.load(path).graph()


@pytest.mark.parametrize("path", [TEXTS[0], FIXTURES / "qemu-a.tar.gz"], ids=["xml", "archive"])
def test_a_pipe(path):
    command = [sys.executable, "-m", "carto", "export", "-i", "/dev/stdin"]
    done = subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True)
    assert done.stdout.strip() == msgspec.json.encode(carto.load(path).graph())


def test_a_format_1_file_keeps_opening_whole():
    def within(saved, loaded):
        if isinstance(saved, dict):
            return all(within(value, loaded[key]) for key, value in saved.items())
        if isinstance(saved, list):
            return len(saved) == len(loaded) and all(map(within, saved, loaded))
        return saved == loaded

    saved, host = json.loads(TEXTS[3].read_text()), carto.load(TEXTS[3])
    assert saved["format"] == 1
    assert within(saved, json.loads(msgspec.json.encode(host.graph())))
    assert host.distance("gpu0", "mlx5_0").path_class == "PIX"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 2, "vertices": 3}', "format 2.*newer carto"),
        ('{"format": 2, "nodes": [], "links": []}', "format 2.*newer carto"),
        ('{"format": 1,\n"nodes": [],\n"links": [,]}', "line 3: bad JSON"),
        ('{"format": 1,\n"nodes": [\n', "line 2: .*truncated"),
        ('{"hosts": []}', "not a graph"),
        ('{"a": ' * 100_000, "nested too deeply"),
        (TEXTS[0].read_text()[:1500], r"line \d+: .*truncated"),
        ("\n\n<system>\n</cpu>", "line 4: bad XML"),
        ('<!DOCTYPE a [\n<!ENTITY b "c">]><topology>&b;</topology>', "line 2: XML entities"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "input">]><system>&b;</system>', "line 1: XML entities"),
        ('<!DOCTYPE a SYSTEM "a.dtd">\n<topology>&b;</topology>', "line 2: XML entities"),
        ("<system>" + "<pci>" * 100_000, "line 1: .*nested at most"),
        ("<graphs/>", "NCCL graph file.*carto reads hwloc XML"),
        ("<svg/>", "top element is 'svg'"),
        ("# leaves\nSwitchName=s0 Nodes=n[1-4]", "line 2: .*topology.conf.*--fabric"),
        ("#\nvendid=0x2c9\n", "ibnetdiscover"),
        ("\tGPU0\tGPU1\tCPU Affinity", "nvidia-smi"),
        ("Machine (16GB total)\n  Package L#0", "lstopo machine.xml"),
        ("EDGES socket a", "line 1: .*begins 'EDGES socket a'.*carto file"),
        ("[1, 2]", "JSON list"),
        ("<topology/>".encode("utf-16"), "UTF-16"),
        (bytes(2000), "binary"),
        (gzip.compress(b"<topology/>"), "compressed but no tar"),
        ((FIXTURES / "qemu-a.tar.gz").read_bytes()[:9000], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, message):
    with pytest.raises(BadInput, match=f"^{tmp_path}/input: .*{message}"):
        read(tmp_path, content)


def test_an_oversized_file(tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(TooLarge, match="large: the file is larger"):
        carto.load(tmp_path / "large")


def test_an_archive_member_that_points_outside(tmp_path):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("../beside"))
    with pytest.raises(BadInput, match=r"input: the member '\.\./beside' points outside"):
        read(tmp_path, content.getvalue())


@pytest.mark.parametrize(
    ("where", "change", "message"),
    [
        ("nodes", {"name": "cpu0"}, "same name"),
        ("nodes", {"cpus": "3-1"}, "rising range"),
        ("nodes", {"cpus": "7"}, "named after its number"),
        ("nodes", {"type": "Disk"}, "free_form"),
        ("nodes", {"numa": []}, "numa must"),
        ("nodes", {"pci": "here"}, "pci must"),
        ("nodes", {"details": {"schema": "gpu"}}, "does not fit"),
        ("links", {"to": "nowhere"}, "unknown node 'nowhere'"),
        ("links", {"weight": 1 << 62}, "out of range"),
        ("links", {"weight": -1}, ""),
        ("links", {"kind": "NUMA"}, "unknown kind"),
        ("links", {"bandwidth_gbps": "nan"}, "out of range"),
    ],
)
def test_json_that_would_mislead_a_query(tmp_path, where, change, message):
    graph = guest_json()
    graph[where][1] |= change
    with pytest.raises(BadInput, match=rf"{where}\[1\].*{message}"):
        read(tmp_path, json.dumps(graph))


ODD = [None, "", "0", "1-3", "gpu0", "numa0", "pci", "gpu", "memory", "port", "root", "nvlink"]
ODD += [0, 1, -1, 1e300, 1 << 70, True, False, [], [9], [0, 1], {}, {"9": 1}, {"schema": "none"}]


@settings(max_examples=150)
@given(st.randoms(use_true_random=False))
def test_edited_json_never_crashes_a_query(random):
    graph = guest_json()
    records = [*graph["nodes"], *graph["links"], *(node["details"] for node in graph["nodes"])]
    record = random.choice(records)
    record[random.choice(list(record))] = random.choice(ODD)
    if random.random() < 0.5:
        gone = graph["nodes"].pop(random.randrange(len(graph["nodes"])))["name"]
        graph["links"] = [k for k in graph["links"] if gone not in (k["from"], k["to"])]
    graph["free_form"] = random.random() < 0.1
    with contextlib.suppress(CartoError):
        ask_everything(graph_json.read(json.dumps(graph)))


@settings(max_examples=150)
@given(
    st.sampled_from([(TEXTS[0], hwloc.read), (TEXTS[1], nccl.read)]),
    st.randoms(use_true_random=False),
)
def test_edited_xml_never_crashes_a_query(source, random):
    path, reader = source
    text = path.read_text()
    values = list(re.finditer(r'(?<==")[^"]*', text))
    for value in sorted(random.sample(values, 2), key=lambda match: -match.start()):
        other = random.choice(["", "-1", "nan", "9" * 30, random.choice(values)[0]])
        text = text[: value.start()] + other + text[value.end() :]
    with contextlib.suppress(CartoError):
        ask_everything(build(reader(xml_tree.parse(text))))


def test_loading_imports_only_the_reader_that_it_needs():
    script = "import sys, carto; carto.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, EXAMPLES / "server.json"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "carto.formats.host.graph_json" in loaded
    assert not loaded & {"carto.formats.host.xml_tree", "carto.probes.scan", "carto.host.builder"}
