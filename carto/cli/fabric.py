"""Commands that query the network between hosts."""

import os
import sys

import click
from msgspec.structs import replace

from carto.cli.fabric_export import export
from carto.cli.host import print_found
from carto.cli.host_lists import is_path
from carto.cli.job_hosts import JobHosts, job_hosts_options
from carto.cli.options import (
    PATH,
    ends_arguments,
    fabric_option,
    hosts_option,
    limit_option,
    together,
)
from carto.cli.output import write
from carto.cli.querying import (
    Backend,
    Printer,
    format_option,
    json_option,
    output_option,
    print_query,
    server_options,
)
from carto.cli.records import with_records
from carto.cli.tasks import TaskGroup
from carto.errors import Infeasible
from carto.fabric.fabric import Fabric
from carto.graph.findings import has_errors
from carto.hostlist import abridged
from carto.queries import fabric as queries
from carto.queries.query import to_json
from carto.queries.snapshot import Sources
from carto.text.table import lines, safe

fabric_options = together(fabric_option, hosts_option, server_options, json_option)
type_option = click.option("--type", "-t", metavar="TYPE", help="host or switch.")

_TASKS = {
    "What is near what": {
        "find": "Describe a host or switch, or list them.",
        "cables": "List where each cable of a host or switch goes.",
        "distance": "Count the cables between two hosts or switches.",
        "distances": "List the others by their distance from one.",
    },
    "Is it healthy": {
        "check": "Find slow, misplaced and missing cables.",
        "diff": "Compare two cablings.",
    },
    "Where should this job go": {"select": "Choose the most compact hosts, by the cables alone."},
    "Feed Slurm": {"export": "Write topology.conf or topology.yaml."},
}


@click.group(cls=TaskGroup, tasks=_TASKS)
def fabric() -> None:
    """Ask about the network between hosts.

    Give Slurm's topology.conf or the output of ibnetdiscover as --fabric, or the hosts' records
    with LLDP neighbours as --hosts. Or ask a server with --url.
    """


fabric.add_command(export)


@fabric.command()
@click.argument("name", required=False)
@type_option
@fabric_options
@with_records
def find(name: str | None, type: str | None, backend: Backend, printer: Printer) -> None:
    """Describe the host or switch with this name or GUID. Without NAME, list them."""
    print_found(queries.fabric_nodes, queries.fabric_find_node, name, type, backend, printer)


@fabric.command()
@ends_arguments
@fabric_options
@with_records
def distance(source: str, target: str, backend: Backend, printer: Printer) -> None:
    """Count the cables between two nodes. Exits with 1 if no path is known."""
    route = print_query(queries.fabric_distance, {"from": source, "to": target}, backend, printer)
    if route.distance is None:
        raise SystemExit(1)


@fabric.command()
@click.argument("source", metavar="FROM")
@type_option
@limit_option
@fabric_options
@with_records
def distances(
    source: str, type: str | None, limit: int | None, backend: Backend, printer: Printer
) -> None:
    """List the other hosts and switches, nearest first."""
    params = {"from": source, "type": type, "limit": limit}
    print_query(queries.fabric_distances, params, backend, printer)


@fabric.command()
@job_hosts_options
@format_option(queries.fabric_select)
@output_option
@fabric_options
@with_records
def select(hosts: JobHosts, backend: Backend, printer: Printer) -> None:
    """Choose the COUNT most compact hosts, and print them as a Slurm host list.

    With --parallel they are those that keep its groups together, in launch order.
    """
    answer = print_query(queries.fabric_select, hosts.params(), backend, printer)
    if answer.faulty:
        faulty = safe(abridged(answer.faulty))
        click.echo(f"too few hosts are sound, so these have faults: {faulty}", err=True)
    if answer.max_cables and not printer.as_json and sys.stdout.isatty():
        click.echo(f"at most {answer.max_cables} cables apart", err=True)


@fabric.command()
@click.argument("name")
@fabric_options
@with_records
def cables(name: str, backend: Backend, printer: Printer) -> None:
    """List where each cable of a host or switch goes."""
    print_query(queries.fabric_cables, {"name": name}, backend, printer)


@fabric.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@json_option
def diff(old: str, new: str, as_json: bool) -> None:
    """Tell how the cabling of NEW differs from that of OLD. Exits with 1 if it does.

    Each is a file as for --fabric, or a folder as for --hosts.
    """
    from carto.fabric.diff import CableChanges, diff
    from carto.text.differences import SIGNS

    found = diff(*map(_fabric_at, (old, new)))
    text = lines([f"{SIGNS[one.change]} {one.message}" for one in found] or ["no differences"])
    write(to_json(CableChanges(found)) if as_json else text)
    if found:
        raise SystemExit(1)


def _fabric_at(path: str) -> Fabric:
    sources = Sources(hosts=path) if os.path.isdir(path) else Sources(fabric=(path,))
    if (fabric := sources.read(host=False).known_fabric) is None:
        raise Infeasible(f"{path}: its records name no LLDP neighbour and no NVLink domain")
    return fabric


@fabric.command()
@click.option(
    "--hosts",
    "host_list",
    metavar="HOSTS",
    help="A Slurm host list of those that should be there, or a folder of their records.",
)
@together(fabric_option, server_options, json_option)
@with_records
def check(host_list: str | None, backend: Backend, printer: Printer) -> None:
    """Look for slow and misplaced cables, and for what is missing. Exits with 1 on an error."""
    if host_list and (os.path.isdir(host_list) or is_path(host_list)):
        backend = replace(backend, sources=replace(backend.sources, hosts=host_list))
        host_list = None
    answer = print_query(queries.fabric_check, {"hosts": host_list}, backend, printer)
    if has_errors(answer.findings):
        raise SystemExit(1)
