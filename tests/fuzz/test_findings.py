"""Inputs that crashed carto, or that are small and would take gigabytes or minutes."""

import gzip
import json
import tarfile

import pytest

import carto
from carto import BadInput, TooLarge, hostlist
from carto.probes.source import archive as archives
from tests.formats.exporting import export, read
from tests.fuzz.targets import archive
from tests.support.machines import CPU, NODE, Machine

FULL_MASK = ",".join(["ffffffff"] * 2048)


def capture(*lines):
    return archive("\n".join([f"{CPU}/online 0-3", *lines]).encode())


def header(type, size=0, **extended):
    member = tarfile.TarInfo("sys/devices/a")
    member.type, member.size, member.pax_headers = type, size, extended
    return member.tobuf(tarfile.PAX_FORMAT if extended else tarfile.GNU_FORMAT)


def hwloc(objects):
    return f'<topology version="2.0"><object type="Machine">{objects}</object></topology>'


def graph(nodes):
    return json.dumps({"format": 1, "nodes": nodes, "links": []})


def address(number):
    return f"0000:{number >> 5:02x}:{number & 31:02x}.0"


TOO_LARGE = {
    "header is past": [
        lambda: gzip.compress(header(tarfile.GNUTYPE_LONGNAME, 8 << 30) + bytes(1024)),
        lambda: header(tarfile.XGLTYPE) * 2000,
    ],
    "unpacks to": [lambda: gzip.compress(header(tarfile.REGTYPE, 8 << 30))],
    "1,024 NUMA nodes": [
        lambda: capture(*(f"{NODE}/node{i}/cpulist " for i in range(1025))),
        lambda: graph([{"name": f"numa{i}", "type": "memory", "numa": [i]} for i in range(1025)]),
    ],
    "lists of CPUs": [
        lambda: capture(*(f"{NODE}/node{i}/cpulist 0-65535" for i in range(33))),
        lambda: graph([{"name": f"s{i}", "type": "socket", "cpus": "0-65535"} for i in range(33)]),
        lambda: hwloc(f'<object type="Package" cpuset="{FULL_MASK}"/>' * 33),
        lambda: "<system>" + f'<cpu numaid="0" affinity="{FULL_MASK}"/>' * 33 + "</system>",
    ],
    "RDMA ports times": [
        lambda: hwloc(
            '<object type="PCIDev" pci_busid="0000:00:01.0" pci_type="0207 [15b3:1021]">'
            + "".join(
                f'<object type="OSDev" name="a{i}" osdev_type="{2 + i % 2}"/>' for i in range(2050)
            )
            + "</object>"
        )
    ],
}


@pytest.mark.parametrize(("cause", "make"), [(c, m) for c in TOO_LARGE for m in TOO_LARGE[c]])
def test_a_small_file_that_stands_for_too_much(cause, make, tmp_path):
    with pytest.raises(TooLarge, match=cause):
        read(tmp_path, make())


def test_links_and_implied_folders_count(tmp_path, monkeypatch):
    ports = [f"sys/devices/a/ports/{i}/state " for i in range(30)]
    cards = [f"sys/class/infiniband/d{i} ->../../devices/a" for i in range(30)]
    monkeypatch.setattr(archives, "MAX_READS", 2000)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 200)
    assert len(read(tmp_path, capture(*ports, cards[0])).nodes("rdma")) == 30
    with pytest.raises(TooLarge, match="files to read"):
        read(tmp_path, capture(*ports, *cards))
    with pytest.raises(TooLarge, match="members"):
        read(tmp_path, capture(*(f"sys/{i}/{'a/' * 100}b " for i in range(2))))


@pytest.mark.parametrize(
    "member",
    [header(tarfile.REGTYPE, -512), header(tarfile.REGTYPE, **{"GNU.sparse.map": "x"})],
    ids=["negative size", "sparse"],
)
def test_a_malformed_header(member, tmp_path):
    with pytest.raises(BadInput, match="damaged"):
        read(tmp_path, header(tarfile.DIRTYPE) + member + bytes(1024))


def test_thousands_of_devices_may_share_one_list(tmp_path):
    ports = [{"name": f"eth{i}", "type": "ethernet", "cpus": "0-8191"} for i in range(2000)]
    assert len(read(tmp_path, graph(ports))) == 2000
    machine = Machine(tmp_path / "machine", sockets=2)
    for number in range(40):
        card = machine.pci(address(number), "ethernet")
        machine.write(machine.folders[card], local_cpulist="2-65535")
    assert {node.numa for node in machine.load().nodes("ethernet")} == {(1,)}


def test_nodes_without_cpus_may_all_be_near_every_cpu(tmp_path):
    mask = ",".join(["ffffffff"] * 256)
    nodes = (f'<object type="NUMANode" os_index="{i}" cpuset="{mask}"/>' for i in range(260))
    cpus = (f'<object type="PU" os_index="{i}"/>' for i in range(8192))
    assert len(read(tmp_path, hwloc("".join([*cpus, *nodes]))).nodes("memory")) == 260


def test_numbers_past_all_reason_are_unknown(tmp_path):
    machine = Machine(tmp_path / "machine")
    machine.write(f"{CPU}/cpu0/cache/index3", size="9" * 400 + "K")
    machine.write(machine.folders[machine.pci("00:01.0", "gpu", 0)], vendor="-1")
    machine.write(f"{NODE}/node99999", cpulist="")
    (machine.root / NODE / "online").unlink()
    host = machine.load()
    assert host.find_node("l3-0").details.bytes is None
    assert host.find_node("gpu0").details.vendor_id is None
    assert [node.name for node in host.nodes("memory")] == ["numa0"]


@pytest.mark.parametrize(
    "text",
    [
        '<system><cpu numaid="0"><pci busid="0000:01:00.0" class="0x030200"><gpu/>'
        '<pci busid="0000:02:00.0" class="0x020700"/></pci></cpu></system>',
        "EDGE socket " + "s" * 300,
        capture("sys/bus/pci/devices/00000:00:01.0/class 0x030200"),
    ],
    ids=["a card below a GPU", "a long name", "a padded domain"],
)
def test_carto_reads_what_it_exports(text, tmp_path):
    host = read(tmp_path, text)
    assert read(tmp_path, export(host, "json")).graph() == host.graph()


def test_a_gres_conf_of_too_many_gpus(tmp_path):
    host = read(tmp_path, graph([{"name": f"gpu{i}", "type": "gpu"} for i in range(1025)]))
    with pytest.raises(TooLarge, match="1,025 GPUs"):
        export(host, "gres")


def test_a_million_long_host_names():
    with pytest.raises(TooLarge, match="expands to"):
        hostlist.expand("x" * 240 + "[1-1048576]")


def test_included_lines_add_up(tmp_path):
    (tmp_path / "blank").write_text("\n" * (1 << 23))
    (tmp_path / "conf").write_text("SwitchName=a Nodes=n1\nInclude blank\n")
    with pytest.raises(TooLarge, match=r"line 2: blank: .* lines"):
        carto.load_fabric(tmp_path / "conf")
