"""carto run: under a real mpirun, and with other launchers' variables."""

import os
import subprocess
import sys

import pytest
from msgspec import json

import carto
from carto.probes.live import launcher
from carto.probes.live.confinement import Confinement
from carto.probes.live.visible_gpus import VisibleGpus
from tests.plan.hosts import Sketch
from tests.support.machines import Machine
from tests.support.serving import carto_command
from tests.support.shared import needs_programs

CARTO = [sys.executable, "-m", "carto"]
SRUN = "SLURM_LOCALID=1 SLURM_NODEID=2 SLURM_STEP_TASKS_PER_NODE=4(x2),2"

two_cores = pytest.mark.skipif(
    not {0, 1} <= os.sched_getaffinity(0)
    or carto.discover().distance("cpu0", "cpu1").path_class == "CORE",
    reason="needs CPUs 0 and 1, in different cores",
)


def variables(text):
    return dict(pair.split("=") for pair in text.split())


@two_cores
@needs_programs("mpirun.openmpi")
@pytest.mark.parametrize("way", ["rankfile", "rankfile-physical", "run"])
def test_mpirun_gives_each_rank_the_planned_cpus(tmp_path, way):
    plan = json.decode(carto_command("plan", 2, "-g", 0, "--json").output)
    if way == "run":  # mpirun's default binding gives rank 1 one core, too few to plan for two
        words = [*CARTO, "run", "-g", "0", "--"]
    else:
        text = carto_command("plan", 2, "-g", 0, "-f", way).output
        (tmp_path / "ranks").write_text(text)
        options = text.splitlines()[0].partition("# mpirun needs ")[2].split()
        words = [*options, "--rankfile", tmp_path / "ranks"]
    mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--mca", "plm", "isolated", "-n", "2"]
    report = "echo $OMPI_COMM_WORLD_RANK $(grep Cpus_allowed_list /proc/self/status)"
    output = subprocess.check_output([*mpirun, *words, "sh", "-c", report], text=True)
    assert sorted(output.splitlines()) == [
        f"{rank['rank']} Cpus_allowed_list: {rank['cpus']}" for rank in plan["ranks"]
    ]


@pytest.fixture
def run(tmp_path):
    """Runs a shell line on a saved host whose GPUs 0 and 1 are by CPU 0, and 2 and 3 by CPU 1."""
    sketch = Sketch(cores=1)
    for index in range(4):
        sketch.gpu(index // 2, uuid=f"GPU-{index}")
    sketch.nic("mlx5_0:1", 0), sketch.nic("mlx5_1:1", 1)
    (tmp_path / "host.json").write_bytes(json.encode(sketch.host().graph()))

    def run(environment, *command, options=("--cpus", "0-1", "--memory-policy", "none")):
        words = [*CARTO, "run", "-i", tmp_path / "host.json", *options, *command]
        environment = {"PATH": os.environ["PATH"]} | variables(environment)
        return subprocess.run(words, env=environment, capture_output=True, text=True)

    return run


@two_cores
def test_a_rank_gets_its_gpus_and_nics_unless_the_user_chose_nics(run):
    found = run(f"{SRUN} UCX_NET_DEVICES=mine", "env").stdout.splitlines()
    wanted = "CUDA_VISIBLE_DEVICES=GPU-2,GPU-3 NCCL_IB_HCA==mlx5_1:1 UCX_NET_DEVICES=mine"
    assert set(wanted.split()) <= set(found)


@two_cores
def test_under_torchrun_device_local_rank_is_the_planned_gpu(run):
    done = run("LOCAL_RANK=1 LOCAL_WORLD_SIZE=2", "printenv", "CARTO_GPUS", "CUDA_VISIBLE_DEVICES")
    assert done.stdout.split() == ["gpu2", "GPU-0,GPU-2,GPU-1,GPU-3"]


@two_cores
@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        (f"{SRUN} SLURM_GPUS_PER_TASK=1", "each task different GPUs"),
        (f"{SRUN} LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 TORCHELASTIC_RUN_ID=x", "several torchruns"),
    ],
)
def test_ranks_that_cannot_share_a_plan_are_refused(run, environment, cause):
    done = run(environment, "echo", "ran", options=())
    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True)


@two_cores
@pytest.mark.skipif(Confinement().cpuset() is not None, reason="the tests run in a cpuset")
@pytest.mark.parametrize(("job_cpus", "status"), [("1(x3)", 1), ("2(x3)", 0)])
def test_a_slurm_job_without_a_cpuset_must_have_the_whole_host(run, job_cpus, status):
    done = run(
        f"{SRUN} SLURM_CPUS_ON_NODE=1 SLURM_JOB_CPUS_PER_NODE={job_cpus}", "true", options=()
    )
    assert (done.returncode, "no cpuset tells which" in done.stderr) == (status, bool(status))


@pytest.mark.parametrize(
    ("command", "status"), [(["sh", "-c", "kill -PIPE $$"], -13), (["no-such-program"], 127)]
)
def test_it_ends_as_the_command_would(command, status):
    done = subprocess.run([*CARTO, "run", "-g", "0", *command], capture_output=True)
    assert done.returncode == status


@pytest.mark.skipif(not os.path.exists("/proc/self/numa_maps"), reason="a kernel without NUMA")
def test_memory_is_bound():
    command = [*CARTO, "run", "-g", "0", "head", "-1", "/proc/self/numa_maps"]
    done = subprocess.run(command, capture_output=True, text=True)
    # Docker's default seccomp profile forbids it.
    assert " bind:" in done.stdout or "not bound: Operation not permitted" in done.stderr


@pytest.mark.parametrize(
    ("environment", "ranks", "expected"),
    [
        ("", None, (0, 1)),
        ("SLURM_LOCALID=0 SLURM_TASKS_PER_NODE=8", None, (0, 1)),  # a batch script
        (SRUN, None, (1, 2)),
        (f"{SRUN} OMPI_COMM_WORLD_LOCAL_RANK=5 OMPI_COMM_WORLD_LOCAL_SIZE=6", None, (5, 6)),
        ("MPI_LOCALRANKID=2 MPI_LOCALNRANKS=3", None, (2, 3)),
        ("LOCAL_RANK=3", 4, (3, 4)),
        ("LOCAL_RANK=3", None, "LOCAL_RANK is set, but"),
        ("SLURM_LOCALID=3", None, "SLURM_LOCALID is set, but"),
        ("PMI_RANK=3", None, "give --rank and --ranks"),
        ("", 2, "give --rank and --ranks"),
        ("LOCAL_RANK=x LOCAL_WORLD_SIZE=2", None, "not a number"),
        ("LOCAL_RANK=2 LOCAL_WORLD_SIZE=2", None, "not one of 2"),
    ],
)
def test_the_local_rank(environment, ranks, expected):
    if isinstance(expected, str):
        with pytest.raises(carto.CartoError, match=expected):
            launcher.launch(variables(environment), None, ranks)
    else:
        found = launcher.launch(variables(environment), None, ranks)
        assert (found.rank, found.ranks) == expected


@pytest.mark.parametrize(
    ("variable", "own", "refused"),
    [
        ("SLURM_LOCALID", "/job/step/task_0", False),  # Slurm makes one per task, without limits
        ("SLURM_LOCALID", "/job/step/task_1", True),
        ("LOCAL_RANK", "/job", False),
        ("LOCAL_RANK", "/job/step/task_1", True),
    ],
)
def test_a_cgroup_per_task_is_told_from_the_jobs(tmp_path, variable, own, refused):
    machine = Machine(tmp_path)
    for folder, cpus in {
        "": "0-7",
        "job": "0-5",
        "job/step": "0-3",
        "job/step/task_1": "1",
    }.items():
        machine.write(f"sys/fs/cgroup/{folder}", **{"cpuset.cpus.effective": cpus})
    machine.write("proc/self", cgroup=f"0::{own}", status="PPid:\t20")
    machine.write("proc/20", cgroup=f"0::{own}", status="PPid:\t10", environ=f"{variable}=1\0")
    machine.write("proc/10", cgroup="0::/job")
    assert Confinement(tmp_path).task_cgroup(variable) == (own if refused else None)


def visible(root, environment, vendor="10de", hidden=(), uuids=True):
    """Four GPUs, which /dev and ROCm number in the reverse of PCI order."""
    sketch, machine = Sketch(), Machine(root)
    machine.write("dev", nvidiactl="", kfd="")
    for index in range(4):
        minor, uuid = 3 - index, f"GPU-{index}abc" if uuids else None
        sketch.gpu(0, vendor_id=vendor, minor=minor, render_node=f"renderD{128 + minor}", uuid=uuid)
        folder = f"sys/class/kfd/kfd/topology/nodes/{8 + minor}"
        machine.write(folder, properties=f"drm_render_minor {128 + minor}")
        if index not in hidden:
            machine.write("dev", **{f"nvidia{minor}": ""})
            machine.write("dev/dri", **{f"renderD{128 + minor}": ""})
    return VisibleGpus(sketch.host(), variables(environment), root=root)


@pytest.mark.parametrize(
    ("environment", "vendor", "hidden", "expected"),
    [
        ("", "10de", [0], "123"),
        ("CUDA_VISIBLE_DEVICES=", "10de", [], ""),
        ("CUDA_VISIBLE_DEVICES=GPU-2a,GPU-0abc,-1,GPU-1", "10de", [], "20"),
        ("CUDA_VISIBLE_DEVICES=1,0", "10de", [0, 1], "32"),
        ("CUDA_VISIBLE_DEVICES=1 CUDA_DEVICE_ORDER=PCI_BUS_ID", "10de", [0], "2"),
        ("ROCR_VISIBLE_DEVICES=0", "10de", [], "0123"),
        ("ROCR_VISIBLE_DEVICES=0,2", "1002", [3], "20"),
        ("ROCR_VISIBLE_DEVICES=GPU-1abc,0 HIP_VISIBLE_DEVICES=1", "1002", [], "3"),
    ],
)
def test_visible_gpus(tmp_path, environment, vendor, hidden, expected):
    names = visible(tmp_path, environment, vendor, hidden).names()
    assert names == [f"gpu{index}" for index in expected]


@pytest.mark.parametrize(("value", "cause"), [("0,1", "own order"), ("MIG-1", "one whole GPU")])
def test_gpus_that_cannot_be_identified_are_refused(tmp_path, value, cause):
    with pytest.raises(carto.Infeasible, match=cause):
        visible(tmp_path, f"CUDA_VISIBLE_DEVICES={value}").names()


@pytest.mark.parametrize(("vendor", "order"), [("10de", "123"), ("1002", "321")])
def test_without_uuids_indexes_follow_the_runtime(tmp_path, vendor, order):
    devices = visible(tmp_path, "", vendor, hidden=[0], uuids=False).devices()
    assert [devices[f"gpu{index}"].selector for index in order] == ["0", "1", "2"]
