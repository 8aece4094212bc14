"""What the tests of carto run share."""

import os
import sys

import pytest

import carto
from tests.plan.hosts import Sketch

CARTO = [sys.executable, "-m", "carto"]
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--mca", "plm", "isolated"]
SRUN = "SLURM_LOCALID=1 SLURM_NODEID=2 SLURM_STEP_TASKS_PER_NODE=4(x2),2"

two_cores = pytest.mark.skipif(
    not {0, 1} <= os.sched_getaffinity(0)
    or carto.discover().distance("cpu0", "cpu1").path_class == "CORE",
    reason="needs CPUs 0 and 1, in different cores",
)


def two_socket_host():
    """GPUs 0 and 1 are by CPU 0, and 2 and 3 by CPU 1."""
    sketch = Sketch(cores=1)
    for index in range(4):
        sketch.gpu(index // 2, uuid=f"GPU-{index}")
    sketch.nic("mlx5_0:1", 0), sketch.nic("mlx5_1:1", 1)
    return sketch.host()


def variables(text):
    return dict(pair.split("=") for pair in text.split())


def variables_of(done):
    """What a finished `env` printed."""
    assert done.returncode == 0, done.stderr
    return dict(line.split("=", 1) for line in done.stdout.splitlines())
