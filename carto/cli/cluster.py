"""Commands that ask about many hosts at once."""

import os
from typing import get_args

import click
from msgspec import Struct
from msgspec.structs import asdict, replace

from carto.cli.cluster_export import export
from carto.cli.cluster_page import page
from carto.cli.cluster_place import fit, place
from carto.cli.host_lists import check_host_list, check_records
from carto.cli.options import ends_arguments
from carto.cli.output import exit_with, write
from carto.cli.querying import Backend, Printer, cluster_options, print_query
from carto.cli.records import with_records
from carto.cli.tasks import TaskGroup
from carto.graph.findings import Verdict
from carto.inputs.host import load_expected
from carto.queries import cluster as queries

_TASKS = {
    "What is near what": {
        "hosts": "List the hosts, with their devices and state.",
        "distance": "Show the path between devices on two hosts.",
        "page": "Draw the cluster as one HTML file.",
    },
    "Is it healthy": {
        "check": "Check the hosts, their differences and their cables.",
        "outliers": "Tell how hosts differ from their peers.",
    },
    "Where should this job go": {
        "place": "Choose hosts, GPUs, NICs and the launch order.",
        "fit": "List the hosts that could take it, and why others cannot.",
    },
    "Feed Slurm": {"export": "Write NodeName lines, gres.conf or blocks."},
}


@click.group(cls=TaskGroup, tasks=_TASKS)
def cluster() -> None:
    """Ask about many hosts at once.

    Save each with `carto export -o FOLDER/NAME.json`, and give that folder as --hosts. Or ask a
    server with --url.
    """


cluster.add_command(export)
cluster.add_command(page)
cluster.add_command(fit)
cluster.add_command(place)


class FilterOptions(Struct, frozen=True, kw_only=True):
    names: str | None
    verdict: str | None
    code: str | None
    hardware: str | None


@cluster.command()
@click.argument("names", required=False, callback=check_host_list)
@click.option(
    "--verdict", type=click.Choice(get_args(Verdict), case_sensitive=False), help="Only these."
)
@click.option("--code", metavar="CODE", help="Only those with this finding, such as port-down.")
@click.option("--hardware", metavar="ID", help="Only those with this `hardware` in --json.")
@click.option("--each", is_flag=True, help="One row for each host.")
@cluster_options
@with_records
def hosts(wanted: FilterOptions, each: bool, backend: Backend, printer: Printer) -> None:
    """List the hosts, or those of the host list NAMES. Exits with 1 if a record is unreadable."""
    if each and not printer.as_json:
        printer = replace(printer, format="rows")
    if print_query(queries.hosts, asdict(wanted), backend, printer).unreadable:
        raise SystemExit(1)


@cluster.command()
@cluster_options
@with_records
def outliers(backend: Backend, printer: Printer) -> None:
    """Tell which hosts differ from their peers. Exits with 1 if any does, or is unreadable."""
    answer = print_query(queries.outliers, {}, backend, printer)
    if answer.outliers or answer.unreadable:
        raise SystemExit(1)


@cluster.command()
@click.option(
    "--expect",
    metavar="HOST",
    help="A saved machine, or one of the hosts, that all should be like.",
)
@cluster_options
@with_records
def check(expect: str | None, backend: Backend, printer: Printer) -> None:
    """Check the hosts, their differences and the cabling.

    Exits with 0 if all is healthy, 1 if anything is broken, and 3 if that is unknown.
    """
    if expect is None or not (os.path.exists(expect) or os.sep in expect):
        exit_with(print_query(queries.cluster_check, {"expect": expect}, backend, printer).verdict)
        return
    backend = backend.url_or("hosts")
    if backend.url:
        raise click.UsageError("a server cannot read that file; give --expect one of its hosts")
    check_records(backend.sources.hosts)
    snapshot = replace(backend.sources.read(host=False), golden=load_expected(expect))
    answer = queries.cluster_check.answer(snapshot, queries.GoldenHost())
    write(printer.format_of(queries.cluster_check).render(answer))
    exit_with(answer.verdict)


@cluster.command()
@ends_arguments
@cluster_options
@with_records
def distance(source: str, target: str, backend: Backend, printer: Printer) -> None:
    """Measure the way between two ends, each HOST or HOST/NODE. Exits with 1 if none is known."""
    route = print_query(queries.distance, {"from": source, "to": target}, backend, printer)
    if route.distance is None:
        raise SystemExit(1)
