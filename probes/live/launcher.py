"""Which rank this process is, by the variables of the launcher that started it."""

import re
from collections.abc import Iterator, Mapping
from itertools import accumulate

from msgspec import Struct

from carto.errors import BadInput, Infeasible, quoted

Environment = Mapping[str, str]

TORCH_RANK = "LOCAL_RANK"
_SLURM_RANK, _SLURM_SIZES = "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"

# The local rank and size, innermost first: srun may start mpirun, and either may start torchrun.
_LAUNCHERS = {
    TORCH_RANK: "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_RANK": "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_RANK": "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALRANKID": "MPI_LOCALNRANKS",  # MPICH and Intel MPI
    "PALS_LOCAL_RANKID": "PALS_LOCAL_SIZE",
}
_SIGNS_OF_A_LAUNCHER = (*_LAUNCHERS, "PMI_RANK", "PMIX_RANK", "RANK", "FLUX_TASK_RANK")
_GPUS_BY_TASK = {
    "SLURM_GPUS_PER_TASK": r"[1-9]",
    "SLURM_NTASKS_PER_GPU": r"[1-9]",
    "SLURM_TRES_PER_TASK": r"gpu",
    "SLURM_GPU_BIND": r"closest|map_gpu|mask_gpu|per_task|single",
    "SLURM_TRES_BIND": r"gpu:(verbose,)?(closest|map|mask|per_task|single)",
}


class Launch(Struct, frozen=True):
    """A rank among those on this host. `variable` holds its number; it is empty without one."""

    rank: int
    ranks: int
    variable: str


def launch(environment: Environment, rank: int | None, ranks: int | None) -> Launch:
    """`rank` and `ranks` overrule the launcher. Without any, this is the only rank."""
    found = next(_launches(environment, ranks), None)
    if rank is not None and ranks is not None:
        found = Launch(rank, ranks, found.variable if found else "")
    elif found:
        found = Launch(found.rank if rank is None else rank, found.ranks, found.variable)
    else:
        sign = next((name for name in _SIGNS_OF_A_LAUNCHER if name in environment), None)
        if environment.get(_SLURM_RANK, "0") != "0":
            sign = _SLURM_RANK
        if sign or rank or (ranks or 1) > 1:
            raise Infeasible(
                f"{f'{sign} is set, but ' if sign else ''}no launcher that carto knows tells the "
                "local rank and how many ranks this host has; give --rank and --ranks"
            )
        found = Launch(0, 1, "")
    if found.rank >= found.ranks:
        raise BadInput(f"local rank {found.rank} is not one of {found.ranks} on this host")
    return found


def shares_host(environment: Environment) -> bool:
    """Whether another launcher started several torchruns on this host."""
    outer = [found for found in _launches(environment) if found.variable != TORCH_RANK]
    return "TORCHELASTIC_RUN_ID" in environment and bool(outer) and outer[0].ranks > 1


def per_task_gpus(environment: Environment, visible: int) -> str | None:
    """The variable which shows that srun gave each task different GPUs."""
    binding = environment.get("SLURM_GPU_BIND", "") + environment.get("SLURM_TRES_BIND", "")
    if _SLURM_SIZES not in environment or _slurm_tasks(environment) == 1 or "none" in binding:
        return None
    for name, pattern in _GPUS_BY_TASK.items():
        if re.search(pattern, environment.get(name, "")):
            return name
    name = "SLURM_GPUS_ON_NODE"
    return name if name in environment and _number(environment, name) > visible else None


def slurm_cpu_count(environment: Environment) -> int | None:
    """How many CPUs a Slurm job has here, at least."""
    if "SLURM_CPUS_ON_NODE" not in environment:
        return None
    name = "SLURM_JOB_CPUS_PER_NODE"  # a step may have fewer than its job
    least = min(count for count, _ in _runs(environment, name)) if name in environment else 0
    return max(least, _number(environment, "SLURM_CPUS_ON_NODE"))


def _launches(environment: Environment, ranks: int | None = None) -> Iterator[Launch]:
    for rank, size in _LAUNCHERS.items():
        if rank in environment and (ranks or size in environment):
            yield Launch(_number(environment, rank), ranks or _number(environment, size), rank)
    # sbatch sets the rank too, but only srun sets the size of a step.
    if _SLURM_RANK in environment and (ranks or _SLURM_SIZES in environment):
        ranks = ranks or _slurm_tasks(environment)
        yield Launch(_number(environment, _SLURM_RANK), ranks, _SLURM_RANK)


def _slurm_tasks(environment: Environment) -> int:
    runs, node = _runs(environment, _SLURM_SIZES), _number(environment, "SLURM_NODEID", "0")
    for (count, _), end in zip(runs, accumulate(nodes for _, nodes in runs), strict=True):
        if node < end:
            return count
    raise BadInput(f"{_SLURM_SIZES} has no entry for SLURM_NODEID {node}")


def _runs(environment: Environment, name: str) -> list[tuple[int, int]]:
    """Slurm's `4(x2),3` as (count, nodes that have it)."""
    runs = []
    for part in environment[name].split(","):
        if not (match := re.fullmatch(r"\s*([0-9]{1,9})(?:\(x([0-9]{1,9})\))?\s*", part)):
            raise BadInput(f"{name} is {quoted(environment[name])}, not a list such as 4(x2),3")
        runs.append((int(match[1]), int(match[2] or 1)))
    return runs


def _number(environment: Environment, name: str, default: str = "") -> int:
    text = environment.get(name, default).strip()
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise BadInput(f"{name} is {quoted(text)}, not a number")
    return int(text)
