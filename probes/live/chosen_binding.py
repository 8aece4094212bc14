"""Whether the user chose a rank's binding, or a launcher bound it unasked.

Launchers do not say which, so each has its own signs. What is in doubt counts as the user's.
"""

import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path

from carto.cpuset import parse_list, parse_mask
from carto.files import decode
from carto.host.host import Host
from carto.host.plan.cores import all_cores
from carto.probes.live import launcher
from carto.probes.live.confinement import Confinement
from carto.probes.live.launcher import Environment, Launch

Bindings = Mapping[int, frozenset[int]]  # by local rank

# These match both Open MPI's options and the names of its parameters.
_UNBOUND = re.compile(r"(bind-?to|binding_policy)[= ]none", re.IGNORECASE)
_BOUND = re.compile(
    r"[-_](rf|rankfile|rank_file_path|bind[-_]?to\S*|binding_policy|cpu[-_](set|list)|slot_list"
    r"|cpus[-_]per\S*|n_?persocket)[= ]"
    r"|(map-?by|mapping_policy)[= ]\S*\b(rankfile|pe)\b",
    re.IGNORECASE,
)
_BINDING_COMMAND = re.compile(r"\b(taskset|hwloc-bind)\b|\bnumactl\b.* (-[NC]|--\w*cpu\w*bind)")
_PARAMETER_FILES = (".openmpi/mca-params.conf", ".prte/mca-params.conf")
_INTEL_CHOICES = ("DOMAIN", "PROCESSOR_LIST", "PROCESSOR_EXCLUDE_LIST", "ORDER", "CELL")


def is_chosen(
    host: Host,
    environment: Environment,
    launch: Launch,
    own: frozenset[int],
    inherited: Set[int],
    local_bindings: Callable[[], Bindings],
) -> bool:
    """A rank is bound to `own`. It would have `inherited` if nobody had bound it."""
    narrowed = not own >= inherited
    if launch.variable == launcher.SLURM_RANK:
        return _chosen_under_srun(environment, launch, own, narrowed)
    if launch.variable == launcher.HYDRA_RANK:
        pins = any(f"I_MPI_PIN_{name}" in environment for name in _INTEL_CHOICES)
        asked = pins or "HYDRA_USER_PROVIDED_BINDING" in environment
        return narrowed and (asked or "I_MPI_PIN_INFO" not in environment)
    if launch.variable == launcher.OPEN_MPI_RANK:
        return _chosen_under_open_mpi(host, environment, own, inherited, local_bindings)
    if launch.variable == launcher.PALS_RANK:
        return own != inherited and not looks_unasked(host, local_bindings(), wide=False)
    return narrowed


def srun_masks(environment: Environment) -> list[frozenset[int]]:
    """The CPUs that Slurm bound the step's tasks on this host to, if it tells them."""
    if "mask_cpu" not in environment.get("SLURM_CPU_BIND_TYPE", ""):
        return []
    words = re.findall(r"(?:0x)?([0-9a-fA-F]+)", environment.get("SLURM_CPU_BIND_LIST", ""))
    return list(filter(None, map(parse_mask, words)))


def looks_unasked(host: Host, bindings: Bindings, *, wide: bool) -> bool:
    """Whether ranks take threads or cores in order, or if `wide` NUMA nodes or sockets."""
    allowed = Confinement().cpuset()
    cores = [frozenset(core.cpus) for core in all_cores(host, allowed) if core.cpus]
    cpus = frozenset[int]().union(*cores)
    patterns = [
        cores,
        [frozenset([cpu]) for cpu in sorted(cpus)],
        [frozenset([cpu]) for core in cores for cpu in sorted(core)],
    ]
    for type in ("memory", "socket") if wide else ():
        holders = [parse_list(node.cpus or "") & cpus for node in host.nodes(type)]
        filled = [holder for core in cores for holder in holders if core <= holder]
        patterns += [filled, list(dict.fromkeys(filled))]
    return any(
        all(own == pattern[rank % len(pattern)] for rank, own in bindings.items())
        for pattern in patterns
        if pattern
    )


def _chosen_under_srun(
    environment: Environment, launch: Launch, own: frozenset[int], narrowed: bool
) -> bool:
    """Slurm passes on masks as they were typed, and writes its own in one way and in order."""
    if re.search("map_|ldom", environment.get("SLURM_CPU_BIND_TYPE", "")):
        return True
    masks = srun_masks(environment)
    if not masks:
        return narrowed
    mask = f"0x[0-9A-F]{{{((os.cpu_count() or 1) + 3) // 4}}}"
    spelt_by_slurm = re.fullmatch(f"{mask}(,{mask})*", environment["SLURM_CPU_BIND_LIST"])
    in_order = min(masks[0]) == min(map(min, masks))
    return not (spelt_by_slurm and in_order and own == masks[launch.rank % len(masks)])


def _chosen_under_open_mpi(
    host: Host,
    environment: Environment,
    own: frozenset[int],
    inherited: Set[int],
    local_bindings: Callable[[], Bindings],
) -> bool:
    options, complete = _open_mpi_options(environment)
    if _UNBOUND.search(options):
        return not own >= inherited
    command = f"{environment.get('OMPI_COMMAND')} {environment.get('OMPI_ARGV')}"
    if _BOUND.search(options) or _BINDING_COMMAND.search(command.partition("carto run")[0]):
        return True
    if own == inherited or (complete and _started_directly(environment)):
        return False
    # Unasked, mpirun binds to more than a core only in jobs of three ranks or more.
    wide = environment.get("OMPI_COMM_WORLD_SIZE") not in ("1", "2")
    return not looks_unasked(host, local_bindings(), wide=wide)


def _open_mpi_options(environment: Environment) -> tuple[str, bool]:
    """Also whether that is all. Open MPI 5 shows them only on the host where mpirun runs."""
    words = [f"{name}={value}" for name, value in environment.items() if "_MCA_" in name]
    for path in _PARAMETER_FILES:
        with suppress(OSError):
            text = decode(Path(environment.get("HOME", "/"), path).read_bytes())
            settings = re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(\S+)", text, re.MULTILINE)
            words += [f"MCA_{name}={value}" for name, value in settings]
    if "OMPI_MCA_orte_launch" in environment:
        return " ".join(words), True
    confinement = Confinement()
    command = confinement.command_line(confinement.launcher(launcher.OPEN_MPI_RANK))
    end = _program_index(command, environment.get("OMPI_COMMAND"))
    return " ".join([*words, *command[:end], ""]), end > 0


def _program_index(command: Sequence[str], program: str | None) -> int:
    return next((n for n, word in enumerate(command) if os.path.basename(word) == program), 0)


def _started_directly(environment: Environment) -> bool:
    """A script in between may have bound the rank again."""
    names = {os.path.basename(sys.argv[0]), os.path.basename(sys.orig_argv[0])}
    return environment.get("OMPI_COMMAND") in names and launcher.TORCH_RANK not in environment
