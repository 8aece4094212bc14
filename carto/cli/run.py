"""The command that a launcher starts in place of each rank."""

import os
import signal
from collections.abc import Mapping, Sequence
from typing import NoReturn

import click
from msgspec.structs import replace

from carto.cli.options import PATH, checked_sources, host_options, setting
from carto.cli.plan import JobOptions, job_options
from carto.cli.rank import LocalRank
from carto.cli.records import with_records
from carto.cpuset import parse_list
from carto.errors import BadInput, Infeasible
from carto.formats.ranks import libfabric, ucx, variables
from carto.graph.names import natural
from carto.host.pci_types import AMD, INTEL, NVIDIA
from carto.host.plan.model import Device, Rank, cpus_of
from carto.probes.live import binding, launcher
from carto.queries.snapshot import Sources
from carto.text import plan as text
from carto.text.table import lines, safe


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@job_options
@setting(
    "--placement",
    type=PATH,
    help="The JSON answer of `carto cluster place`: take its GPUs, NICs and order of ranks.",
)
@click.option(
    "--rank", type=click.IntRange(0), metavar="N", help="The local rank.  [default: the launcher's]"
)
@click.option(
    "--ranks", "-n", type=click.IntRange(1), metavar="N", help="How many ranks run on this host."
)
@click.option(
    "--keep-binding/--rebind",
    default=None,
    help="Stay on this rank's CPUs, or move.  [default: keep a binding that you chose]",
)
@click.option(
    "--reorder-gpus/--hide-gpus",
    default=None,
    help="For a program that picks its GPU by local rank, or one that takes the first.  "
    "[default: reorder where LOCAL_RANK is set]",
)
@click.option(
    "--memory-policy",
    type=click.Choice(binding.POLICIES),
    help="`bind` forbids spilling to other NUMA nodes.  [default: preferred, unless one is set]",
)
@click.option("--verbose", "-v", is_flag=True, help="Print this rank's part of the plan.")
@host_options
@with_records
def run(
    command: tuple[str, ...],
    placement: str | None,
    keep_binding: bool | None,
    reorder_gpus: bool | None,
    memory_policy: str | None,
    verbose: bool,
    job: JobOptions,
    sources: Sources,
) -> None:
    """Bind this rank as planned, set its GPU and NIC variables, and become COMMAND.

    Put it between mpirun, srun or torchrun and the program: mpirun -n 8 carto run -- ./app
    """
    rank = _local_rank(job, checked_sources(sources), placement)
    reorder = launcher.TORCH_RANK in os.environ if reorder_gpus is None else reorder_gpus
    plan = rank.plan(keep_binding, one_gpu_each=reorder)
    own = plan.ranks[rank.number]

    environment = dict(os.environ) | variables.of_rank(own, plan.devices)
    environment |= rank.job_variables(picks_by_rank=reorder or not own.gpus)
    shown, devices = own.gpus, rank.gpu_devices() | plan.devices
    if reorder and own.gpus:
        # PyTorch takes device LOCAL_RANK, however many GPUs a rank has.
        shown = _gpu_order(
            plan.ranks, own, len(own.gpus) if reorder_gpus else 1, rank.free_gpus, devices
        )
    environment |= variables.of_gpus(shown, devices, plan.gpu_ids)
    if (fabric := libfabric.variables(own.nics, devices)) and not libfabric.is_chosen(os.environ):
        environment |= fabric
    if not ucx.is_set(os.environ):
        environment[ucx.VARIABLE] = ucx.net_devices(own.nics, plan.devices)

    binding.bind_cpus(parse_list(cpus_of(own)))
    notes = list(plan.notes)
    if cause := _set_memory_policy(own, memory_policy, job.memory):
        notes.append(f"memory is not bound: {cause}")
    if verbose:
        click.echo(text.plan(replace(plan, ranks=[own], notes=notes)), err=True, nl=False)
    elif rank.number == 0:
        click.echo(lines(f"carto run: {note}" for note in notes), err=True, nl=False)
    _become(command, environment)


def _local_rank(job: JobOptions, sources: Sources, placement: str | None) -> LocalRank:
    # click takes an empty variable for an unset one, and the job would run in any order.
    if (os.environ.get("CARTO_PLACEMENT") if placement is None else placement) == "":
        raise BadInput("the name of the placement's file is empty")
    if placement is None:
        return LocalRank(job, sources)
    from carto.cli.placed_rank import PlacedRank

    return PlacedRank(job, sources, placement)


def _gpu_order(
    ranks: Sequence[Rank], own: Rank, each: int, free: Sequence[str], devices: Mapping[str, Device]
) -> list[str]:
    """Every GPU, such that a rank's own start at device `each` times its number."""
    order = list(dict.fromkeys(gpu for rank in ranks for gpu in rank.gpus[:each]))
    vendor = devices[own.gpus[0]].vendor_id
    if vendor in (NVIDIA, AMD):
        # CUDA may hide whole GPUs from a process that is shown a MIG instance.
        order += [gpu for gpu in free if gpu not in order and (vendor == AMD or "." not in gpu)]
    for device, gpu in enumerate(own.gpus[:each], own.rank * each):
        found, wanted = order.index(gpu), device % len(order)  # they differ if ranks share GPUs
        order[found], order[wanted] = order[wanted], order[found]
    tiles_or_mig = vendor != AMD and any("." in gpu for gpu in order)
    if len(ranks) > 1 and (
        tiles_or_mig or (vendor == INTEL and order != sorted(order, key=natural))
    ):
        raise Infeasible(
            f"the runtime cannot be made to show {own.gpus[0]} as device {own.rank * each}; "
            "give --hide-gpus, and let the program take device 0"
        )
    return order


def _set_memory_policy(own: Rank, policy: str | None, allowed: str | None) -> str | None:
    if policy:
        return binding.bind_memory(own.memory, policy)
    if allowed:  # the kernel fills these nodes from the nearest on
        return binding.bind_memory(parse_list(allowed), "bind")
    return None if binding.has_memory_policy() else binding.bind_memory(own.memory, "preferred")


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
