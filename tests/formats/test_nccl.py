"""NCCL XML: reading it, and laying it over a guest."""

import pytest

import carto
from carto.errors import BadInput
from tests.formats.exporting import assert_round_trips, codes, export, read
from tests.support.machines import Machine
from tests.support.rules import assert_rules
from tests.support.serving import carto_command

GPU, IB, ETHERNET, SWITCH = "0x030200", "0x020700", "0x020000", "0x060400"


def pci(address, pci_class, *inside):
    kind = f' class="{pci_class}"' if pci_class else ""
    link = 'link_speed="16 GT/s" link_width="16"'
    return f'<pci busid="{address}"{kind} {link}>\n{"".join(inside)}</pci>\n'


def gpu(address, *links, sm=80):
    inside = "".join(f'<nvlink target="{t}" count="{n}" tclass="{c}"/>' for t, n, c in links)
    return pci(address, GPU, f'<gpu dev="0" sm="{sm}">{inside}</gpu>')


def nic(*nets):
    return (
        "<nic>"
        + "".join(f'<net name="{n}" port="{p}" speed="{s}"/>' for n, p, s in nets)
        + "</nic>"
    )


def cpu(node, *inside, affinity=None):
    mask = f' affinity="{affinity}"' if affinity else ""
    return f'<cpu numaid="{node}"{mask}>\n{"".join(inside)}</cpu>\n'


def system(*cpus):
    return f'<system version="1">\n{"".join(cpus)}</system>\n'


def test_one_element_is_a_whole_switch(tmp_path):
    inner = pci("02:00.0", SWITCH, gpu("03:00.0"), pci("04:00.0", IB, nic(("mlx5_0", 1, 200000))))
    outer = pci("01:00.0", SWITCH, inner, gpu("05:00.0"))
    text = system(cpu(0, outer, gpu("06:00.0"), affinity="3"), cpu(1, gpu("07:00.0"), affinity="c"))
    host = read(tmp_path, text)
    assert host.matrix("mlx5_0", "gpu").path_class == [["PIX", "PXB", "PHB", "SYS"]]
    assert host.distance("gpu0", "mlx5_0").bandwidth_gbps == 200
    assert (host.find_node("gpu3").cpus, host.nodes("core")) == ("2-3", [])
    assert codes(host) == {"unknown-cores", "unknown-distances"}
    assert_rules(host)
    assert_round_trips(host, tmp_path)


def test_nvlinks(tmp_path):
    links = (
        ("10:00.0", 4, "0x068000"),
        ("fffffff:ff:ff.0", 14, "0x068000"),
        ("09:00.0", 3, "0x068001"),
    )
    host = read(
        tmp_path, system(cpu(0, gpu("01:00.0", *links, sm=90), gpu("02:00.0", *links, sm=90)))
    )
    assert host.distance("gpu0", "gpu1").bandwidth_gbps == 3600
    assert_round_trips(host, tmp_path)
    host = read(
        tmp_path, system(cpu(0, gpu("01:00.0", ("02:00.0", 2, GPU), sm=777), gpu("02:00.0")))
    )
    route = host.distance("gpu1", "gpu0")
    assert (route.path_class, route.bandwidth_gbps) == ("NVL", None)


@pytest.mark.parametrize("first", [pci("01:00.0", GPU), gpu("01:00.0", ("01:00.0", 12, GPU))])
def test_links_that_a_file_does_not_show_are_unknown(tmp_path, first):
    host = read(tmp_path, system(cpu(0, first, gpu("02:00.0"))))
    assert "unknown-gpu-links" in codes(host)


def test_ports(tmp_path):
    card = pci("01:00.0", ETHERNET, nic(("mlx5_0", 1, 100000), ("mlx5_1", 2, 200_000_000)))
    virtual = nic(("eth0", 0, 10000), ("docker0", 0, 10000))
    host = read(tmp_path, system(cpu(0, card, virtual, affinity="1"), cpu(1, affinity="2")))
    assert [(n.name, n.type, n.numa, n.details.speed_gbps) for n in host.nodes("nic")] == [
        ("eth0", "ethernet", None, None),
        ("mlx5_0:1", "rdma", (0,), 100),
        ("mlx5_1:1", "rdma", (0,), None),
    ]


def test_devices_without_a_class_are_found_and_not_typed(tmp_path):
    host = read(
        tmp_path, system(cpu(0, pci("01:00.0", None)), cpu(1), cpu(-1, pci("02:00.0", GPU)))
    )
    found = host.find_node("01:00.0")
    assert (found.type, found.numa, found.cpus) == ("pci", (0,), None)
    assert host.find_node("gpu0").numa is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (system(), "line 1: .*no <cpu>"),
        (system(cpu("one")), "line 2: .*bad numaid"),
        (system(cpu(0, affinity="xyz")), "line 2: .*bad affinity"),
        (system(cpu(0, pci("01:00.0", GPU), pci("01:00.0", GPU))), "line 5: .*repeats"),
        (system('<cpu host_hash="1" numaid="0"/><cpu host_hash="2" numaid="0"/>'), "2 hosts"),
    ],
)
def test_bad_content_names_its_line(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, text)


def flat_guest(root, sockets=2):
    machine = Machine(root, sockets=sockets, cores=4 // sockets)
    for slot in range(8):
        machine.pci(f"00:0{slot}.0/1{slot}:00.0", "gpu")
        machine.rdma(f"mlx5_{slot}", machine.pci(f"00:1{slot}.0/2{slot}:00.0", "infiniband"))
    return machine


def overlaid(machine, folder, *extra):
    switches = [
        pci(f"ffff:ff:0{slot}.0", SWITCH, pci(f"1{slot}:00.0", GPU), pci(f"2{slot}:00.0", IB))
        for slot in range(8)
    ]
    text = system(cpu(0, *switches[:4], *extra, affinity="3"), cpu(1, *switches[4:], affinity="c"))
    (folder / "topo.xml").write_text(text)
    return carto.load(machine.root, overlay=folder / "topo.xml")


def test_an_overlay_supplies_what_a_flat_guest_hides(tmp_path):
    machine = flat_guest(tmp_path / "root")
    machine.rdma("mlx5_8", machine.pci("00:17.0/27:00.1", "infiniband"))  # a second function
    host = overlaid(machine, tmp_path)
    assert [(n.name, n.path_class) for n in host.nearest("gpu5", "nic")] == [("mlx5_5:1", "PIX")]
    assert [n.name for n in host.nearest("gpu7", "nic")] == ["mlx5_7:1", "mlx5_8:1"]
    assert [node.cpus for node in host.nodes("gpu")] == ["0-1"] * 4 + ["2-3"] * 4
    assert host.distance("gpu0", "gpu7").path_class == "SYS"
    assert codes(host) == {"unknown-gpu-links"}
    assert_rules(host)
    live = carto.discover(machine.root, overlay=tmp_path / "topo.xml")
    assert live.matrix() == host.matrix()


def test_a_guest_that_lacks_a_card_of_the_overlay_is_warned(tmp_path):
    machine = flat_guest(tmp_path / "root")
    machine.pci("00:1f.0", "infiniband")  # for storage, so the vendor does not list it
    host = overlaid(machine, tmp_path, pci("77:00.0", GPU), pci("78:00.0", IB))
    (warning,) = [w for w in host.warnings if w.startswith("overlay-unmatched")]
    assert "2 of the overlay's 18" in warning
    assert warning.endswith("0000:77:00.0, 0000:78:00.0")
    assert (len(host.nodes("gpu")), host.find_node("00:1f.0").numa) == (8, None)


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ([], "lists no PCI device"),
        ([pci("77:00.0", GPU)], r"none of the overlay's devices \(0000:77:00.0\)"),
        ([pci("00:1f.0", None)], "none of the overlay's devices"),
        ([pci("10:00.0", GPU), pci("00:1f.0", GPU)], "gpu at 0000:00:1f.0, where .* has nvme"),
        ([pci("10:00.0", GPU), pci("77:00.0", GPU)], "gpu at 0000:77:00.0, but .* 0000:11:00.0"),
        ([pci("10:00.0", GPU), pci("77:00.0", IB)], "infiniband at 0000:77:00.0, but"),
    ],
)
def test_another_machines_overlay_is_refused(tmp_path, listed, message):
    machine, overlay = flat_guest(tmp_path / "root"), tmp_path / "topo.xml"
    machine.pci("00:1f.0", "nvme")
    overlay.write_text(system(cpu(0, *listed)))
    for open_machine in (carto.load, carto.discover):
        with pytest.raises(BadInput, match=f"^{overlay}: .*{message}"):
            open_machine(machine.root, overlay=overlay)
    output = tmp_path / "out.xml"
    result = carto_command("export", "-i", machine.root, "--overlay", overlay, "-o", output)
    assert (result.exit_code, output.exists()) == (1, False)


@pytest.mark.parametrize(
    ("shown", "gbps"), [(None, 252.06), ((8, 8), 252.06), ((16, 4, 16, 16), 63.02)]
)
def test_an_overlay_corrects_a_hidden_or_made_up_link_but_no_degraded_one(tmp_path, shown, gbps):
    machine = flat_guest(tmp_path / "root")
    if shown:
        machine.pcie("0000:20:00.0", *shown)
    host = overlaid(machine, tmp_path)
    assert host.distance("gpu0", "mlx5_0").bandwidth_gbps == gbps
    assert export(host, "nccl").count('link_speed="16.0 GT/s PCIe" link_width="16"') == 24


def test_an_overlay_makes_up_no_numa_node(tmp_path):
    host = overlaid(flat_guest(tmp_path / "root", sockets=1), tmp_path)
    assert (len(host.nodes("memory")), host.find_node("gpu7").cpus) == (1, "2-3")
    assert "overlay-mismatch" in codes(host)
    assert_rules(host)


def test_a_switch_that_the_guest_shows_keeps_its_unlisted_devices(tmp_path):
    machine = Machine(tmp_path / "root", sockets=2)
    machine.pci("00:01.0/01:00.0/02:00.0/03:00.0", "gpu")
    machine.rdma("mlx5_0", machine.pci("00:01.0/01:00.0/02:01.0/04:00.0", "infiniband"))
    (tmp_path / "topo.xml").write_text(system(cpu(1, pci("01:00.0", None, pci("04:00.0", None)))))
    host = carto.load(machine.root, overlay=tmp_path / "topo.xml")
    assert (host.distance("gpu0", "mlx5_0").path_class, host.find_node("gpu0").numa) == (
        "PIX",
        (1,),
    )


def test_an_overlay_needs_an_inventory_and_must_be_nccl_xml(server, server_root, tmp_path):
    overlay = tmp_path / "topo.xml"
    overlay.write_text(system(cpu(0)))
    for text in (export(server, "json"), "EDGE socket s0"):
        with pytest.raises(BadInput, match=r"input: .*finished graph"):
            read(tmp_path, text, overlay=overlay)
    overlay.write_text("<topology/>")
    with pytest.raises(BadInput, match=rf"^{overlay}: .*seems to be hwloc XML"):
        carto.load(server_root, overlay=overlay)
