"""The commands that find hosts for a job."""

import click
import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from carto.cli.job_hosts import JobHosts, job_hosts_options
from carto.cli.options import PATH, Decorator, candidates_option, read_text, share_options, together
from carto.cli.querying import (
    Backend,
    Printer,
    cluster_options,
    format_option,
    output_option,
    print_query,
)
from carto.cli.records import with_records
from carto.errors import BadInput, explained
from carto.host.plan.model import InUse
from carto.host.plan.ports import NIC_TYPES
from carto.queries import cluster_place as queries
from carto.text.table import safe


class NeedOptions(Struct, frozen=True, kw_only=True):
    cores_per_rank: int | None
    gpus_per_rank: int | None
    nic_type: str | None
    cpu_class: str | None
    gpu_class: str | None
    nic_class: str | None
    busy: dict[str, InUse] | None


def _class_option(flag: str, between: str, *classes: str) -> Decorator:
    choice = click.Choice([*classes, "PHB", "NODE", "SYS"], case_sensitive=False)
    return click.option(flag, type=choice, help=f"The farthest path {between}.")


def _read_busy(
    context: click.Context, option: click.Parameter, path: str | None
) -> dict[str, InUse] | None:
    if path is None:
        return None
    try:
        return msgspec.json.decode(read_text(path), type=dict[str, InUse])
    except (msgspec.DecodeError, RecursionError) as error:
        example = 'it must be like {"n01": {"gpus": ["gpu0"], "cpus": "0-23"}}'
        raise BadInput(f"--busy {path}: {explained(error)}", advice=example) from None


need_options = together(
    share_options(cores="1", gpus="0"),
    click.option(
        "--nic-type",
        type=click.Choice(NIC_TYPES, case_sensitive=False),
        help="A port that it needs.",
    ),
    _class_option("--cpu-class", "from a rank's CPUs to its GPUs"),
    _class_option(
        "--gpu-class", "among a rank's GPUs, or all ranks' if each has one", "NVL", "PIX", "PXB"
    ),
    _class_option("--nic-class", "from each GPU, or else the CPUs, to a NIC", "PIX", "PXB"),
    click.option(
        "--busy", type=PATH, callback=_read_busy, help="What is in use, as JSON; - reads it."
    ),
)


@click.command()
@click.argument("count", metavar="[RANKS]", type=click.IntRange(1), required=False)
@click.option(
    "--ranks", "-n", type=click.IntRange(1), metavar="N", help="Ranks on each host.  [default: 1]"
)
@need_options
@candidates_option
@cluster_options
@with_records
def fit(
    count: int | None,
    ranks: int | None,
    need: NeedOptions,
    candidates: list[str] | None,
    backend: Backend,
    printer: Printer,
) -> None:
    """List the healthy hosts that can each take RANKS ranks. Exits with 1 if none can."""
    if count and ranks:
        raise click.UsageError("give the number of ranks once, as in --ranks 8")
    params = asdict(need) | {"ranks": count or ranks, "candidates": candidates}
    if not print_query(queries.fit, params, backend, printer).names:
        raise SystemExit(1)


@click.command()
@job_hosts_options
@need_options
@format_option(queries.place)
@output_option
@cluster_options
@with_records
def place(hosts: JobHosts, need: NeedOptions, backend: Backend, printer: Printer) -> None:
    """Choose COUNT hosts for a job, their launch order, and each rank's GPUs and NICs."""
    answer = print_query(queries.place, hosts.params() | asdict(need), backend, printer)
    if printer.output or printer.format not in (None, "text", "json"):
        for note in [*answer.notes, *[f"out of date: {answer.error}"] * bool(answer.error)]:
            click.echo(safe(f"note: {note}"), err=True)
