"""carto run keeps what the user chose, and its ranks agree or refuse."""

import os
import subprocess
import sys
import threading
from itertools import permutations

import pynvml
import pytest
from hypothesis import given
from hypothesis import strategies as st

import carto
from carto.cpuset import parse_list
from carto.probes.live.chosen_binding import looks_unasked
from carto.probes.live.confinement import Confinement
from carto.probes.live.job_cpus import JobCpus
from carto.probes.live.launcher import launches
from carto.probes.live.local_ranks import Claim
from carto.probes.nvidia import unanswered
from tests.plan.hosts import Sketch, hosts
from tests.plan.launching import CARTO, MPIRUN, SRUN, two_cores, variables, variables_of
from tests.support.machines import gpu_server
from tests.support.nvml import Library
from tests.support.shared import ROOT, needs_programs

CPUS = "$(grep Cpus_allowed_list /proc/self/status | cut -f2)"
REPORT = f"echo $CARTO_RANK {CPUS} $CARTO_GPUS $CARTO_NICS"
SWAPPED = ["0 1 gpu2 mlx5_1:1", "1 0 gpu0 mlx5_0:1"]
IN_ORDER = ["0 0 gpu0 mlx5_0:1", "1 1 gpu2 mlx5_1:1"]
BOTH_ON_1 = ["0 1 gpu2 mlx5_1:1", "1 1 gpu3 mlx5_1:1"]
TASKSET = ["sh", "-c", 'exec taskset -c $((1 - OMPI_COMM_WORLD_RANK)) "$@"', "sh"]


@two_cores
@needs_programs("mpirun.openmpi")
@pytest.mark.parametrize(
    ("before", "options", "flags", "expected"),
    [
        ([], ["--rankfile", "swapped"], [], SWAPPED),
        ([], ["--rankfile", "swapped"], ["--rebind"], IN_ORDER),
        ([], ["--bind-to", "none", *TASKSET], [], SWAPPED),
        ([], TASKSET, [], SWAPPED),
        ([], ["--cpu-set", "1", "--bind-to", "core:overload-allowed"], [], BOTH_ON_1),
        ([], ["taskset", "-c", "0"], [], ["0 0 gpu0 mlx5_0:1", "1 0 gpu1 mlx5_0:1"]),
        (["env", "HOME=home"], [], [], SWAPPED),
        (["taskset", "-c", "1"], [], ["--oversubscribe"], BOTH_ON_1),
        (["taskset", "-c", "1"], ["env"], ["--oversubscribe"], BOTH_ON_1),
        ([], [], ["--gpus", "gpu2,gpu3", "--keep-binding"], ["0 0 gpu2 mlx5_1:1", BOTH_ON_1[1]]),
    ],
)
def test_under_mpirun(two_cpus, saved_host, tmp_path, before, options, flags, expected):
    (tmp_path / "swapped").write_text("rank 0=localhost slot=1\nrank 1=localhost slot=0\n")
    (tmp_path / "home/.openmpi").mkdir(parents=True)
    (tmp_path / "home/.openmpi/mca-params.conf").write_text("rmaps_rank_file_path = swapped\n")
    rank = [*CARTO, "run", "-i", saved_host, "-g", "1", *flags, "sh", "-c", REPORT]
    command = [*before, *MPIRUN, "-n", "2", *options, *rank]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert sorted(output.splitlines()) == expected


@two_cores
@needs_programs("mpirun.openmpi")
@pytest.mark.parametrize(
    "between",
    [[], ["env"], ["--map-by", "ppr:1:socket"], ["env", "LOCAL_RANK=0", "LOCAL_WORLD_SIZE=1"]],
)
def test_a_binding_that_mpirun_made_unasked_gives_way(two_cpus, saved_host, between):
    rank = [*CARTO, "run", "-i", saved_host, "--gpus", "gpu3", "sh", "-c", REPORT]
    output = subprocess.check_output([*MPIRUN, "-n", "1", *between, *rank], text=True)
    assert output == "0 1 gpu3 mlx5_1:1\n"


@two_cores
def test_taskset_around_torchrun_confines_the_plan(run):
    launcher = ["taskset", "-c", "1", "sh", "-c", 'LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 "$@"; :', "sh"]
    found = variables_of(run("", "env", before=launcher, cpus=None))
    assert (found["CARTO_CPUS"], found["CARTO_GPUS"]) == ("1", "gpu2")


def slurm_mask(cpu):
    return f"0x{1 << cpu:0{(os.cpu_count() + 3) // 4}X}"


@two_cores
@pytest.mark.parametrize(
    ("environment", "kept"),
    [
        ("SLURM_CPU_BIND_TYPE=map_cpu: SLURM_CPU_BIND_LIST=0", True),
        ("SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST=1", True),
        (f"SLURM_CPU_BIND_TYPE=mask_cpu: SLURM_CPU_BIND_LIST={slurm_mask(0)}", False),
        ("SLURM_CPU_BIND_TYPE=none", True),
        ("MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 HYDRA_USER_PROVIDED_BINDING=1", True),
        ("MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 I_MPI_PIN_INFO=0", False),
        ("MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 I_MPI_PIN_INFO=0 I_MPI_PIN_DOMAIN=core", True),
        ("PALS_LOCAL_RANKID=0 PALS_LOCAL_SIZE=1", False),
        ("LOCAL_RANK=0 LOCAL_SIZE=1", True),
    ],
)
def test_each_launchers_signs_of_a_chosen_binding(run, environment, kept):
    step = "SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=1"
    options = ["--gpus", "gpu3"]
    done = run(f"{step} {environment}", "env", options=options, before=["taskset", "-c", "0"])
    assert variables_of(done)["CARTO_CPUS"] == ("0" if kept else "1")


@pytest.mark.parametrize(
    ("bindings", "unasked"),
    [
        ("0-1 2-3 4-5", True),
        ("0-3 4-7 0-3", True),
        ("0-3 0-3 4-7", True),
        ("0 1 2", True),
        ("2-3 0-1 4-5", False),
        ("0-1 4-5 2-3", False),
        ("4-7 0-3 0-3", False),
    ],
)
def test_the_patterns_in_which_launchers_bind(monkeypatch, bindings, unasked):
    monkeypatch.setattr("carto.probes.live.confinement.Confinement.cpuset", lambda self: None)
    host = Sketch(nodes=2, cores=2, threads=2).host()
    assert (
        looks_unasked(host, dict(enumerate(map(parse_list, bindings.split()))), wide=True)
        == unasked
    )


@two_cores
def test_a_bound_rank_that_meets_no_other_takes_gpus_only_without_a_choice(run):
    bound = {"before": ["taskset", "-c", "0"]}
    assert variables_of(run(SRUN, "env", **bound))["CARTO_GPUS"] == "gpu0,gpu1"
    done = run(SRUN, "echo", "ran", options=["-g", "1"], **bound)
    assert (done.stdout, "did not tell their binding" in done.stderr) == ("", True)


@two_cores
def test_a_binding_outside_the_free_cpus_is_refused(run):
    done = run("LOCAL_RANK=0 LOCAL_SIZE=1", "echo", before=["taskset", "-c", "0"], cpus="1")
    assert (done.returncode, "not all in --cpus" in done.stderr) == (1, True)


@two_cores
@pytest.mark.parametrize(
    ("visible", "options", "status", "said"),
    [
        ("0,1,2,3", [], 0, ""),
        ("GPU-1,GPU-2,GPU-3", [], 0, ""),  # another plan, but this rank's part is still free
        ("GPU-0,GPU-1", [], 1, "different plans"),
        ("0,1,2,3", ["--gpus", "gpu0,gpu1"], 0, "was given other options"),
    ],
)
def test_a_rank_never_takes_a_running_ranks_gpu_in_silence(
    run, saved_host, visible, options, status, said
):
    first = [*CARTO, "run", "-i", saved_host, "--cpus", "0-1", "sh", "-c", "echo; read _"]
    environment = {"PATH": os.environ["PATH"]} | variables(SRUN) | {"SLURM_LOCALID": "0"}
    second = f"{SRUN} CUDA_VISIBLE_DEVICES={visible}"
    with subprocess.Popen(first, env=environment, stdin=-1, stdout=-1) as running:
        running.stdout.readline()
        done = run(second, "true", options=options)
    assert (done.returncode, said in done.stderr, bool(done.stderr)) == (status, True, bool(said))
    assert run(second, "true", options=options).stderr == ""


@two_cores
@pytest.mark.parametrize(
    "line",
    [
        'taskset -c $((1 - r)) timeout 99 "$@" --rank $r --ranks 2 sh -c "$0"',
        '(export LOCAL_RANK=$r LOCAL_WORLD_SIZE=2; taskset -c $((1 - r)) "$@" sh -c "$0"; :)',
    ],
)
def test_ranks_that_a_shell_starts_find_each_other(saved_host, line):
    rank = [*CARTO, "run", "-i", saved_host, "-g", "1"]
    script = f"for r in 0 1; do {line} & done; wait"
    output = subprocess.check_output(["sh", "-c", script, REPORT, *rank], text=True)
    assert sorted(output.splitlines()) == SWAPPED


@two_cores
def test_a_rank_never_shows_the_others_a_binding_that_is_not_its_own(two_cpus, monkeypatch):
    os.sched_setaffinity(0, {1})
    seen, read = [], os.sched_getaffinity
    main = threading.get_native_id()

    def read_and_look(pid):
        seen.append(read(main))
        return read(pid)

    monkeypatch.setattr(os, "sched_getaffinity", read_and_look)
    Confinement().cpuset()
    assert seen == [{1}]


@pytest.mark.parametrize(("slurm", "kept"), [("", True), ("SLURM_CPUS_ON_NODE=1", False)])
def test_a_cpuset_in_a_container_that_hides_the_launcher_is_the_ranks(monkeypatch, slurm, kept):
    monkeypatch.setattr(
        Confinement, "cpuset", lambda self: frozenset([min(os.sched_getaffinity(0))])
    )
    monkeypatch.setattr(Confinement, "launcher", lambda self, variable: 0)
    environment = variables(f"{SRUN} {slurm}")
    cpus = JobCpus(environment, launches(environment, None, None))
    assert cpus.bound_by_user(Sketch().host(), dict) == kept


STALLING_NVML = """
import time
from carto.cli import main
from carto.probes.live import machine, nvml
machine.NVML_TIMEOUT_S, nvml.read_gpus = 0.05, lambda: time.sleep(9)
main()
"""


@two_cores
@pytest.mark.parametrize(("gpus_per_rank", "output"), [("1", ""), ("0", "ran\n")])
def test_a_rank_whose_nvml_call_timed_out_takes_no_gpu(tmp_path, gpus_per_rank, output):
    options = ["--root", gpu_server(tmp_path).root, "--cpus", "0-1", "-g", gpus_per_rank]
    command = [sys.executable, "-c", STALLING_NVML, "run", *options, "echo", "ran"]
    environment = os.environ | variables(SRUN)
    done = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=ROOT)
    assert (done.stdout, "could not ask NVIDIA's driver" in done.stderr) == (output, not output)


def test_a_timeout_that_nvml_reports_counts_as_no_answer(tmp_path, monkeypatch):
    root = gpu_server(tmp_path).root
    Library(monkeypatch, {carto.load(root).find_node("gpu0").pci: pynvml.NVML_ERROR_TIMEOUT})
    assert unanswered(carto.discover(root).warning_records)


@given(hosts(least_gpus=1), st.data())
def test_bound_ranks_keep_their_cpus_and_get_the_nearest_gpus(host, data):
    gpus = [gpu.name for gpu in host.nodes("gpu")]
    size = data.draw(st.integers(1, min(2, len(gpus))))
    cores = st.sampled_from([core.cpus for core in host.nodes("core")])
    bindings = data.draw(st.lists(cores, min_size=1, max_size=len(gpus) // size))
    ranks = carto.plan(host, len(bindings), gpus_per_rank=size, bindings=bindings).ranks
    given = [gpu for rank in ranks for gpu in rank.gpus]
    assert ([rank.cpus for rank in ranks], len(set(given))) == (bindings, len(ranks) * size)
    if size > 1:  # a set that must reach past its node goes by the links among its GPUs
        return

    users = [f"cpu{min(parse_list(cpus))}" for cpus in bindings]
    node = {gpu: f"numa{host.find_node(gpu).numa[0]}" for gpu in gpus}
    distance = {(cpu, gpu): host.distance(node[gpu], cpu).distance for cpu in users for gpu in gpus}
    totals = [
        sum(map(distance.get, zip(users, order, strict=True)))
        for order in permutations(gpus, len(users))
    ]
    assert sum(map(distance.get, zip(users, given, strict=True))) == min(totals)


def test_bound_ranks_on_one_node_split_its_gpus_by_nvlink():
    sketch = Sketch(nodes=1)
    gpus = [sketch.gpu(0) for _ in range(4)]
    sketch.nvlink(gpus[0], gpus[2]), sketch.nvlink(gpus[1], gpus[3])
    ranks = carto.plan(sketch.host(), 2, bindings=["3", "0-1"]).ranks
    assert [(r.cpus, r.gpus) for r in ranks] == [("3", ["gpu0", "gpu2"]), ("0-1", ["gpu1", "gpu3"])]


def test_bound_ranks_share_gpus_only_when_asked(client):
    ask = {"ranks": 5, "gpus_per_rank": 2, "bindings": ["0", "1", "2", "3", "190"]}
    assert client.post("/v1/plan", json=ask).status_code == 409
    ranks = client.post("/v1/plan", json=ask | {"oversubscribe": True}).json()["ranks"]
    assert [len(set(rank["gpus"])) for rank in ranks] == [2] * 5
    assert client.post("/v1/plan", json=ask | {"ranks": 4}).status_code == 422


@pytest.mark.parametrize(("kept", "collides"), [(True, False), (False, True)])
def test_ranks_may_share_cpus_that_the_user_gave_both(kept, collides):
    one = Claim(0, 1, frozenset([0]), frozenset(["gpu0"]), kept=True)
    assert one.collides(Claim(0, 2, frozenset([0]), frozenset(["gpu1"]), kept)) == collides
