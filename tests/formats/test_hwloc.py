"""hwloc XML: files that the real lstopo writes of synthetic machines, and hand-made corners."""

import os
import subprocess

import pytest

import carto
from carto.errors import BadInput
from tests.formats.exporting import codes, read
from tests.support.machines import gpu_server
from tests.support.rules import assert_rules
from tests.support.shared import needs_programs


def element(type, *inside, **attributes):
    pairs = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f'<object type="{type}"{pairs}>\n{"".join(inside)}</object>\n'


def infos(**values):
    return "".join(f'<info name="{name}" value="{value}"/>' for name, value in values.items())


def cores(*cpus):
    return "".join(element("Core", element("PU", os_index=cpu)) for cpu in cpus)


def numa(node, cpuset, *inside, **attributes):
    attributes = {"local_memory": 1 << 30} | attributes
    return element("NUMANode", *inside, os_index=node, cpuset=hex(cpuset), **attributes)


def device(address, ids, *inside, **attributes):
    pci_type = f"{ids[:4]} [{ids[5:]}] [0000:0000] 00"
    return element("PCIDev", *inside, pci_busid=f"0000:{address}", pci_type=pci_type, **attributes)


def root(*inside):
    return element("Bridge", *inside, bridge_pci="0000:[00-ff]")


def package(index, *inside):
    cpuset = 3 << 2 * index
    own = numa(index, cpuset), cores(2 * index, 2 * index + 1)
    return element("Package", *own, *inside, os_index=index, cpuset=hex(cpuset))


def topology(*inside, version="2.0", after="", **machine):
    version = f' version="{version}"' if version else ""
    return f"<topology{version}>\n{element('Machine', *inside, **machine)}{after}</topology>"


def matrix(tag, name, indexes, values, **attributes):
    pairs = "".join(f' {key}="{value}"' for key, value in attributes.items())
    body = f"<indexes>{indexes}</indexes><u64values>{values}</u64values>"
    return f'<{tag} name="{name}"{pairs}>{body}</{tag}>'


@needs_programs("lstopo-no-graphics")
@pytest.mark.parametrize("flags", [[], ["--export-xml-flags", "v1"]], ids=["format2", "format1"])
def test_lstopos_file_gives_the_machines_own_answers(tmp_path, flags):
    machine = gpu_server(tmp_path / "root", cores=2, nodes=2)
    variables = {"HWLOC_FSROOT": str(machine.root), "HWLOC_COMPONENTS": "linux,stop"}
    command = ["lstopo-no-graphics", *flags, tmp_path / "host.xml"]
    subprocess.run(command, env=os.environ | variables, check=True)
    scanned, loaded = machine.load(), carto.load(tmp_path / "host.xml")
    assert loaded.matrix("cpu,memory,gpu,nic") == scanned.matrix("cpu,memory,gpu,nic")
    assert loaded.distance("gpu0", "gpu1").bandwidth_gbps == pytest.approx(504.12)
    assert_rules(loaded)


def test_a_format_1_matrix_follows_the_files_order(tmp_path):
    cells = "".join(f'<latency value="{v}"/>' for v in (1, 2, 3, 2, 1, 4, 3, 4, 1))
    table = f'<distances nbobjs="3" relative_depth="1" latency_base="10">{cells}</distances>'
    nodes = [numa(node, 1 << node, cores(node)) for node in (0, 2, 1)]
    host = read(tmp_path, topology(element("Socket", table, *nodes), version=None))
    assert host.find_node("numa0").details.distances == {0: 10, 2: 20, 1: 30}
    assert [node.cpus for node in host.nodes("memory")] == ["0", "1", "2"]


def test_format_1_without_numa_and_with_an_offline_cpu(tmp_path):
    text = topology(cores(0, 1, 2), version=None, online_cpuset="0x5", local_memory=4096)
    (memory,) = read(tmp_path, text).nodes("memory")
    assert (memory.cpus, memory.details.bytes) == ("0,2", 4096)


def test_memory_near_cpus_does_not_hold_them(tmp_path):
    extra = [numa(2, 0x3, subtype="MCDRAM"), numa(3, 0xC, subtype="GPUMemory"), numa(4, 0xC)]
    host = read(tmp_path, topology(package(0, extra[0]), package(1, *extra[1:])))
    found = [(n.cpus, n.details.kind, n.usable) for n in host.nodes("memory")[2:]]
    assert found == [("", "hbm", True), ("", "gpu", False), ("", "unknown", True)]
    assert [n.name for n in host.distances("cpu0", "memory", 2)] == ["numa0", "numa2"]


def test_near_all_cpus_means_unknown(tmp_path):
    gpu = root(device("01:00.0", "0302 10de:2330"))
    host = read(tmp_path, topology(package(0), package(1), gpu))
    assert host.find_node("gpu0").numa is None
    assert read(tmp_path, topology(package(0), gpu)).find_node("gpu0").numa == (0,)


def test_a_device_near_one_cache_keeps_those_cpus(tmp_path):
    gpu = root(device("01:00.0", "0380 1002:7408"))
    caches = [
        element("L3Cache", cores(0, 1), depth=3, cpuset="0x3"),
        element("L3Cache", cores(2, 3), gpu, depth=3, cpuset="0xc"),
    ]
    gpu = read(tmp_path, topology(numa(0, 0xF), *caches)).find_node("gpu0")
    assert (gpu.cpus, gpu.numa) == ("2-3", (0,))


def test_cpus_without_cores_and_cpus_left_out(tmp_path):
    socket = element("Package", numa(0, 0x3), cpuset="0x3")
    host = read(tmp_path, topology(socket, cpuset="0x3", complete_cpuset="0xf"))
    assert host.counts() == {"cpu": 2, "socket": 1, "memory": 1}
    assert codes(host) == {"unknown-cores", "cpus-left-out"}


def test_efficiency_cores(tmp_path):
    kinds = "".join(
        f'<cpukind cpuset="{cpus}">{infos(FrequencyMaxMHz=mhz)}</cpukind>'
        for cpus, mhz in (("0x1", 4800), ("0x2", 3300))
    )
    host = read(tmp_path, topology(package(0), after=kinds))
    assert [core.details.kind for core in host.nodes("core")] == ["performance", "efficiency"]


@pytest.mark.parametrize(("version", "netdev", "rdma"), [("2.0", 2, 3), ("3.0", 16, 48)])
def test_a_card_with_an_infiniband_and_an_ethernet_port(tmp_path, version, netdev, rdma):
    ipoib = "80:00:00:48:fe:80:00:00:00:00:00:00:02:00:00:00:00:00:00:01"
    ports = infos(Port1State=4, Port1GID0="fe80:0:0:0:0200:0000:0000:0001", Port2State=1)
    card = device(
        "01:00.0",
        "0280 15b3:1003",
        element("OSDev", infos(Address=ipoib, Port=1), name="ib0", osdev_type=netdev),
        element("OSDev", infos(Address="02:00:00:00:00:02", Port=2), name="e0", osdev_type=netdev),
        element("OSDev", ports, name="mlx4_0", osdev_type=rdma),
    )
    host = read(tmp_path, topology(package(0, root(card)), version=version))
    assert [(n.name, n.type, n.usable) for n in host.nodes("nic")] == [
        ("e0", "ethernet", True),
        ("mlx4_0:1", "infiniband", True),
        ("mlx4_0:2", "rdma", False),
    ]
    assert host.find_node("ib0").name == "mlx4_0:1"


def test_links_add_up_over_switches_and_leave_out_the_cpu(tmp_path):
    gpus = [
        device(f"0{n}:00.0", "0302 10de:1db8", element("OSDev", name=f"nvml{n}", gp_index=n))
        for n in (1, 2)
    ]
    chips = [
        device("03:00.0", "0680 10de:1ac2", gp_index=3),
        device("04:00.0", "0000 0000:0000", gp_index=4, subtype="NVSwitch"),
    ]
    rows = ["0 0 25000 50000 25000"] * 2 + ["25000 25000 0 0 0"] * 3
    ends = "OSDev:1 OSDev:2 PCIDev:3 PCIDev:4 Package:9"
    links = matrix("distances2hetero", "NVLinkBandwidth", ends, " ".join(rows))
    host = read(tmp_path, topology(package(0, root(*gpus, *chips)), after=links))
    route = host.distance("nvml1", "nvml2")
    assert (route.path, route.bandwidth_gbps) == (["gpu0", "nvswitch0", "gpu1"], 600)
    assert host.find_node("gpu0").details.link_counts == {"nvswitch0": 3}
    assert host.distance("gpu0", "cpu0").path_class == "NODE"


def test_partitions_are_one_gpu_and_do_not_multiply_its_links(tmp_path):
    parts = [element("OSDev", name=f"rsmi{n}", gp_index=n) for n in range(4)]
    gpus = [device(f"0{n}:00.0", "1200 1002:74a0", *parts[n : n + 2]) for n in (0, 2)]
    links = matrix("distances2", "XGMIBandwidth", "0 1 2 3", "100000 " * 16)
    host = read(tmp_path, topology(package(0, root(*gpus)), after=links))
    assert host.find_node("gpu1").details.partitions == ("rsmi2", "rsmi3")
    assert [link.kind for link in host.links].count("xgmi") == 2


def test_hwlocs_xgmi_figure_is_neither_a_bandwidth_nor_a_count(tmp_path):
    parts = [element("OSDev", name=f"rsmi{n}", gp_index=n) for n in range(2)]
    gpus = [device(f"0{n}:00.0", "0380 1002:7408", parts[n]) for n in range(2)]
    links = matrix("distances2", "XGMIBandwidth", "0 1", "100000 " * 4)
    host = read(tmp_path, topology(package(0, root(*gpus)), after=links))
    route = host.distance("gpu0", "gpu1")
    assert (route.path_class, route.bandwidth_gbps) == ("NVL", None)
    assert host.find_node("gpu0").details.link_counts is None


def test_an_idle_gpus_link_is_no_upper_bound(tmp_path):
    gpu = device("01:00.0", "0302 10de:2330", pci_link_speed=4)
    route = read(tmp_path, topology(package(0, root(gpu)))).distance("cpu0", "gpu0")
    assert route.bandwidth_gbps is None


def test_a_repeated_address_is_reported(tmp_path):
    gpu = device("01:00.0", "0302 10de:2330")
    host = read(tmp_path, topology(package(0, root(device("01:00.0", "0107 8086:1d6b"), gpu, gpu))))
    assert (len(host.nodes("gpu")), codes(host)) == (1, {"unreadable"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (topology(version="4.0"), "line 1: .*format '4.0'"),
        (topology(cores("x")), "line 4: .*bad os_index, 'x'"),
        (topology(cores(0, 0)), "line 8: .*repeats CPU 0"),
        (topology(cores(99999999)), "line 4: .*bad os_index"),
        (topology(element("Machine")), "line 3: .*several machines"),
        (topology(root(device("1:2", "0302 10de:2330"))), "line 4: .*bad pci_busid"),
        (
            topology(
                package(0), after=matrix("distances2", "", "0", "1 2", type="NUMANode", kind=5)
            ),
            "2 values for 1 objects",
        ),
    ],
)
def test_bad_content_names_its_line(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, text)
