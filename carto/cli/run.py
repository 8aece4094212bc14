"""The command that a launcher starts in place of each rank."""

import os
import signal
from collections.abc import Sequence
from typing import Any, NoReturn

import click
from msgspec.structs import replace

from carto.cli.options import host_options, take_origin
from carto.cli.plan import find_gpus, job_options, plan_with, take_job
from carto.cpuset import format_list, parse_list
from carto.errors import Infeasible
from carto.formats.ranks import variables
from carto.host.host import Host
from carto.host.plan.model import Plan
from carto.probes.live import binding, launcher
from carto.probes.live.confinement import Confinement
from carto.probes.live.launcher import Launch
from carto.probes.live.visible_gpus import VisibleGpus
from carto.text import plan as text
from carto.text.table import safe


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@job_options
@click.option(
    "--rank", type=click.IntRange(0), metavar="N", help="The local rank.  [default: the launcher's]"
)
@click.option(
    "--ranks", "-n", type=click.IntRange(1), metavar="N", help="How many ranks run on this host."
)
@click.option(
    "--memory-policy",
    type=click.Choice(list(binding.POLICIES)),
    default="bind",
    show_default=True,
    help="`preferred` lets a rank spill to other NUMA nodes.",
)
@click.option("--verbose", "-v", is_flag=True, help="Print this rank's part of the plan.")
@host_options
def run(command: tuple[str, ...], memory_policy: str, verbose: bool, **options: Any) -> None:
    """Bind this rank as planned, set its GPU and NIC variables, and become COMMAND.

    Put it between mpirun, srun or torchrun and the program: mpirun -n 8 carto run -- ./app
    """
    values, origin = take_job(options), take_origin(options)
    launch = launcher.launch(os.environ, values.pop("rank", None), values.get("ranks"))
    site = origin.read()
    gpus = find_gpus(site, origin, values)
    values["ranks"] = launch.ranks
    if "cpus" not in values:
        values["cpus"] = format_list(_job_cpus(site.host, launch))
    if gpus and "gpus" not in values:
        values["gpus"] = _job_gpus(gpus)
    picks_by_rank = launcher.TORCH_RANK in os.environ
    if gpus and picks_by_rank and len(values["gpus"]) >= launch.ranks:
        values.setdefault("gpus_per_rank", 1)
    plan = plan_with(site, values, gpus)
    own = plan.ranks[launch.rank]

    environment = variables.of_nics(own.nics, plan.devices) | os.environ | variables.of_rank(own)
    if gpus and own.gpus and picks_by_rank:
        order = _torch_order(plan, launch.rank, gpus.names())
        environment |= variables.of_gpus(order, gpus.devices() | plan.devices)
    else:
        environment |= variables.of_gpus(own.gpus, plan.devices)
    binding.bind_cpus(parse_list(own.cpus))
    notes = list(plan.notes)
    if cause := binding.bind_memory(own.memory, memory_policy):
        notes.append(f"memory is not bound: {cause}")
    if verbose:
        click.echo(text.plan(replace(plan, ranks=[own], notes=notes)), err=True, nl=False)
    elif launch.rank == 0:
        click.echo("".join(f"carto run: {note}\n" for note in notes), err=True, nl=False)
    _become(command, environment)


def _job_cpus(host: Host, launch: Launch) -> frozenset[int]:
    """What all ranks share. A rank's own affinity is only the part that the launcher gave it."""
    if launch == Launch(0, 1, ""):
        return frozenset(os.sched_getaffinity(0))
    if launcher.shares_host(os.environ):
        raise Infeasible(
            "several torchruns on this host would plan the same cores and GPUs; start one per "
            "host, or give each its own --cpus and --gpus"
        )
    confinement = Confinement()
    if cpuset := confinement.cpuset():
        cgroup = launch.variable and launch.ranks > 1 and confinement.task_cgroup(launch.variable)
        if cgroup:
            raise Infeasible(
                f"this rank is confined to CPUs {format_list(cpuset)} by a cgroup of its own "
                f"({cgroup}), so the ranks cannot share a plan; start them in one cpuset"
            )
        return cpuset
    allotted = launcher.slurm_cpu_count(os.environ)
    if allotted is not None and allotted < len(host.nodes("core")):
        raise Infeasible(
            f"Slurm gave this job {allotted} of this host's CPUs, but no cpuset tells which, so a "
            "plan could take other jobs' cores; use --exclusive, or name the CPUs with --cpus"
        )
    return confinement.general_cpus()


def _job_gpus(gpus: VisibleGpus) -> list[str]:
    names = gpus.names()
    if names and (variable := launcher.per_task_gpus(os.environ, len(names))):
        raise Infeasible(
            f"srun shows each task different GPUs (see {variable}), so the ranks cannot share "
            "a plan; ask for --gpus-per-node, or add --gpu-bind=none"
        )
    return names


def _torch_order(plan: Plan, rank: int, visible: Sequence[str]) -> list[str]:
    """Every GPU, such that device LOCAL_RANK is each rank's own."""
    firsts = [other.gpus[0] for other in plan.ranks]
    order = list(dict.fromkeys([*firsts, *visible]))
    own, index = order.index(firsts[rank]), rank % len(order)  # they differ if ranks share GPUs
    order[own], order[index] = order[index], order[own]
    return order


def _become(command: Sequence[str], environment: variables.Variables) -> NoReturn:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and exec would pass that on
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(
            command[0], list(command), {k: v for k, v in environment.items() if v is not None}
        )
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "the name is empty"
        click.echo(safe(f"Error: cannot run {command[0]}: {cause}"), err=True)
        raise SystemExit(127 if isinstance(error, FileNotFoundError) else 126) from None
