"""The formats of a launch order, and carto run --placement."""

import os
import random
import subprocess

import pytest
from msgspec import json
from msgspec.structs import replace

import carto
from carto.cli import run as command
from carto.cluster.place.model import JobPlacement, PlacedHost
from carto.fabric.host_names import HostNames
from carto.formats.ranks import placement_json
from carto.formats.ranks.host_order import ORDER_FORMATS
from carto.probes.live import binding, launcher
from carto.probes.live.launch_order import OrderedRank, own_position
from tests.plan.launching import two_cores, two_socket_host, variables, variables_of
from tests.support.serving import carto_command

HERE = os.uname().nodename
TORCHRUN = "LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=x RANK=1 ROLE_RANK=1 WORLD_SIZE=4"
SRUN = "SLURM_LOCALID=1 SLURM_STEP_TASKS_PER_NODE=2(x2) SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4"
MPIRUN = "OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 OMPI_COMM_WORLD_SIZE=4"


@pytest.fixture
def start(tmp_path):
    """Runs the script for torchrun on a host of this name, and shows what torchrun is given."""
    for name, line in {"uname": 'echo "$NAME"', "torchrun": 'echo "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)

    def start(hosts, name, *words, **environment):
        (tmp_path / "script").write_text(ORDER_FORMATS["torchrun"](hosts, 8))
        environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "NAME": name}
        words = ["sh", tmp_path / "script", *words]
        return subprocess.run(words, env=environment, capture_output=True, text=True)

    return start


def test_the_script_gives_torchrun_the_position_of_its_host(start):
    done = start(["n3", "n1"], "other", "a b", SLURMD_NODENAME="n1", MASTER_PORT="7")
    assert done.stdout == (
        "--rdzv-backend=static --nnodes=2 --nproc-per-node=8 --node-rank=1 --master-addr=n3 "
        "--master-port=7 a b\n"
    )


def test_the_script_and_the_cluster_spell_names_alike(start):
    choose = random.Random(17)
    spellings = [f"{n}{domain}" for n in ("n1", "N10", "esac") for domain in ("", ".a", ".B")]
    for _ in range(25):
        hosts = choose.sample([choose.choice(spellings[i : i + 3]) for i in (0, 3, 6)], 2)
        name = choose.choice(spellings).swapcase()
        done, fitting = start(hosts, name), HostNames(dict.fromkeys(hosts, ())).fitting(name)
        if fitting:
            assert f"--node-rank={hosts.index(*fitting)} " in done.stdout
        else:
            assert (done.returncode, "is not one of this job's hosts" in done.stderr) == (1, True)


@pytest.mark.parametrize("word", ["--rdzv_backend=c10d", "--node-rank", "--standalone"])
def test_the_script_refuses_options_that_undo_the_order(start, word):
    done = start(["n1"], "n1", word)
    assert (done.stdout, "would undo the launch order" in done.stderr) == ("", True)


def test_host_files_have_a_line_for_each_rank_and_no_domain():
    hosts = ["n3.example.com", "n1"]
    assert ORDER_FORMATS["hosts"](hosts, 2) == "n3.example.com\nn1\n"
    assert ORDER_FORMATS["srun"](hosts, 2) == "n3\nn3\nn1\nn1\n"
    assert ORDER_FORMATS["mpirun"](hosts, 2).endswith("--map-by seq\nn3\nn3\nn1\nn1\n")


@pytest.mark.parametrize("format", ORDER_FORMATS)
@pytest.mark.parametrize("name", ["$(id)", "a b", "a\nb", "-n", "n*2", "n[1-2]", "a)", ""])
def test_no_format_names_a_host_that_could_be_misread(format, name):
    with pytest.raises(carto.Infeasible, match="cannot name the host"):
        ORDER_FORMATS[format](["n1", name], 1)


def test_a_rank_finds_its_host_by_its_own_name_before_slurms():
    assert own_position(["n1", HERE.upper()], {"SLURMD_NODENAME": "n1"}) == 1
    assert own_position(["n2", "n1.example"], {"SLURMD_NODENAME": "n1"}) == 1
    with pytest.raises(carto.Infeasible, match=r"is not one of the placement's: n\[1-2\]"):
        own_position(["n1", "n2"], {})


def ordered(text, position=1):
    environment = variables(text)
    launch = launcher.launches(environment, None, None)[0]
    return OrderedRank(["n3", "n1"], position, launch, environment)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        (f"{TORCHRUN} TORCHELASTIC_USE_AGENT_STORE=True MASTER_ADDR=n1", "ROLE_RANK=3"),
        (f"{TORCHRUN} MASTER_ADDR=n1 MASTER_PORT=7", "ROLE_RANK=3 MASTER_ADDR=n3 MASTER_PORT=7"),
        (f"{SRUN} MASTER_ADDR=n3.a", "SLURM_PROCID=3 MASTER_ADDR=n3.a MASTER_PORT=29500"),
        (f"{MPIRUN} OMPI_COMM_WORLD_RANK=3", "MASTER_ADDR=n3 MASTER_PORT=29500"),
    ],
)
def test_the_program_is_told_its_placed_rank_and_where_the_store_is(environment, expected):
    found = ordered(environment).variables(picks_by_rank=False)
    assert found == variables(f"RANK=3 WORLD_SIZE=4 GROUP_RANK=1 {expected}")


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        (f"{MPIRUN} OMPI_COMM_WORLD_RANK=1", "rank 3, but the launcher made it 1.*format mpirun"),
        (f"{SRUN} PMIX_RANK=1", "cannot be changed.*SLURM_HOSTFILE"),
        (f"{TORCHRUN} WORLD_SIZE=2", "has 4 ranks on .*, but the launcher started 2"),
    ],
)
def test_a_job_that_cannot_keep_the_order_is_refused(environment, cause):
    with pytest.raises(carto.Infeasible, match=cause):
        ordered(environment)


def test_rank_0_says_when_it_is_not_on_the_stores_host():
    agent = f"{TORCHRUN} TORCHELASTIC_USE_AGENT_STORE=True LOCAL_RANK=0"
    assert "renumbered" in ordered(f"{agent} RANK=2", 0).notes()[0]
    assert ordered(f"{agent} RANK=0", 0).notes() == []


def placement(cores=None, **changes):
    """This host is the second. Its ranks are the other way round from a plan, with far NICs."""
    first, second = carto.plan(two_socket_host(), 2, gpus="gpu1,gpu3").ranks
    ranks = [
        replace(second, rank=0, cpus="0", nics=first.nics),
        replace(first, **{"rank": 1, "cpus": "1", "nics": second.nics} | changes),
    ]
    hosts = [PlacedHost("elsewhere", ranks), PlacedHost(HERE, ranks)]
    return json.encode(JobPlacement(hosts=hosts, max_cables=2, cores_per_rank=cores))


@pytest.fixture
def placed(saved_host, tmp_path, monkeypatch):
    """Runs one rank in this process, up to where it would become its command."""
    found = {}
    monkeypatch.setattr(command, "_become", lambda _, environment: found.update(environment))
    monkeypatch.setattr(binding, "bind_cpus", lambda cpus: None)
    monkeypatch.setattr("carto.cli.rank.LocalRank._claim", lambda *_, kept: None)

    def placed(data, *options, environment=SRUN):
        (tmp_path / "job.json").write_bytes(data)
        for name, value in variables(environment).items():
            monkeypatch.setenv(name, value)
        words = ["-i", saved_host, "--placement", tmp_path / "job.json", "--cpus", "0-1"]
        done = carto_command("run", *words, "--memory-policy", "none", *options, "true")
        return found or done.output

    return placed


@pytest.mark.parametrize(("cores", "cpus", "memory"), [(None, "0", "0"), (1, "1", "1")])
def test_a_rank_takes_its_placed_devices_and_cores_only_if_asked(placed, cores, cpus, memory):
    found = placed(placement(cores), "--rebind")
    assert (found["CUDA_VISIBLE_DEVICES"], found["UCX_NET_DEVICES"]) == ("GPU-1", "mlx5_1:1")
    assert (found["CARTO_CPUS"], found["CARTO_MEMORY"]) == (cpus, memory)
    assert (found["RANK"], "LOCAL_RANK" in found) == ("3", False)


def test_a_bound_rank_keeps_its_cpus_without_waiting_for_the_others(placed, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {1})
    found = placed(placement(), "--keep-binding")
    assert (found["CARTO_CPUS"], found["CARTO_GPUS"]) == ("1", "gpu1")


@two_cores
def test_under_torchrun_a_rank_sees_only_the_jobs_gpus(run, tmp_path):
    (tmp_path / "job.json").write_bytes(b"\xef\xbb\xbf" + placement())
    environment = f"{TORCHRUN} CARTO_PLACEMENT={tmp_path / 'job.json'}"
    found = variables_of(run(environment, "env", options=["--rebind"]))
    assert (found["RANK"], found["CUDA_VISIBLE_DEVICES"]) == ("3", "GPU-3,GPU-1")


@pytest.mark.parametrize(
    ("changes", "options", "environment", "cause"),
    [
        ({}, [], "SLURM_JOB_ID=1 CUDA_VISIBLE_DEVICES=GPU-0,GPU-3", "Slurm gave this step gpu0, g"),
        ({}, ["--nics", "mlx5_0:1"], "", "takes mlx5_1:1"),
        ({}, ["--cpus", "0"], "", "takes CPUs 1 "),
        ({}, ["-g", "2"], "", "the placement settles --gpus-per-rank"),
        ({}, ["--ranks", "3"], "", "has 2 ranks on each host"),
        ({}, ["--placement", ""], "", "file is empty"),
        ({"cpus": "9"}, [], "", "CPUs 9 are not online"),
        ({"gpus": ["gpu9"]}, [], "", "has no 'gpu9'"),
        ({"nics": ["gpu0"]}, [], "", "has no 'gpu0'"),
    ],
)
def test_what_the_job_cannot_have_is_refused(placed, changes, options, environment, cause):
    assert cause in placed(placement(1, **changes), *options, environment=f"{SRUN} {environment}")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"n1\nn2\n", "not a placement"),
        (placement()[:99], "truncated"),
        (b'{"hosts": [], "max_cables": 0}', "no ranks"),
        (placement(rank=0), "local ranks 0 to 1"),
        (placement(gpus=[]), "unequal numbers of GPUs"),
        (placement().replace(b"elsewhere", HERE.upper().encode()), "twice"),
        (placement().replace(b"elsewhere", rb"a\u0000"), "not the name of a host"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_placement_is_refused(data, cause):
    with pytest.raises(carto.BadInput, match=cause):
        placement_json.read(data.decode())
