"""Which rank this process is, by the variables of the launcher that started it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from carto.errors import BadInput, Infeasible, quoted

Environment = Mapping[str, str]

TORCH_RANK = "LOCAL_RANK"
OPEN_MPI_RANK = "OMPI_COMM_WORLD_LOCAL_RANK"
HYDRA_RANK = "MPI_LOCALRANKID"  # MPICH and Intel MPI
PALS_RANK = "PALS_LOCAL_RANKID"
SLURM_RANK, _SLURM_SIZES = "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"

# The local rank and size, innermost first: srun may start mpirun, and either may start torchrun.
_LAUNCHERS = {
    TORCH_RANK: ("LOCAL_WORLD_SIZE", "LOCAL_SIZE"),  # torchrun's, DeepSpeed's
    "HOROVOD_LOCAL_RANK": ("HOROVOD_LOCAL_SIZE",),
    OPEN_MPI_RANK: ("OMPI_COMM_WORLD_LOCAL_SIZE",),
    "MV2_COMM_WORLD_LOCAL_RANK": ("MV2_COMM_WORLD_LOCAL_SIZE",),
    HYDRA_RANK: ("MPI_LOCALNRANKS",),
    PALS_RANK: ("PALS_LOCAL_SIZE",),
    "FLUX_TASK_LOCAL_ID": (),
}
# By the variable of the local rank: those of the rank in the whole job, and of the job's size.
_IN_JOB = {
    TORCH_RANK: ("RANK", "WORLD_SIZE"),
    "HOROVOD_LOCAL_RANK": ("HOROVOD_RANK", "HOROVOD_SIZE"),
    OPEN_MPI_RANK: ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    "MV2_COMM_WORLD_LOCAL_RANK": ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    HYDRA_RANK: ("PMI_RANK", "PMI_SIZE"),
    PALS_RANK: ("PALS_RANKID", "PMI_SIZE"),
    "FLUX_TASK_LOCAL_ID": ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    SLURM_RANK: ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
}
_SIGNS_OF_A_LAUNCHER = (*_LAUNCHERS, "PMI_RANK", "PMIX_RANK", "RANK", "FLUX_TASK_RANK")
_TORCH_LAUNCHERS = ("TORCHELASTIC_RUN_ID", "CROSS_RANK")  # torchrun sets one, DeepSpeed the other
_JOB_SIZES = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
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
    by_hand: bool = False  # a shell or a script started it, and no launcher


ALONE = Launch(0, 1, "", by_hand=True)


def launches(environment: Environment, rank: int | None, ranks: int | None) -> list[Launch]:
    """This process as a rank, then each launcher that is itself a rank of another.

    `rank` and `ranks` overrule the innermost launcher. Without any, this is the only rank.
    """
    found = list(_launches(environment, ranks))
    unsized = _unsized_launcher(environment, found)
    if found and not unsized:
        own = found.pop(0)
        own = own if rank is None else replace(own, rank=rank)
    elif rank is not None and ranks is not None:
        own = Launch(rank, ranks, unsized or "", by_hand=True)
    else:
        _refuse_if_one_of_several(environment, unsized, asked=bool(rank) or (ranks or 1) > 1)
        own = ALONE
    if own.rank >= own.ranks:
        raise BadInput(f"local rank {own.rank} is not one of {own.ranks} on this host")
    return [own, *found]


def _refuse_if_one_of_several(environment: Environment, sign: str | None, *, asked: bool) -> None:
    sign = sign or next((name for name in _SIGNS_OF_A_LAUNCHER if name in environment), None)
    if not sign and environment.get(SLURM_RANK, "0") != "0":
        sign = SLURM_RANK
    if sign or asked:
        raise Infeasible(
            f"{f'{sign} is set, but ' if sign else ''}no launcher that carto knows tells the "
            "local rank and how many ranks this host has; give --rank and --ranks"
        )


def job_rank(environment: Environment, launch: Launch) -> tuple[int | None, int | None]:
    """The rank in the whole job and the job's size, as far as the launcher tells them."""
    of_any_mpi = "PMIX_RANK" if "PMIX_RANK" in environment else "PMI_RANK", "PMI_SIZE"
    names = _IN_JOB.get(launch.variable, of_any_mpi)
    rank, size = (_number(environment, name) if name in environment else None for name in names)
    return rank, size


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


def slurm_cpu_count(environment: Environment, *, of_step: bool = False) -> int | None:
    """How many CPUs a Slurm job has here, at least. Its step may have fewer."""
    if "SLURM_CPUS_ON_NODE" not in environment:
        return None
    name, step = "SLURM_JOB_CPUS_PER_NODE", _number(environment, "SLURM_CPUS_ON_NODE")
    if of_step or name not in environment:
        return step
    return max(step, min(count for count, _ in _runs(environment, name)))


def _launches(environment: Environment, ranks: int | None) -> Iterator[Launch]:
    """`ranks` stands for the innermost launcher's count."""
    found = []
    for variable, sizes in _LAUNCHERS.items():
        size = next((name for name in sizes if name in environment), None)
        if variable in environment and (ranks or size):
            count = ranks or _number(environment, size or "")
            by_hand = variable == TORCH_RANK and environment.keys().isdisjoint(_TORCH_LAUNCHERS)
            found.append(Launch(_number(environment, variable), count, variable, by_hand))
            ranks = None
    # sbatch sets the rank too, but only srun sets the size of a step.
    if SLURM_RANK in environment and (ranks or _SLURM_SIZES in environment):
        count = ranks or _slurm_tasks(environment)
        found.append(Launch(_number(environment, SLURM_RANK), count, SLURM_RANK))
    for inner, outer in zip_longest(found, found[1:]):
        if not (outer and _is_copy(environment, inner, outer)):
            yield inner


def _is_copy(environment: Environment, inner: Launch, outer: Launch) -> bool:
    """Scripts often hand srun's or mpirun's numbers to PyTorch under torchrun's names."""
    if (inner.rank, inner.ranks) != (outer.rank, outer.ranks):
        return False
    if inner.variable == TORCH_RANK:
        return "TORCHELASTIC_RUN_ID" not in environment
    return inner.ranks > 1  # one task of srun may well start an mpirun with one rank


def _unsized_launcher(environment: Environment, found: Sequence[Launch]) -> str | None:
    """A rank variable of a launcher that tells no count, inside those that were found."""
    for variable, sizes in _LAUNCHERS.items():
        if found and variable == found[0].variable:
            break
        if variable in environment and not any(name in environment for name in sizes):
            job = next((environment[name] for name in _JOB_SIZES if name in environment), None)
            same_job = job is None or environment.get("WORLD_SIZE", job) == job
            if not (found and same_job and _number(environment, variable) == found[0].rank):
                return variable
    return None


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
