"""The command that maps ranks onto a machine."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import Any

import click
from msgspec import Struct
from msgspec.structs import asdict, replace

from carto.cli.host_lists import check_host_list
from carto.cli.options import (
    PATH,
    Decorator,
    fabric_option,
    host_options,
    without,
)
from carto.cli.precedence import is_on_command_line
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
from carto.errors import quoted
from carto.inputs.process_graph import load_process_graph
from carto.mapping.progress import watching
from carto.queries.map import mapping

_QUIET_S = 1.0  # a shorter run shows no progress


class ProcessOptions(Struct, frozen=True, kw_only=True):
    """How the ranks talk to each other."""

    cart: list[int] | None
    periods: list[bool] | None
    weights: list[float] | None
    graph: str | None

    def params(self) -> dict[str, object]:
        if self.cart is not None and self.graph is None:
            periods = _per_dimension(self.periods, self.cart)
            return {"cart": {"dims": self.cart, "periods": periods, "weights": self.weights}}
        if self.cart is not None or self.graph is None:
            raise click.UsageError("give exactly one of --cart and --graph")
        if self.periods or self.weights:
            raise click.UsageError("--periods and --weights go with --cart")
        return {"graph": asdict(load_process_graph(self.graph))}


class MachineOptions(Struct, frozen=True, kw_only=True):
    """What the ranks are mapped onto."""

    torus: list[int] | None
    wrap: list[bool] | None
    tree: list[dict[str, float]] | None
    host_list: str | None
    ranks_per_host: int | None

    def params(self) -> dict[str, object]:
        if (self.torus and self.tree) or (self.torus or self.tree or self.host_list) is None:
            raise click.UsageError("give one of --torus, --tree and --hosts")
        if self.torus:
            wrap = _per_dimension(self.wrap, self.torus)
            torus = {"dims": self.torus, "wrap": wrap, "ranks_per_node": self.ranks_per_host or 1}
            return {"hosts": self.host_list, "torus": torus}
        if self.wrap:
            raise click.UsageError("--wrap goes with --torus")
        tree = self.tree and {"levels": self.tree}
        return {"hosts": self.host_list, "tree": tree, "ranks_per_host": self.ranks_per_host}


def _list_option(flag: str, metavar: str, item: Callable[[str], object], help: str) -> Decorator:
    def parse(context: click.Context, option: click.Parameter, text: str | None) -> Any:
        if text is None:
            return None
        try:
            return [item(word) for word in re.split(r"\s*[x,]\s*", text.lower().strip())]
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
@click.option(
    "--graph",
    type=PATH,
    help="The ranks form this METIS or Matrix Market graph, or talk as in Open MPI's monitoring "
    "output: a file, a folder or a prefix.",
)
@_list_option("--torus", "8x8x8", int, "The machine is this torus, first dimension fastest.")
@_list_option("--wrap", "1,1,0", click.BOOL, "Its dimensions that wrap; 0 for none.  [default: 1]")
@_list_option("--tree", "8:50,32:1", _level, "The machine is this tree: COUNT:COST from the top.")
@click.option(
    "--hosts",
    "host_list",
    metavar="HOSTS",
    callback=check_host_list,
    help="A host list: those of the fabric, or names for a torus or tree.",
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
    help="Map onto each host's sockets, NUMA nodes and caches too, as its record has them.",
)
@click.option(
    "--cluster",
    "hosts",
    type=PATH,
    metavar="FOLDER",
    envvar="CARTO_HOSTS",
    show_envvar=True,
    help="A folder with one saved machine for each host. Typing it implies --within-hosts.",
)
@click.option(
    "--hosts-alike",
    is_flag=True,
    help="As --within-hosts, but every host is like this machine, or the server's. "
    "Typing --input implies it.",
)
@click.option("--packed", is_flag=True, help="Use only the first slots; mpich implies it.")
@format_option(mapping)
@output_option
@fabric_option
@host_options
@server_options
@json_option
@with_records
def map_command(
    processes: ProcessOptions,
    machine: MachineOptions,
    within_hosts: bool,
    hosts_alike: bool,
    packed: bool,
    backend: Backend,
    printer: Printer,
) -> None:
    """Give each rank a slot, so that ranks that talk are close.

    Describe the ranks with --cart or --graph, and the machine with --torus, --tree or --hosts.
    """
    hosts_alike |= is_on_command_line("input")
    if is_on_command_line("hosts") and (hosts_alike or is_on_command_line("url")):
        raise click.UsageError("--cluster excludes --input, --hosts-alike and --url")
    within_hosts |= hosts_alike or is_on_command_line("hosts")
    by_record = within_hosts and not hosts_alike and backend.sources.hosts is not None
    reads_host = within_hosts and not by_record
    # The variables may be set for other commands, and must not matter if unused.
    used = {"input": reads_host, "hosts": by_record, "fabric": not (machine.torus or machine.tree)}
    sources = without(backend.sources, [name for name in used if not used[name]])
    params = {
        "machine": machine.params() | {"within_hosts": within_hosts, "hosts_alike": hosts_alike},
        "processes": processes.params(),
        "packed": packed or printer.format == "mpich",
    }
    backend = replace(backend, sources=sources, reads_host=reads_host)
    with _progress():
        print_query(mapping, params, backend, printer)


def _per_dimension(flags: list[bool] | None, dims: list[int]) -> list[bool] | None:
    """A single flag applies to every dimension."""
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
