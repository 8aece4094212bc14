"""Commands that query one host's graph."""

from typing import Any

import click

from carto.cli.options import ends_arguments, limit_option, type_option
from carto.cli.querying import print_query, query_options
from carto.queries import host as queries
from carto.queries.query import Query


def tell_found(
    listing: Query[Any, Any],
    lookup: Query[Any, Any],
    name: str | None,
    type: str | None,
    options: dict[str, Any],
) -> None:
    """What a `find` command does."""
    if name is not None and type:
        raise click.UsageError("give NAME or --type, not both")
    if name is None:
        print_query(listing, {"type": type}, options)
    else:
        print_query(lookup, {"name": name}, options)


@click.command()
@query_options
def show(**options: Any) -> None:
    """Draw the host as a tree: sockets, NUMA nodes, and the devices below each root port."""
    from carto.queries.export import graph

    print_query(graph, {}, options)


@click.command()
@click.argument("name", required=False)
@type_option
@query_options
def find(name: str | None, type: str | None, **options: Any) -> None:
    """Describe the node with this name, alias or address. Without NAME, list the nodes."""
    tell_found(queries.nodes, queries.find_node, name, type, options)


@click.command()
@ends_arguments
@query_options
def distance(source: str, target: str, **options: Any) -> None:
    """Measure the lightest path between two nodes. Exits with 1 if there is none."""
    if print_query(queries.distance, {"from": source, "to": target}, options).distance is None:
        raise SystemExit(1)


@click.command()
@click.argument("source", metavar="FROM")
@type_option
@limit_option
@query_options
def distances(source: str, type: str | None, limit: int | None, **options: Any) -> None:
    """List the other nodes, nearest first."""
    print_query(queries.distances, {"from": source, "type": type, "limit": limit}, options)


@click.command()
@click.argument("source", metavar="[FROM]", required=False)
@type_option
@click.option("--cpus", metavar="LIST", help="Start from any of these CPUs, such as 0-7.")
@click.option(
    "--pid", type=click.IntRange(1), metavar="N", help="Start from the CPUs of this process."
)
@query_options
def nearest(
    source: str | None, type: str | None, cpus: str | None, pid: int | None, **options: Any
) -> None:
    """List all usable nodes that tie for nearest. Exits with 1 if there is none."""
    if [source, cpus, pid].count(None) != 2:
        raise click.UsageError("give exactly one of FROM, --cpus and --pid")
    values = {"from": source, "type": type, "cpus": cpus, "pid": pid}
    if not print_query(queries.nearest, values, options).nearest:
        raise SystemExit(1)


@click.command()
@click.option("--rows", help="Comma-separated types or names.  [default: GPUs and NICs]")
@click.option("--columns", help="Likewise.  [default: the rows]")
@query_options
def matrix(rows: str | None, columns: str | None, **options: Any) -> None:
    """Tabulate path classes, like nvidia-smi topo -m."""
    print_query(queries.matrix, {"rows": rows, "columns": columns}, options)
