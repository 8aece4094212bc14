"""Writing the graph for other tools."""

import os
from typing import Any

import click

from carto.cli.options import type_option
from carto.cli.querying import format_option, output_option, print_query, query_options
from carto.queries.export import FORMATS, graph

_PICTURES = (".svg", ".png", ".pdf", ".jpg")
_BY_ENDING = {".gv": "dot", ".txt": "text", ".xml": "nccl", ".conf": "gres", ".htm": "html"}


@click.command()
@format_option(graph, "by the ending of --output, else json")
@output_option
@type_option
@click.option("--no-routes", is_flag=True, help="With --type, drop the nodes in between too.")
@query_options
def export(type: str | None, no_routes: bool, **options: Any) -> None:
    """Write the graph for another tool, or as a picture."""
    ending = os.path.splitext(options["output"] or "")[1].lower()
    implied = _BY_ENDING.get(ending, ending[1:])
    if not options["format"] and not options["as_json"]:
        if ending in _PICTURES:
            raise click.UsageError(f"carto cannot write {ending}; use .html, or .dot for Graphviz")
        options["format"] = implied if implied in FORMATS else "json"
    print_query(graph, {"type": type, "routes": not no_routes}, options)
