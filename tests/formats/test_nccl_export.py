"""The file for NCCL_TOPO_FILE, judged by what NCCL and RCCL do with it."""

import random
from xml.etree import ElementTree

import pytest

import carto
from carto.errors import Infeasible
from tests.formats.exporting import assert_round_trips, export, read
from tests.formats.nccl_rules import assert_nccl_accepts
from tests.formats.test_nccl import GPU, cpu, gpu, pci, system
from tests.support.machines import Machine
from tests.support.shared import EXAMPLES, FIXTURES


def elements(host, tag):
    return list(ElementTree.fromstring(export(host, "nccl")).iter(tag))


def random_machine(root, seed, worn=False):
    """Switches of GPUs and NICs. A worn one has the same cards, with slow links and ports down."""
    draw = random.Random(seed)
    nodes = draw.randint(1, 4)
    machine = Machine(root, sockets=nodes)
    for bus in range(0x10, 0x10 * draw.randint(2, 6), 0x10):
        node, speed = draw.randrange(nodes), draw.choice([8, 16, 32])
        link = (2.5, 4, speed, 16) if worn else (speed, 16)
        switch = f"{bus:02x}:01.0/{bus + 1:02x}:00.0/{bus + 2:02x}"
        for slot, kind in enumerate(["gpu", *draw.choices(["gpu", "infiniband", "nvme"], k=3)]):
            card = machine.pci(f"{switch}:0{slot}.0/{bus + 3 + slot:02x}:00.0", kind, node, link)
            if kind == "infiniband":
                machine.rdma(f"mlx5_{bus + slot}", card, state="DOWN" if worn else "ACTIVE")
    return machine


def test_nccl_accepts_the_example_server(tmp_path):
    host = carto.load(EXAMPLES / "server.json")
    assert_nccl_accepts(host)
    assert_round_trips(host, tmp_path)
    with pytest.raises(Infeasible, match="needs the routes"):
        export(host, "nccl", type="gpu", routes=False)


@pytest.mark.parametrize("seed", range(12))
def test_nccl_accepts_any_machine_and_the_file_does_not_age(tmp_path, seed):
    host = random_machine(tmp_path / "sound", seed).load()
    worn = random_machine(tmp_path / "worn", seed, worn=True).load()
    assert export(worn, "nccl") == export(host, "nccl")
    assert_nccl_accepts(host)
    assert_round_trips(host, tmp_path)


def test_an_interface_without_a_card_has_a_complete_cpu_to_hang_off(tmp_path):
    host = read(tmp_path, system(cpu(0, pci("01:00.0", GPU)), cpu(1, pci("02:00.0", GPU))))
    assert_nccl_accepts(host)
    first, *others = elements(host, "cpu")
    assert (len(first), [other.get("arch") for other in others]) == (0, [None, None])


def test_a_link_is_what_both_ends_support(tmp_path):
    machine = Machine(tmp_path)
    machine.pci("00:01.0/01:00.0", "gpu", 0, (2.5, 16, 32))
    machine.pcie("0000:00:01.0", 2.5, 4, 16, 8)
    (card,) = elements(machine.load(), "pci")
    assert (card.get("link_speed"), card.get("link_width")) == ("16.0 GT/s PCIe", "8")


def test_the_link_of_a_gpu_that_a_dump_shows_idle_is_left_to_nccl(tmp_path):
    host = read(tmp_path, system(cpu(0, gpu("01:00.0"))).replace("16 GT/s", "2.5 GT/s"))
    assert [card.get("link_speed") for card in elements(host, "pci")] == [None]


@pytest.mark.parametrize("kind", ["nvlink", "xgmi"])
def test_links_between_gpus_are_left_to_the_driver(tmp_path, kind):
    """Both libraries prefer the file's count, also when a link has since failed or come back."""
    pair = gpu("01:00.0", ("02:00.0", 1, GPU)), gpu("02:00.0", ("01:00.0", 1, GPU))
    host = read(tmp_path, system(cpu(0, *pair)).replace("nvlink", kind))
    assert host.distance("gpu0", "gpu1").path_class == "NVL"
    assert elements(host, "gpu") == elements(host, kind) == []
    assert read(tmp_path, export(host, "nccl")).find_node("gpu0").details.link_counts == {"gpu1": 1}


def test_carto_reads_the_links_between_gpus_back(tmp_path):
    host = carto.load(EXAMPLES / "server.json")
    again = read(tmp_path, export(host, "nccl"))
    assert again.distance("gpu0", "gpu7") == host.distance("gpu0", "gpu7")


@pytest.mark.parametrize(("other", "version"), [("0x8086", "2"), ("0x10de", "1")])
def test_a_display_chip_beside_amd_gpus_keeps_rccls_version(tmp_path, other, version):
    machine = Machine(tmp_path)
    machine.pci("00:01.0/01:00.0", "amd-gpu", 0)
    machine.write(machine.folders[machine.pci("00:02.0", "vga", 0)], vendor=other)
    assert elements(machine.load(), "system")[0].get("version") == version


def test_a_host_too_large_for_nccl_is_refused(tmp_path):
    machine = Machine(tmp_path)
    machine.pci("00:01.0", "gpu", 0)
    for bus in range(1, 90):
        machine.rdma(f"mlx5_{bus}", machine.pci(f"{bus:02x}:00.0", "infiniband", 0))
    with pytest.raises(Infeasible, match=r"NCCL holds 255 XML elements.*--type gpu"):
        export(machine.load(), "nccl")
    assert "0000:00:01.0" in export(machine.load(), "nccl", type="gpu")


def test_a_card_that_is_local_to_several_nodes_keeps_one_of_them(tmp_path):
    machine = Machine(tmp_path / "root", sockets=2, nodes=2, cores=1)
    machine.pci("01:00.0", "gpu")
    overlay = tmp_path / "topo.xml"
    overlay.write_text(system(cpu(7, pci("01:00.0", GPU), affinity="c")))
    host = carto.load(machine.root, overlay=overlay)
    assert host.find_node("gpu0").numa == (2, 3)
    assert [node.get("numaid") for node in elements(host, "cpu") if len(node)] == ["2"]


@pytest.mark.parametrize(
    ("address", "name", "advised"),
    [("00:06.0", "mlx5_0", True), ("06:00.1", "mlx5_0", False), ("00:06.0", "efa_0", False)],
)
def test_the_file_says_when_nccl_would_look_for_a_card_elsewhere(tmp_path, address, name, advised):
    """Its verbs transport zeroes the device and function of an address. EFA's plugin does not."""
    nic = f'<nic><net name="{name}" port="1"/></nic>'
    host = read(tmp_path, system(cpu(0, pci(address, "0x020000", nic))))
    assert ("NCCL_IB_MERGE_VFS=0" in export(host, "nccl")) == advised


def test_the_export_of_the_first_release_is_still_read():
    host = carto.load(FIXTURES / "nccl-export-with-nets.xml")
    assert [(n.name, n.path_class) for n in host.nearest("gpu1", "nic")] == [("mlx5_1:1", "PIX")]
