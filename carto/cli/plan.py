"""The command that plans a job's ranks on one host."""

import os
from typing import Any

import click
from msgspec import Struct
from msgspec.structs import asdict, replace

from carto.cli.options import checked_sources, setting, share_options, together
from carto.cli.output import write
from carto.cli.querying import (
    HostBackend,
    Printer,
    format_option,
    output_option,
    print_query,
    query_options,
)
from carto.cli.records import with_records
from carto.cpuset import format_list
from carto.host.plan.model import Plan
from carto.queries.plan import Job
from carto.queries.plan import plan as query
from carto.queries.snapshot import Sources
from carto.words import split_commas

job_options = together(
    share_options(cores="the most that are local", gpus="an equal share"),
    click.option("--nic-type", metavar="TYPES", help="infiniband, rdma, ethernet or nic (any)."),
    click.option("--cpus", metavar="LIST", help="The free CPUs, such as 0-23,48-71."),
    click.option("--gpus", metavar="NAMES", help="The free GPUs, by name, PCI address or UUID."),
    click.option("--nics", metavar="NAMES", help="The ports that the job may use."),
    setting(
        "--gpu-ids",
        type=click.Choice(["uuid", "index"], case_sensitive=False),
        help="Select GPUs by index, for programs that reject UUIDs.  [default: uuid]",
    ),
    click.option("--memory", metavar="LIST", help="The NUMA nodes whose memory may be used."),
    click.option("--oversubscribe", is_flag=True, help="Share cores and GPUs if too few."),
)


class JobOptions(Struct, frozen=True, kw_only=True):
    """The options of `plan` and `run` that describe the job."""

    ranks: int | None
    cores_per_rank: int | None
    gpus_per_rank: int | None
    nic_type: str | None
    cpus: str | None
    gpus: str | None
    nics: str | None
    gpu_ids: str | None
    memory: str | None
    oversubscribe: bool
    rank: int | None
    cpuset: str | None = None
    slot_unit: str | None = None

    def __post_init__(self) -> None:
        for name in ("cpus", "memory", "cpuset"):
            if getattr(self, name) == "":  # an unset shell variable must not free the whole machine
                raise click.UsageError(f"--{name} is empty")

    def params(self) -> dict[str, Any]:
        """Those that were given, as the parameters of the plan query."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return given | {name: split_commas(given[name]) for name in given.keys() & {"gpus", "nics"}}


@click.command()
@click.argument("count", metavar="[RANKS]", type=click.IntRange(1), required=False)
@click.option(
    "--ranks", "-n", type=click.IntRange(1), metavar="N", help="How many ranks run on this host."
)
@job_options
@click.option("--rank", type=click.IntRange(0), metavar="N", help="Print this rank alone.")
@click.option("--cpuset", metavar="LIST", help="For a rankfile: the CPUs of mpirun's cgroup.")
@click.option(
    "--slot-unit", type=click.Choice(["core", "thread"]), help="What a rankfile's slots count."
)
@format_option(query)
@output_option
@query_options
@with_records
def plan(count: int | None, job: JobOptions, backend: HostBackend, printer: Printer) -> None:
    """Choose whole cores, local memory, GPUs and the nearest NICs for each rank.

    On this machine, what is free defaults to carto's own affinity, GPUs and ports.
    With --input or --url it defaults to everything.
    """
    if (count is None) == (job.ranks is None):
        raise click.UsageError("give the number of ranks once, as in --ranks 8")
    values = {"ranks": count} | job.params()
    backend = backend.url_or("input", "root")
    if backend.url or backend.sources.input:
        print_query(query, values, backend, printer)
        return
    format = printer.format_of(query)
    write(
        format.render(_plan_here(checked_sources(backend.sources), query.parse(values))),
        printer.output,
    )


def _plan_here(sources: Sources, job: Job) -> Plan:
    from carto.probes.live.confinement import Confinement
    from carto.queries.here import Here

    snapshot, confinement = sources.read_for_a_rank(), Confinement()
    cpuset = confinement.cpuset()
    if job.cpuset is None:
        cpus = job.cpus or format_list(os.sched_getaffinity(0))
        job = replace(job, cpus=cpus, cpuset=format_list(cpuset) if cpuset else None)
    job = replace(job, slot_unit=job.slot_unit or confinement.slot_unit(snapshot.host, cpuset))
    return Here(snapshot, sources, job).plan(job)
