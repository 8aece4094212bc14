"""Commands that query the network between hosts."""

import os
from typing import Any

import click

from carto.cli.host import tell_found
from carto.cli.options import (
    candidates_option,
    ends_arguments,
    fabric_option,
    limit_option,
    together,
)
from carto.cli.querying import json_option, output_option, print_query, server_options
from carto.graph.findings import has_errors
from carto.queries import fabric as queries

fabric_options = together(fabric_option, server_options, json_option)
type_option = click.option("--type", "-t", metavar="TYPE", help="host or switch.")


@click.group()
def fabric() -> None:
    """Ask about the network between hosts."""


@fabric.command()
@click.argument("name", required=False)
@type_option
@fabric_options
def find(name: str | None, type: str | None, **options: Any) -> None:
    """Describe the host or switch with this name or GUID. Without NAME, list them."""
    tell_found(queries.fabric_nodes, queries.fabric_find_node, name, type, options)


@fabric.command()
@ends_arguments
@fabric_options
def distance(source: str, target: str, **options: Any) -> None:
    """Count the cables between two nodes. Exits with 1 if no path is known."""
    if (
        print_query(queries.fabric_distance, {"from": source, "to": target}, options).distance
        is None
    ):
        raise SystemExit(1)


@fabric.command()
@click.argument("source", metavar="FROM")
@type_option
@limit_option
@fabric_options
def distances(source: str, type: str | None, limit: int | None, **options: Any) -> None:
    """List the other hosts and switches, nearest first."""
    print_query(queries.fabric_distances, {"from": source, "type": type, "limit": limit}, options)


@fabric.command()
@click.argument("count", type=click.IntRange(1))
@candidates_option
@fabric_options
def select(count: int, candidates: list[str] | None, **options: Any) -> None:
    """Choose the COUNT most compact hosts, and print them as a Slurm host list."""
    print_query(queries.fabric_select, {"count": count, "candidates": candidates}, options)


@fabric.command()
@output_option
@fabric_options
def export(**options: Any) -> None:
    """Write a topology.conf for Slurm's tree plugin."""
    output = options["output"]
    if output and os.path.realpath(output) in map(os.path.realpath, options["fabric"]):
        raise click.UsageError("--output would overwrite the file that --fabric names")
    print_query(queries.fabric_export, {}, options)


@fabric.command()
@click.option("--hosts", metavar="HOSTS", help="A Slurm host list of those that should be there.")
@fabric_options
def check(hosts: str | None, **options: Any) -> None:
    """Look for slow cables, missing uplinks and missing hosts. Exits with 1 on an error."""
    if has_errors(print_query(queries.fabric_check, {"hosts": hosts}, options).findings):
        raise SystemExit(1)
