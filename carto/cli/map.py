"""The command that maps ranks onto a machine."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any

import click
from msgspec.structs import asdict

from carto.cli.options import PATH, Decorator, fabric_option, host_options
from carto.cli.querying import (
    format_option,
    json_option,
    output_option,
    print_query,
    server_options,
)
from carto.errors import quoted
from carto.inputs.process_graph import load_process_graph
from carto.mapping.progress import watching
from carto.queries.map import mapping

_QUIET_S = 1.0  # a shorter run shows no progress


def _list_option(flag: str, metavar: str, item: Callable[[str], object], help: str) -> Decorator:
    def parse(context: click.Context, option: click.Parameter, text: str | None) -> Any:
        try:
            return (
                text
                if text is None
                else [*map(item, re.split(r"\s*[x,]\s*", text.lower().strip()))]
            )
        except (ValueError, click.BadParameter):
            raise click.BadParameter(f"{quoted(text)} is not like {metavar}") from None

    return click.option(flag, metavar=metavar, callback=parse, help=help)


def _level(text: str) -> dict[str, float]:
    count, cost = text.split(":")
    return {"count": int(count), "cost": float(cost)}


@click.command("map")
@_list_option("--cart", "16x16x8", int, "The ranks form this grid, last dimension fastest.")
@_list_option(
    "--periods", "1,1,0", click.BOOL, "Its dimensions that wrap; 1 for all.  [default: 0]"
)
@_list_option("--weights", "1,1,4", float, "The traffic along each of its dimensions.")
@click.option("--graph", type=PATH, help="The ranks form this METIS or Matrix Market graph.")
@_list_option("--torus", "8x8x8", int, "The machine is this torus, first dimension fastest.")
@_list_option("--wrap", "1,1,0", click.BOOL, "Its dimensions that wrap; 0 for none.  [default: 1]")
@_list_option("--tree", "8:50,32:1", _level, "The machine is this tree: COUNT:COST from the top.")
@click.option(
    "--hosts",
    "host_list",
    metavar="HOSTS",
    help="Hosts of the fabric, or names for a torus or tree.",
)
@click.option(
    "--ranks-per-host",
    "--ranks-per-node",
    type=click.IntRange(1),
    metavar="N",
    help="The slots of each host or torus node.  [default: 1]",
)
@click.option(
    "--within-hosts",
    is_flag=True,
    help="Each host is like this one, or the server's: map onto its sockets, NUMA nodes and "
    "caches too. Typing --input implies it.",
)
@click.option("--packed", is_flag=True, help="Use only the first slots; mpich implies it.")
@format_option(mapping)
@output_option
@fabric_option
@host_options
@server_options
@json_option
def map_command(within_hosts: bool, packed: bool, **options: Any) -> None:
    """Give each rank a slot, so that ranks that talk are close.

    Describe the ranks with --cart or --graph, and the machine with --torus, --tree or --hosts.
    """
    typed = click.core.ParameterSource.COMMANDLINE
    within_hosts |= click.get_current_context().get_parameter_source("input") == typed
    if not within_hosts:
        del options["input"]
    machine = _machine(options) | {"within_hosts": within_hosts}
    packed |= options["format"] == "mpich"
    with _progress():
        print_query(
            mapping,
            {"processes": _processes(options), "machine": machine, "packed": packed},
            options,
        )


def _processes(options: dict[str, Any]) -> dict[str, Any]:
    dims, periods, weights = options["cart"], options["periods"], options["weights"]
    if (dims is None) == (options["graph"] is None):
        raise click.UsageError("give exactly one of --cart and --graph")
    if dims:
        return {"cart": {"dims": dims, "periods": _each(periods, dims), "weights": weights}}
    if periods or weights:
        raise click.UsageError("--periods and --weights go with --cart")
    return {"graph": asdict(load_process_graph(options["graph"]))}


def _machine(options: dict[str, Any]) -> dict[str, Any]:
    dims, levels, seats = options["torus"], options["tree"], options["ranks_per_host"]
    if (dims and levels) or (dims or levels or options["host_list"]) is None:
        raise click.UsageError("give one of --torus, --tree and --hosts")
    if options["wrap"] and not dims:
        raise click.UsageError("--wrap goes with --torus")
    machine = {"hosts": options["host_list"]}
    if dims or levels:
        options["fabric"] = ()
    if dims:
        wrap = _each(options["wrap"], dims)
        return machine | {"torus": {"dims": dims, "wrap": wrap, "ranks_per_node": seats or 1}}
    return machine | {"tree": levels and {"levels": levels}, "ranks_per_host": seats}


def _each(flags: list[bool] | None, dims: list[int]) -> list[bool] | None:
    return flags * len(dims) if flags and len(flags) == 1 else flags


@contextmanager
def _progress() -> Iterator[None]:
    """In a terminal, a bar on standard error for each stage of a long run."""
    shown_from = monotonic() + _QUIET_S
    bar: Any = None

    def show(stage: str, done: float) -> None:
        nonlocal bar
        if monotonic() < shown_from or not sys.stderr.isatty():
            return
        if bar and (bar.label != stage or done >= 1):
            bar.update(100 - bar.pos)
            bars.close()
            bar = None
        if done < 1:
            bar = bar or bars.enter_context(
                click.progressbar(length=100, label=stage, file=sys.stderr)
            )
            bar.update(int(done * 100) - bar.pos)

    with ExitStack() as bars, watching(show):
        yield
