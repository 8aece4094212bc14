"""Commands that query one host's graph."""

from typing import Any

import click

from carto.cli.options import ends_arguments, limit_option, type_option
from carto.cli.querying import Backend, HostBackend, Printer, print_query, query_options
from carto.cli.records import with_records
from carto.queries import host as queries
from carto.queries.query import Query


def print_found(
    listing: Query[Any, Any],
    lookup: Query[Any, Any],
    name: str | None,
    type: str | None,
    backend: Backend,
    printer: Printer,
) -> None:
    """The `find` commands: print the node with this name, or else list those of this type."""
    if name is not None and type:
        raise click.UsageError("give NAME or --type, not both")
    if name is None:
        print_query(listing, {"type": type}, backend, printer)
    else:
        print_query(lookup, {"name": name}, backend, printer)


@click.command()
@query_options
@with_records
def show(backend: HostBackend, printer: Printer) -> None:
    """Draw the host as a tree: sockets, NUMA nodes, and the devices below each root port."""
    from carto.queries.export import graph

    print_query(graph, {}, backend, printer)


@click.command()
@click.argument("name", required=False)
@type_option
@query_options
@with_records
def find(name: str | None, type: str | None, backend: HostBackend, printer: Printer) -> None:
    """Describe the node with this name, alias or address. Without NAME, list the nodes."""
    print_found(queries.nodes, queries.find_node, name, type, backend, printer)


@click.command()
@ends_arguments
@query_options
@with_records
def distance(source: str, target: str, backend: HostBackend, printer: Printer) -> None:
    """Measure the lightest path between two nodes. Exits with 1 if there is none."""
    route = print_query(queries.distance, {"from": source, "to": target}, backend, printer)
    if route.distance is None:
        raise SystemExit(1)


@click.command()
@click.argument("source", metavar="FROM")
@type_option
@limit_option
@query_options
@with_records
def distances(
    source: str, type: str | None, limit: int | None, backend: HostBackend, printer: Printer
) -> None:
    """List the other nodes, nearest first."""
    print_query(queries.distances, {"from": source, "type": type, "limit": limit}, backend, printer)


@click.command()
@click.argument("source", metavar="[FROM]", required=False)
@type_option
@click.option("--cpus", metavar="LIST", help="Start from any of these CPUs, such as 0-7.")
@click.option(
    "--pid", type=click.IntRange(1), metavar="N", help="Start from the CPUs of this process."
)
@query_options
@with_records
def nearest(
    source: str | None,
    type: str | None,
    cpus: str | None,
    pid: int | None,
    backend: HostBackend,
    printer: Printer,
) -> None:
    """List all usable nodes that tie for nearest. Exits with 1 if there is none."""
    if [source, cpus, pid].count(None) != 2:
        raise click.UsageError("give exactly one of FROM, --cpus and --pid")
    params = {"from": source, "type": type, "cpus": cpus, "pid": pid}
    if not print_query(queries.nearest, params, backend, printer).nearest:
        raise SystemExit(1)


@click.command()
@click.option("--rows", help="Comma-separated types or names.  [default: GPUs and NICs]")
@click.option("--columns", help="Likewise.  [default: the rows]")
@query_options
@with_records
def matrix(rows: str | None, columns: str | None, backend: HostBackend, printer: Printer) -> None:
    """Tabulate path classes, like nvidia-smi topo -m."""
    print_query(queries.matrix, {"rows": rows, "columns": columns}, backend, printer)
