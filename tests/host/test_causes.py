"""Usual causes of a slow job, each planted and named with the devices that suffer, and a fix."""

import gzip
import json
import os
import subprocess
import sys

import msgspec
import pytest

import carto
from carto.host.check.history import RISING_FOR_S, History
from carto.host.check.rank import check_rank
from carto.probes.capture import capture
from carto.probes.live import process
from carto.probes.source.saved import open_capture
from tests.plan.hosts import Sketch
from tests.plan.launching import two_cores, two_socket_host
from tests.support.faults import count_errors, set_acs
from tests.support.gpu_hosts import checked, faults, hgx, rails
from tests.support.serving import carto_command

REDIRECTING, VALIDATING = 0x1D, 0x01
GPU1_PORT, GPU1, CARD1 = "0000:22:00.0", "0000:23:00.0", "0000:24:00.0"


@pytest.fixture
def machine(tmp_path):
    machine = rails(hgx(tmp_path / "machine", model="10de:2331"))
    machine.write("sys/class/dmi/id", sys_vendor="Synthetic", product_name="8U", bios_version="1.2")
    return machine


def named(machine, code):
    """The one finding, after a capture and JSON have replayed it."""
    host = checked(machine)
    (finding,) = [found for found in carto.check(host) if found.severity != "note"]
    replayed = carto.load(machine.root.with_name(f"{machine.root.name}-saved"))
    assert [found[:2] for found in faults(replayed)] == [("warning", code)]
    assert (finding.code, finding.fix[-1]) == (code, ".")
    return finding


def test_acs_that_redirects_peer_traffic(machine):
    set_acs(machine, GPU1_PORT, REDIRECTING)
    set_acs(machine, "0000:12:00.0", VALIDATING)
    set_acs(machine, "0000:30:01.0", REDIRECTING)  # a root port, which peers do not pass
    finding = named(machine, "acs-redirect")
    assert (finding.node, finding.affects) == ("0000:21:00.0", ("gpu1", "mlx5_1:1"))
    assert b"SERIALNO" not in gzip.decompress(capture(open_capture(str(machine.root))))


def test_acs_takes_root(machine):
    assert "ACS on 4 switches: needs root" in carto.health(checked(machine)).not_checked


@pytest.mark.parametrize(("type", "found"), [("DMA", True), ("DMA-FQ", True), ("identity", False)])
def test_an_iommu_that_translates(machine, type, found):
    machine.write("sys/kernel/iommu_groups/7", type=type)
    for address in (GPU1, CARD1):
        machine.link(f"{machine.folders[address]}/iommu_group", "sys/kernel/iommu_groups/7")
    if found:
        assert named(machine, "iommu-translates").affects == ("gpu1", "mlx5_1:1")
    else:
        assert faults(machine.load()) == []


@pytest.mark.parametrize("why", ["dmi", "cpuinfo", "emulated", "grace"])
def test_guests_and_grace_need_acs_and_an_iommu(machine, why):
    set_acs(machine, GPU1_PORT, REDIRECTING)
    machine.write(f"{machine.folders[GPU1]}/iommu_group", type="DMA")
    if why == "dmi":
        machine.write("sys/class/dmi/id", sys_vendor="Amazon EC2", product_name="p5.48xlarge")
    elif why == "cpuinfo":
        machine.write("proc", cpuinfo="flags\t: fpu hypervisor avx")
    else:
        machine.model(
            *{"emulated": ("0000:10:01.0", "1b36:000c"), "grace": (GPU1, "10de:31c2")}[why]
        )
    health = carto.health(checked(machine))
    assert [f for f in health.findings if f.severity != "note"] == []
    assert any(what.startswith("ACS and the IOMMU: ") for what in health.not_checked)


def test_bare_metal_in_a_cloud_is_no_guest(machine):
    machine.write("sys/class/dmi/id", sys_vendor="Amazon EC2", product_name="g4dn.metal")
    assert machine.load().system.guest is False


def test_an_old_count_is_a_warning(machine):
    count_errors(machine, 0, link_downed=1, symbol_error=0, port_xmit_discards=99)
    count_errors(machine, 1, link_downed=7, symbol_error=1200)
    count_errors(machine, 2, symbol_error="N/A (no PMA)")
    finding = named(machine, "link-errors")
    assert finding.affects == ("mlx5_1:1", "gpu1")
    assert "1200 symbol_error, 7 link_downed" in finding.message


def aer(machine, address, bad_tlp=0, advisory=0):
    lines = f"RxErr 0\nBadTLP {bad_tlp}\nNonFatalErr {advisory}\nTOTAL_ERR_COR {bad_tlp + advisory}"
    machine.write(machine.folders[address], aer_dev_correctable=lines)
    machine.write(machine.folders[address], aer_dev_fatal="DLP 0\nTOTAL_ERR_FATAL 0")


def test_pcie_errors(machine):
    aer(machine, GPU1, advisory=5)
    aer(machine, "0000:21:00.0", bad_tlp=31, advisory=2)
    finding = named(machine, "link-errors")
    assert (finding.node, finding.affects) == ("0000:21:00.0", ("gpu1", "mlx5_1:1"))
    assert "31 correctable" in finding.message


@pytest.mark.parametrize(
    ("counter", "readings", "severity"),
    [
        ("symbol_error", [500, 500, 500], "warning"),
        ("symbol_error", [0, 500, 500], "warning"),
        ("symbol_error", [0, 1, 2, 3], "warning"),  # 30 an hour, which the standard allows
        ("symbol_error", [0, 50, 100], "error"),
        ("symbol_error", [900, 0, 50], "warning"),  # reset
        ("symbol_error", [0, 50, 100, *[100] * 20], "error"),
        ("symbol_error", [0, 50, 100, *[100] * (RISING_FOR_S // 120)], "warning"),
        ("link_downed", [1, 2, 2, 2, 3], "error"),
        ("aer", [3, 300, 900], "error"),
    ],
)
def test_a_count_that_keeps_rising_is_an_error(machine, counter, readings, severity):
    history = History()
    for step, count in enumerate(readings):
        aer(machine, CARD1, count) if counter == "aer" else count_errors(
            machine, 1, **{counter: count}
        )
        host = machine.load()
        observed = history.observe(host, 120 * step)
    assert faults(host.with_observed(observed)) == [(severity, "link-errors", "mlx5_1:1")]


@pytest.mark.parametrize(
    ("cpus", "far"),
    [([4, 5, 6, 7] * 2, "4-7"), ([0, *[5] * 7], "5"), (range(8), None), (["0-7"] * 8, None)],
    ids=["all far", "all but one", "spread by the driver", "not pinned"],
)
def test_interrupts_on_another_socket(machine, cpus, far):
    for number, cpu in enumerate(cpus, 100):
        machine.write(f"{machine.folders[CARD1]}/msi_irqs", **{str(number): "msix"})
        machine.write(f"proc/irq/{number}", smp_affinity_list=cpu)
    if far:
        finding = named(machine, "irq-remote")
        assert (finding.affects, finding.message[-len(far) :]) == (("mlx5_1:1", "gpu1"), far)
    else:
        assert faults(machine.load()) == []


@pytest.fixture
def roce(tmp_path):
    machine = rails(hgx(tmp_path / "machine", model="10de:2331"), kind="ethernet")
    for index in range(4):
        machine.write(f"sys/class/net/rail{index}", mtu=9000)
        gids(machine, index, 2)
    return machine


def gids(machine, index, first):
    """One address, whose GIDs for RoCE v1 and v2 begin at `first`."""
    port = f"sys/class/infiniband/mlx5_{index}/ports/1"
    for entry in range(1, 8):
        version = entry - first + 1
        gid = "0000:" * 5 + (f"ffff:c000:020{index}" if version in (1, 2) else "0000:0000:0000")
        machine.write(f"{port}/gids", **{str(entry): gid})
        machine.write(
            f"{port}/gid_attrs/types", **{str(entry): "RoCE v2" if version == 2 else "IB/RoCE v1"}
        )


def test_a_rail_with_another_mtu(roce):
    assert faults(roce.load()) == []
    roce.write("sys/class/net/rail1", mtu=1500)
    finding = named(roce, "rail-mtu")
    assert (finding.affects, "to 9000" in finding.fix) == (("mlx5_1:1", "gpu1"), True)


@pytest.mark.parametrize(
    ("first", "has"), [(4, "its IPv4 RoCE v2 GID at index 5"), (9, "no routable GID")]
)
def test_a_rail_with_another_gid(roce, first, has):
    gids(roce, 1, first)
    assert named(roce, "rail-gid").message.startswith(f"mlx5_1:1 has {has}, but other rails have")


@pytest.mark.parametrize(
    ("taint", "kernel", "module", "expected"),
    [
        ("POE", "6.8.0", True, "nvidia_peermem"),
        ("OE", "6.8.0", False, "dma-buf"),
        ("OE", "5.4.0", False, "none"),
        ("POE", "6.8.0", False, "none"),
        (None, "6.8.0", False, None),
    ],
)
def test_peer_memory(machine, taint, kernel, module, expected):
    machine.write("proc/sys/kernel", osrelease=kernel)
    machine.write("sys/module/nvidia", **{"taint": taint} if taint else {})
    machine.write("sys/module/nvidia_peermem", **{"version": "570.1"} if module else {})
    host = checked(machine)
    assert host.system.peer_memory == expected
    assert faults(host) == [("warning", "no-peer-memory", None)] * (expected == "none")


def test_versions_are_compared_but_drain_nothing(machine, tmp_path):
    def versions(number):
        machine.write("proc/sys/kernel", osrelease=f"6.8.{number}")
        machine.write("sys/class/dmi/id", bios_version=f"1.{number}")
        machine.write("sys/module/nvidia", version=f"570.{number}")
        machine.write("sys/class/infiniband/mlx5_1", fw_ver=f"28.43.{number}")
        return checked(machine)

    for gpu in machine.load().nodes("gpu"):
        machine.link(f"{machine.folders[gpu.pci]}/driver", "sys/bus/pci/drivers/nvidia")
    (saved := tmp_path / "old.json").write_bytes(msgspec.json.encode(versions(1).graph()))
    facts = [difference.fact for difference in carto.diff(carto.load(saved), versions(2))]
    assert facts == ["kernel", "bios", "nvidia_driver", "firmware"]
    done = carto_command("check", "-i", machine.root, "--expect", saved)
    assert (done.exit_code, done.stdout.count("expect-version")) == (0, 4)


@two_cores
@pytest.mark.parametrize(
    ("cpus", "environment", "expected"),
    [
        ("0", {"CUDA_VISIBLE_DEVICES": "GPU-0"}, []),
        ("1", {"CUDA_VISIBLE_DEVICES": "GPU-0"}, [("rank-far-cpus", ["gpu0"])]),
        ("0,1", {"CUDA_VISIBLE_DEVICES": "3"}, [("rank-unbound", ["gpu3"])]),
        ("0", {"LOCAL_RANK": "2"}, [("rank-far-cpus", ["gpu2"])]),
        ("0", {"CUDA_VISIBLE_DEVICES": "1,2"}, []),
        ("0", {}, None),
    ],
)
def test_a_running_rank(tmp_path, cpus, environment, expected):
    (tmp_path / "host.json").write_bytes(msgspec.json.encode(two_socket_host().graph()))
    command = ["taskset", "-c", cpus, "sh", "-c", "echo; read _"]
    environment = environment | {"PATH": os.environ["PATH"]}
    with subprocess.Popen(command, env=environment, stdin=-1, stdout=-1) as rank:
        rank.stdout.readline()
        done = carto_command("check", "--pid", rank.pid, "-i", tmp_path / "host.json", "--json")
    answer = json.loads(done.stdout)
    assert [(f["code"], f["affects"]) for f in answer["findings"]] == (expected or [])
    assert answer["not_checked"][0].startswith("process") == (expected is None)


def test_a_rank_whose_memory_is_far():
    host = two_socket_host()
    program = "data = bytearray(b'x') * (64 << 20); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=-1, stdout=-1) as rank:
        rank.stdout.readline()
        size = process.memory_by_node(rank.pid).total()
        rank.stdin.write(b"\n")
    assert 64 << 20 < size < 128 << 20 or not os.path.exists("/proc/self/numa_maps")
    for node, codes in ((0, ["rank-far-memory"]), (1, [])):
        found = check_rank(host, 1, [host.find_node("gpu3")], {1}, {node: 1 << 30, 1 - node: 9})
        assert [finding.code for finding in found] == codes


def test_a_rank_with_one_gpu_of_unknown_locality_is_not_judged(tmp_path, monkeypatch):
    sketch = Sketch()
    sketch.gpu(0), sketch.gpu(None)
    (tmp_path / "host.json").write_bytes(msgspec.json.encode(sketch.host().graph()))
    monkeypatch.setattr(process, "gpus_of", lambda pid, host: host.nodes("gpu"))
    done = carto_command("check", "--pid", os.getpid(), "-i", tmp_path / "host.json")
    assert "the locality of its GPU is unknown" in done.output


def test_a_process_that_is_gone():
    done = carto_command("check", "--pid", 2**22 + 1)
    assert (done.exit_code, "no process" in done.output) == (1, True)
