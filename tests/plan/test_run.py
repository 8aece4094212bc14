"""carto run: under a real mpirun, and with other launchers' variables."""

import os
import subprocess

import pytest
from msgspec import json

import carto
from carto.probes.live import launcher
from carto.probes.live.confinement import Confinement
from carto.probes.live.visible_gpus import VisibleGpus
from tests.plan.hosts import Sketch
from tests.plan.launching import CARTO, MPIRUN, SRUN, two_cores, variables, variables_of
from tests.support.machines import Machine
from tests.support.serving import carto_command
from tests.support.shared import needs_programs

ONE_TASK = "SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1 SLURM_NTASKS=1"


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
    report = "echo $OMPI_COMM_WORLD_RANK $(grep Cpus_allowed_list /proc/self/status)"
    output = subprocess.check_output([*MPIRUN, "-n", "2", *words, "sh", "-c", report], text=True)
    assert sorted(output.splitlines()) == [
        f"{rank['rank']} Cpus_allowed_list: {rank['cpus']}" for rank in plan["ranks"]
    ]


@two_cores
def test_a_rank_gets_its_gpus_and_nics_and_nccl_is_left_alone(run):
    found = variables_of(run(SRUN, "env"))
    assert (found["CUDA_VISIBLE_DEVICES"], found["UCX_NET_DEVICES"]) == ("GPU-2,GPU-3", "mlx5_1:1")
    assert [name for name in found if name.startswith("NCCL_")] == []


@two_cores
def test_a_note_passes_on_no_control_character(run, saved_host):
    sketch = Sketch(cores=1)
    sketch.nic("mlx5_0:1", 0, state="down"), sketch.nic("eth\a", 0, type="ethernet", gbps=10)
    saved_host.write_bytes(json.encode(sketch.host().graph()))
    assert "ranks fall back to eth\\x07 " in run("", "true").stderr


def test_shell_output_leaves_nccl_alone():
    for rank in ([], ["--rank", 3]):
        done = carto_command("plan", 8, *rank, "-f", "shell", "-i", "examples/server.json")
        assert ("UCX_NET_DEVICES" in done.output, "NCCL_" in done.output) == (True, False)


@two_cores
@pytest.mark.parametrize("way", ["run", "shell"])
@pytest.mark.parametrize(
    ("environment", "folder", "line", "expected"),
    [
        ("UCX_NET_DEVICES=mine", ".", "", "mine"),
        ("UCX_NET_DEVICES=mlx5_0:1 CARTO_NICS=mlx5_0:1", ".", "", "mlx5_1:1"),
        ("", ".", "UCX_NET_DEVICES=eth0", ""),
        ("HOME=home", "home", "[Fujitsu ARM]\r\n  UCX_NET_DEVICES = eth0\r\n", ""),
        ("UCX_CONFIG_DIR=site", "site", "UCX_NET_DEVICES=eth0", ""),
        ("LD_LIBRARY_PATH=/nowhere:ucx/lib", "ucx/etc/ucx", "UCX_NET_DEVICES=eth0", ""),
        ("HOME=home", "home", "# UCX_NET_DEVICES=eth0\nUCX_TLS=rc", "mlx5_1:1"),
    ],
)
def test_the_sites_choice_of_ucx_devices_stands(
    run, saved_host, tmp_path, monkeypatch, way, environment, folder, line, expected
):
    monkeypatch.chdir(tmp_path)
    for made in (folder, "ucx/lib"):
        (tmp_path / made).mkdir(parents=True, exist_ok=True)
    (tmp_path / folder / "ucx.conf").write_text(line)
    if way == "run":
        done = run(f"{SRUN} {environment}", "env")
    else:
        script = carto_command("plan", 2, "--rank", 1, "-f", "shell", "-i", saved_host).output
        shell = ["bash", "-euo", "pipefail", "-c", 'eval "$1"; env', "sh", script]
        done = subprocess.run(shell, env=variables(environment), capture_output=True, text=True)
    assert variables_of(done).get("UCX_NET_DEVICES", "") == expected


@two_cores
@pytest.mark.parametrize(
    ("environment", "options", "expected"),
    [
        (SRUN, ["--reorder-gpus"], "GPU-0,GPU-2,GPU-1,GPU-3"),
        (SRUN, ["--reorder-gpus", "-g", "2"], "GPU-0,GPU-1,GPU-2,GPU-3"),
        (SRUN, ["--reorder-gpus", "--gpus", "gpu1,gpu3"], "GPU-1,GPU-3"),
        ("LOCAL_RANK=1 LOCAL_WORLD_SIZE=2", ["-g", "2"], "GPU-0,GPU-2,GPU-1,GPU-3"),
        ("LOCAL_RANK=1 LOCAL_WORLD_SIZE=2", ["--hide-gpus"], "GPU-2,GPU-3"),
    ],
)
def test_gpus_are_reordered_or_hidden_under_any_launcher(run, environment, options, expected):
    found = variables_of(run(environment, "env", options=options))
    assert found["CUDA_VISIBLE_DEVICES"] == expected


@two_cores
def test_deepspeed_inside_srun_gives_the_local_rank(run):
    srun = "SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1"
    found = variables_of(run(f"{srun} LOCAL_RANK=1 LOCAL_SIZE=2", "env"))
    assert (found["CARTO_RANK"], found["CARTO_CPUS"], found["CARTO_GPUS"]) == ("1", "1", "gpu2")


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
        (f"{SRUN} LOCAL_RANK=0 LOCAL_SIZE=1", "several torchruns"),
    ],
)
def test_ranks_that_cannot_share_a_plan_are_refused(run, environment, cause):
    done = run(environment, "echo", "ran", cpus=None)
    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True)


@two_cores
@pytest.mark.skipif(Confinement().cpuset() is not None, reason="the tests run in a cpuset")
@pytest.mark.parametrize(("job_cpus", "status"), [("1(x3)", 1), ("2(x3)", 0)])
def test_a_slurm_job_without_a_cpuset_must_have_the_whole_host(run, job_cpus, status):
    done = run(f"{SRUN} SLURM_CPUS_ON_NODE=1 SLURM_JOB_CPUS_PER_NODE={job_cpus}", "true", cpus=None)
    assert (done.returncode, "no cpuset tells which" in done.stderr) == (status, bool(status))


@two_cores
@pytest.mark.skipif(Confinement().cpuset() is not None, reason="the tests run in a cpuset")
@pytest.mark.parametrize(
    ("slurm", "expected"),
    [
        ("SLURM_CPUS_ON_NODE=1", None),
        ("SLURM_CPUS_ON_NODE=1 SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x2", "1"),
        (
            "SLURM_CPUS_ON_NODE=1 SLURM_JOB_CPUS_PER_NODE=4096 SLURM_CPUS_PER_TASK=1 "
            "SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=0x2",
            "1",
        ),
        ("SLURM_CPUS_ON_NODE=4096", "0-1"),
        ("SLURM_CPUS_ON_NODE=4096 SLURM_THREADS_PER_CORE=1", "0"),
    ],
)
def test_slurm_counts_threads(run, saved_host, slurm, expected):
    saved_host.write_bytes(json.encode(Sketch(nodes=1, cores=1, threads=2).host().graph()))
    step = "SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1"
    done = run(
        f"{step} {slurm}",
        "printenv",
        "CARTO_CPUS",
        options=["--rebind"] if expected else [],
        cpus=None,
    )
    assert (done.stdout.strip() or None) == expected
    assert ("no cpuset tells which" in done.stderr) == (expected is None)


@pytest.mark.parametrize(
    ("command", "status"), [(["sh", "-c", "kill -PIPE $$"], -13), (["no-such-program"], 127)]
)
def test_it_ends_as_the_command_would(command, status):
    done = subprocess.run([*CARTO, "run", "-g", "0", *command], capture_output=True)
    assert done.returncode == status


@pytest.mark.skipif(not os.path.exists("/proc/self/numa_maps"), reason="a kernel without NUMA")
@pytest.mark.parametrize(
    ("options", "policy"),
    [
        ([], " prefer"),
        (["--memory-policy", "bind"], " bind:"),
        (["--memory", "0"], " bind:0"),
        (["--memory-policy", "bind", *CARTO, "run", "-g", "0"], " bind:"),  # as under numactl
    ],
)
def test_local_memory_is_preferred_unless_the_user_binds_it(options, policy):
    command = [*CARTO, "run", "-g", "0", *options, "head", "-1", "/proc/self/numa_maps"]
    done = subprocess.run(command, capture_output=True, text=True)
    # Docker's default seccomp profile forbids it.
    assert policy in done.stdout or "not bound: Operation not permitted" in done.stderr


@pytest.mark.parametrize(
    ("environment", "ranks", "expected"),
    [
        ("", None, (0, 1)),
        ("SLURM_LOCALID=0 SLURM_TASKS_PER_NODE=8", None, (0, 1)),  # a batch script
        (SRUN, None, (1, 2)),
        (f"{SRUN} OMPI_COMM_WORLD_LOCAL_RANK=5 OMPI_COMM_WORLD_LOCAL_SIZE=6", None, (5, 6)),
        ("MPI_LOCALRANKID=2 MPI_LOCALNRANKS=3", None, (2, 3)),
        ("LOCAL_RANK=3", 4, (3, 4)),
        (f"{ONE_TASK} LOCAL_RANK=3 LOCAL_SIZE=8", None, (3, 8)),
        (f"{ONE_TASK} HOROVOD_LOCAL_RANK=3 HOROVOD_LOCAL_SIZE=8", None, (3, 8)),
        (f"{SRUN} LOCAL_RANK=1", None, (1, 2)),  # a script copied SLURM_LOCALID
        (f"{ONE_TASK} LOCAL_RANK=3", None, "LOCAL_RANK is set, but"),
        (f"{ONE_TASK} LOCAL_RANK=0 WORLD_SIZE=8", None, "LOCAL_RANK is set, but"),
        (f"{ONE_TASK} FLUX_TASK_LOCAL_ID=3", None, "FLUX_TASK_LOCAL_ID is set, but"),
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
            launcher.launches(variables(environment), None, ranks)
    else:
        found = launcher.launches(variables(environment), None, ranks)[0]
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
