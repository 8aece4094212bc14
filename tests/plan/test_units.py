"""Partitions, accelerators and Intel GPUs as units, and what each runtime is told."""

import os
import subprocess
from itertools import combinations
from random import Random

import pytest

import carto
from carto.formats.ranks import plan as formats
from carto.formats.ranks import variables
from carto.host.plan.need import Need
from carto.probes.live.visible_gpus import VisibleGpus
from tests.plan.hosts import Sketch
from tests.plan.launching import CARTO, variables_of
from tests.support import nvml
from tests.support.gpu_hosts import GEN5, addresses, alone, below, checked, hgx, kfd, nics, rails
from tests.support.machines import Machine


def gpus(host, ranks, **options):
    return [" ".join(rank.gpus) for rank in carto.plan(host, ranks, **options).ranks]


def told(host, ranks, variable, **options):
    plan = carto.plan(host, ranks, **options)
    return [variables.of_gpus(r.gpus, plan.devices, plan.gpu_ids).get(variable) for r in plan.ranks]


def devices(root, *names):
    for name in names:
        (root / "dev" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "dev" / name).touch()


@pytest.fixture
def one_mig():
    sketch = Sketch(cores=8)
    sketch.gpu(0, uuid="GPU-0", partitions=("MIG-a", "MIG-b", "MIG-c"), mig=True)
    for index in (1, 2, 3):
        sketch.gpu(index // 2, uuid=f"GPU-{index}")
    return sketch.host()


def test_one_partitioned_gpu_does_not_block_the_whole_ones(one_mig):
    assert told(one_mig, 3, "CUDA_VISIBLE_DEVICES") == ["GPU-1", "GPU-2", "GPU-3"]
    assert gpus(one_mig, 1) == ["gpu1 gpu2 gpu3"]
    assert carto.plan(one_mig, 3).notes == []


def test_mig_instances_make_up_the_number(one_mig):
    assert told(one_mig, 5, "CUDA_VISIBLE_DEVICES") == ["MIG-a", "MIG-b", "GPU-1", "GPU-2", "GPU-3"]
    assert "only a part: gpu0.0, gpu0.1" in carto.plan(one_mig, 5).notes[0]
    assert gpus(one_mig, 2, gpus="MIG-c,gpu0.0") == ["gpu0.0", "gpu0.2"]
    assert gpus(one_mig, 1, gpus="gpu0") == ["gpu0.0"]
    with pytest.raises(carto.Infeasible, match="only one MIG instance"):
        carto.plan(one_mig, 2, gpus_per_rank=2)
    with pytest.raises(carto.Infeasible, match="cannot be selected"):
        told(one_mig, 3, "CUDA_VISIBLE_DEVICES", gpu_ids="index")


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ("MIG-b,GPU-3", ["gpu0.1", "gpu3"]),
        ("0,1,2,3,4,5", ["gpu0.0", "gpu0.1", "gpu0.2", "gpu1", "gpu2", "gpu3"]),
    ],
    ids=["UUIDs", "all by index: nanoporetech/dorado, issue 1586"],
)
def test_visible_mig_instances(one_mig, visible, expected):
    assert VisibleGpus(one_mig, {"CUDA_VISIBLE_DEVICES": visible}, saved=True).names() == expected


def test_a_gpu_in_mig_mode_without_instances_runs_nothing(tmp_path, monkeypatch):
    machine = hgx(tmp_path, 2)
    nvml.Library(monkeypatch, dict.fromkeys(addresses(machine.load()), ()), mig=True)
    assert gpus(carto.discover(tmp_path), 1) == ["gpu1"]


def amd(root, ids):
    """The second GPU has the first kfd node, and the first has two partitions."""
    machine = hgx(root, 2, "1002:74a1", "amd-gpu")
    first, second = addresses(machine.load())
    machine.write(machine.folders[second], unique_id="00000000000000ff")
    kfd(machine, list(zip([second, first, first], ids, strict=True)))
    return checked(machine)


def test_amd_partitions_that_share_an_id_go_by_index(tmp_path):
    """kfd's order is not that of PCI: unslothai/unsloth, pull 8669."""
    host = amd(tmp_path, [0xAB, 7, 7])
    assert told(host, 3, "ROCR_VISIBLE_DEVICES") == ["1", "2", "GPU-00000000000000ab"]
    assert gpus(host, 1) == ["gpu1"]


def test_whole_gpus_go_first_also_with_several_for_each_rank():
    sketch = Sketch()
    sketch.gpu(0, vendor_id="1002", partitions=("a", "b", "c", "d"))
    for _ in range(3):
        sketch.gpu(0, vendor_id="1002")
    assert gpus(sketch.host(), 1, gpus_per_rank=4) == ["gpu0.0 gpu1 gpu2 gpu3"]


def test_amd_partitions_with_ids_of_their_own(tmp_path):
    host = amd(tmp_path, [1, 2, 3])
    assert told(host, 3, "ROCR_VISIBLE_DEVICES") == [f"GPU-{n:016x}" for n in (2, 3, 1)]
    assert gpus(host, 1, gpus=f"GPU-{3:016x}") == ["gpu0.1"]


def test_indexes_for_programs_that_reject_uuids(tmp_path):
    plan = carto.plan(amd(tmp_path, [1, 2, 3]), 1, gpu_ids="index")
    assert variables.of_gpus(["gpu1"], plan.devices, plan.gpu_ids) == {
        "HIP_VISIBLE_DEVICES": "0",
        "CUDA_VISIBLE_DEVICES": "0",
        "ROCR_VISIBLE_DEVICES": None,
        "GPU_DEVICE_ORDINAL": None,
    }
    sketch = Sketch()
    sketch.gpu(0, uuid="GPU-a"), sketch.gpu(1, uuid="GPU-b")
    assert told(sketch.host(), 2, "CUDA_VISIBLE_DEVICES", gpu_ids="index") == ["0", "1"]


def test_a_cgroup_shifts_the_indexes_of_amd_partitions(tmp_path):
    host = amd(tmp_path, [1, 7, 7])
    devices(tmp_path, "kfd", "dri/renderD130")
    visible = VisibleGpus(host, {}, root=tmp_path)
    assert (visible.names(), visible.devices()["gpu0.1"].selector) == (["gpu0.1"], "0")
    with pytest.raises(carto.Infeasible, match="cannot be selected"):
        told(host, 1, "ROCR_VISIBLE_DEVICES", gpus="gpu0.1")


@pytest.fixture
def intel_max(tmp_path):
    return checked(hgx(tmp_path, 4, "8086:0bd5"))


def test_intel_gpus_and_then_their_tiles(intel_max):
    """geopm/geopm, issue 3593, has the shape."""
    assert told(intel_max, 2, "ZE_AFFINITY_MASK") == ["0,1", "2,3"]
    assert told(intel_max, 8, "ZE_AFFINITY_MASK") == [f"{n // 2}.{n % 2}" for n in range(8)]
    assert told(intel_max, 1, "ZE_FLAT_DEVICE_HIERARCHY") == ["COMPOSITE"]
    assert told(intel_max, 1, "ZE_ENABLE_PCI_ID_DEVICE_ORDER") == ["1"]


@pytest.mark.parametrize(
    ("hierarchy", "mask", "expected"),
    [
        ("FLAT", "2,3,5", ["gpu1", "gpu2.1"]),
        ("COMPOSITE", "2,3.1", ["gpu2", "gpu3.1"]),
        ("COMPOSITE", "", ["gpu0", "gpu1", "gpu2", "gpu3"]),
    ],
)
def test_level_zeros_mask_hides_gpus(intel_max, hierarchy, mask, expected):
    environment = {"ZE_FLAT_DEVICE_HIERARCHY": hierarchy, "ZE_AFFINITY_MASK": mask}
    assert VisibleGpus(intel_max, environment, saved=True).names() == expected


def test_accelerators_on_some_of_the_nodes(tmp_path):
    machine = Machine(tmp_path, sockets=2, nodes=2)
    for index in range(4):
        machine.card(alone(index + 1), "accelerator", "19e5:d802", index // 2 * 2, GEN5)
    machine.pci("7f:00.0", "qat", 1)
    plan = carto.plan(checked(machine), 4)
    assert [(rank.memory, len(rank.gpus)) for rank in plan.ranks] == [([0], 1)] * 2 + [([2], 1)] * 2
    assert "no variable selects them" in plan.notes[0]
    assert "CARTO_GPU_ADDRESSES_3=0004:01:00.0" in formats.shell(plan)


def test_a_cryptography_engine_is_no_gpu(tmp_path):
    machine = Machine(tmp_path)
    machine.pci("7f:00.0", "qat", 0)
    assert gpus(machine.load(), 1) == [""]


@pytest.mark.parametrize(
    ("gpu", "accelerator", "expected"),
    [
        ("10de:2330", "1da3:1020", "gpu0"),
        ("8086:4680", "10ee:5004", "gpu0"),  # FPGAs
        ("8086:4680", "1da3:1020", "accel0 accel1"),  # beside built-in graphics
    ],
)
def test_gpus_and_accelerators_are_never_mixed(tmp_path, gpu, accelerator, expected):
    machine = Machine(tmp_path)
    machine.card("00:02.0", "vga", gpu, 0)
    for index in (1, 2):
        machine.card(alone(index), "accelerator", accelerator, 0)
    assert gpus(machine.load(), 1) == [expected]


def test_an_accelerator_with_ports_of_its_own(tmp_path):
    machine = hgx(tmp_path, 2, "1da3:1020", "accelerator")
    for index, card in enumerate(addresses(machine.load(), "accelerator")):
        machine.roce(f"hbl_{index}", f"eth{index}", card)
    plan = carto.plan(machine.load(), 2)
    assert [(r.gpus, r.nics) for r in plan.ranks] == [
        ([f"accel{n}"], [f"hbl_{n}:1"]) for n in (0, 1)
    ]
    assert "UCX_NET_DEVICES" not in formats.shell(plan)
    assert machine.load().distance("cpu0", "hbl_0").path_class == "NODE"


def test_gaudi_goes_by_module(tmp_path):
    """huggingface/optimum-habana, pull 1089."""
    machine = hgx(tmp_path, 4, "1da3:1020", "accelerator")
    for card, module in zip(addresses(machine.load(), "accelerator"), (0, 4, 1, 5), strict=True):
        machine.write(machine.folders[card], module_id=module)
    host = checked(machine)
    assert told(host, 4, "HABANA_VISIBLE_MODULES") == ["0", "4", "1", "5"]
    assert VisibleGpus(host, {"HABANA_VISIBLE_MODULES": "5,4"}).names() == ["accel3", "accel1"]


def test_neuron_devices_get_the_efa_beside_them(tmp_path):
    """ofiwg/libfabric, pull 12246."""
    machine = hgx(tmp_path, 4, "1d0f:7364", "neuron")
    machine.pci("00:05.0", "chipset", 0)
    assert nics(checked(rails(machine)), 4) == [f"mlx5_{index}" for index in range(4)]


def slingshot(root):
    machine = Machine(root, sockets=2, cores=1)
    for node in (0, 1):
        card = machine.card(alone(node), "ethernet", "17db:0501", node, (16, 16))
        machine.ethernet(f"hsn{node}", card, 200)
        machine.link(f"sys/class/cxi/cxi{1 - node}/device", machine.folders[card])
    return machine


def efa(root):
    machine = Machine(root, sockets=2, cores=1)
    for index in range(4):
        card = machine.card(below(index, 0), "ethernet", "1d0f:efa1", index // 2)
        machine.rdma(f"rdmap{index}s0", card, 100)
        machine.write(f"sys/class/infiniband/rdmap{index}s0/ports/1", link_layer="Unknown")
    return machine


def test_a_slingshot_card_has_two_names(tmp_path):
    host = checked(slingshot(tmp_path))
    assert (host.find_node("cxi1").numa, host.find_node("cxi1").details.netdev) == ((0,), "hsn0")
    assert "UCX_NET_DEVICES_0=hsn0\n" in formats.shell(carto.plan(host, 2))


@pytest.mark.parametrize("how", ["run", "sh", "bash"])
@pytest.mark.parametrize(
    ("build", "variable", "planned"),
    [(slingshot, "FI_CXI_DEVICE_NAME", "cxi1"), (efa, "FI_EFA_IFACE", "rdmap0s0,rdmap1s0")],
)
def test_libfabric_is_told_unless_a_user_or_nccl_chooses(tmp_path, how, build, variable, planned):
    options = ["-i", build(tmp_path / "host").root, "--cpus", "0"]
    (plugins := tmp_path / "a [folder]").mkdir()
    (plugins / "libnccl-net-ofi.so").touch()
    command = [*CARTO, "run", *options, "--memory-policy", "none", "env"]
    if how != "run":
        script = subprocess.check_output([*CARTO, "plan", "1", *options, "-f", "shell"], text=True)
        command = [how, "-euc", f"{script}env"]

    def value(**environment):
        environment["PATH"] = os.environ["PATH"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return variables_of(done).get(variable)

    assert value() == value(CARTO_NICS="old:1", **{variable: "old"}) == planned
    assert value(**{variable: "mine"}) == "mine"
    assert value(LD_LIBRARY_PATH=f"/nowhere:{plugins}") is None


def bridged(pairs, count=4):
    sketch = Sketch(cores=4)
    cards = [sketch.gpu(2 * index // count, uuid=f"GPU-{index}") for index in range(count)]
    for one, other in pairs:
        sketch.nvlink(cards[one], cards[other])
    return sketch.host()


def test_a_jobs_gpus_are_judged_together():
    host = bridged([(0, 1), (2, 3)])
    assert gpus(host, 2, gpus_per_rank=1, gpus="gpu1,gpu2,gpu3") == ["gpu2", "gpu3"]
    assert carto.plan(host, 2, gpus_per_rank=1).gpu_class == "NVL"
    assert Need(ranks=2, gpus_per_rank=1, gpu_class="NVL").shortfall(host) == ""
    assert "among the job's GPUs is SYS" in Need(
        ranks=4, gpus_per_rank=1, gpu_class="NVL"
    ).shortfall(host)


def test_without_nvlink_ranks_spread_but_can_fit_near():
    host = bridged([])
    assert gpus(host, 2, gpus_per_rank=1) == ["gpu0", "gpu2"]
    assert "needs NVL" in Need(ranks=2, gpus_per_rank=1, gpu_class="NVL").shortfall(host)
    assert Need(ranks=2, gpus_per_rank=1, gpu_class="PHB").shortfall(host) == ""


@pytest.mark.parametrize("seed", range(40))
def test_a_job_that_fits_an_nvlink_island_gets_one(seed):
    rng = Random(seed)
    order, size = rng.sample(range(8), 8), rng.choice([2, 4])
    islands = [order[start : start + size] for start in range(0, 8, size)]
    host = bridged([pair for island in islands for pair in combinations(island, 2)], 8)
    free = rng.sample(range(8), rng.randint(3, 8))
    count = max(len(set(island) & set(free)) for island in islands)
    plan = carto.plan(host, count, gpus_per_rank=1, gpus=[f"gpu{n}" for n in free])
    assert plan.gpu_class == ("NVL" if count > 1 else "SELF")


@pytest.fixture
def half_nodes():
    """As on Frontier, each GPU is nearest to half of its node's cores."""
    sketch = Sketch(nodes=1, cores=8, l3_cores=4)
    for first in (4, 0):
        sketch.gpu(0)
        sketch.inventory.pci[-1].cpus = frozenset(range(first, first + 4))
    return sketch.host()


def test_a_gpu_gets_its_own_part_of_the_node(half_nodes):
    def cpus(ranks, **options):
        return [rank.cpus for rank in carto.plan(half_nodes, ranks, **options).ranks]

    assert cpus(2) == ["4-7", "0-3"]
    assert cpus(1, gpus="gpu0", cores_per_rank=4) == ["4-7"]
    assert cpus(1, gpus="gpu0", cores_per_rank=6)[0].endswith("4-7")
    assert cpus(1, gpus="gpu0") == ["0-7"]
    assert gpus(half_nodes, 1, gpus_per_rank=1, cpus="0-3") == ["gpu1"]
    assert gpus(half_nodes, 2, bindings=["0-2", "4-6"]) == ["gpu1", "gpu0"]


def test_a_file_without_cores(tmp_path):
    gpu = '<pci busid="0000:{}0:00.0" class="0x030200"/>'
    cpus = "".join(f'<cpu numaid="{node}">{gpu.format(node + 1)}</cpu>' for node in (0, 1))
    (tmp_path / "t.xml").write_text(f'<system version="1">{cpus}</system>')
    host = carto.load(tmp_path / "t.xml")
    plan = carto.plan(host, 2)
    assert [(r.cpus, r.memory, r.gpus) for r in plan.ranks] == [
        (None, [n], [f"gpu{n}"]) for n in (0, 1)
    ]
    assert Need(ranks=2, gpus_per_rank=1).shortfall(host) == ""
    assert "which CPUs form cores" in Need(ranks=2).shortfall(host)
    for write in (formats.srun, formats.logical_rankfile, formats.physical_rankfile):
        with pytest.raises(carto.Infeasible, match="which CPUs form cores"):
            write(plan)


def pod(root):
    """It sees a function and two of its virtual functions."""
    machine = Machine(root, cores=1)
    for function in range(3):
        card = machine.pci(alone(1, function), "infiniband", 0)
        machine.rdma(f"mlx5_{function}", card)
        if function:
            machine.link(f"{machine.folders[card]}/physfn", machine.folders["0001:01:00.0"])
    machine.ethernet("eth0", machine.pci(alone(2), "ethernet", 0), 10)
    machine.verbs("mlx5_1", "mlx5_2", "mlx5_0")
    return machine


@pytest.mark.parametrize(("opened", "port"), [("uverbs1", "mlx5_2:1"), ("rdma_cm", "eth0")])
def test_a_rank_gets_only_a_port_that_it_can_open(tmp_path, opened, port):
    """kvcache-ai/Mooncake, pull 102."""
    devices(pod(tmp_path).root, f"infiniband/{opened}")
    command = [*CARTO, "run", "--root", tmp_path, "--cpus", "0", "printenv", "UCX_NET_DEVICES"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == f"{port}\n"
    assert ("mlx5_0:1 is not open to this job" in done.stderr) == (port == "eth0")


def test_a_scheduler_names_the_free_ports(tmp_path):
    host = pod(tmp_path).load()
    assert nics(host, 1) == ["mlx5_0"]
    assert nics(host, 1, nics=["mlx5_1", "eth0"]) == ["mlx5_1"]
    with pytest.raises(carto.BadInput, match="'cpu0' is not a port"):
        nics(host, 1, nics="cpu0")
