"""Options that several commands share."""

import os
from collections.abc import Callable, Collection
from typing import Any

import click
from msgspec.structs import asdict

from carto.cli.host_lists import check_host_list
from carto.cli.precedence import overridden
from carto.errors import BadInput
from carto.files import decode, error_context, read_bytes
from carto.host.host import Host
from carto.queries.snapshot import Sources

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_MAX_LIST_BYTES = 64 << 20


def setting(flag: str, *names: str, **attributes: Any) -> Decorator:
    """An option that is also a CARTO_* variable."""
    variable = "CARTO_" + flag.lstrip("-").upper().replace("-", "_")
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


def together(*options: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


# Shells complete it as a path. click does not check it, because carto's own errors say more.
PATH = click.Path(readable=False)

root_option = setting("--root", type=PATH, help="The folder that holds this machine's sys/.")
host_options = together(
    setting("--input", "-i", type=PATH, help="A saved machine to read instead of this one."),
    root_option,
    setting("--overlay", type=PATH, help="An NCCL topology file with what a guest hides."),
)
fabric_option = setting(
    "--fabric",
    metavar="PATH",  # not click's Path, which would split the variable at the colon of torus:4x4
    multiple=True,
    help="A Slurm topology, ibnetdiscover output or torus:4x4x8. May be repeated.",
)
hosts_option = together(
    setting(
        "--hosts",
        type=PATH,
        metavar="FOLDER",
        help="A folder with one saved machine for each host, or NCCL's dump of several.",
    ),
    setting(
        "--stale-after",
        type=click.IntRange(0, 10**10),
        metavar="SECONDS",
        help="A host whose file is older fits no job; 0 means never.  "
        "[default: a day; without a server, a day older than most files]",
    ),
)
token_option = setting(
    "--token-file", type=PATH, help="The bearer token; CARTO_TOKEN may hold it instead."
)
client_cert_option = setting(
    "--client-cert", type=PATH, help="A certificate and its key, in one PEM file."
)


ends_arguments = together(
    click.argument("source", metavar="FROM"), click.argument("target", metavar="TO")
)


def _complete_type(context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    earlier, comma, start = typed.rpartition(",")
    return [earlier + comma + word for word in Host.TYPE_WORDS if word.startswith(start)]


type_option = click.option(
    "--type",
    "-t",
    metavar="TYPES",
    shell_complete=_complete_type,
    help="Comma-separated: gpu, nic, memory, infiniband...",
)
limit_option = click.option(
    "--limit", "-n", type=click.IntRange(0), metavar="N", help="Only the nearest this many."
)


def read_text(path: str) -> str:
    """A list or a ledger, from a file or, for `-`, from standard input."""
    with error_context("standard input" if path == "-" else path):
        return decode(read_bytes("/dev/stdin" if path == "-" else path, _MAX_LIST_BYTES))


def _read_candidates(
    context: click.Context, option: click.Parameter, hosts: str | None
) -> list[str] | None:
    check_host_list(context, option, hosts)
    # A bare "" would count as not given, which means all hosts. [""] means that none is free.
    return None if hosts is None else [read_text(hosts) if hosts == "-" else hosts]


candidates_option = click.option(
    "--candidates",
    metavar="HOSTS",
    callback=_read_candidates,
    help="The free hosts as a Slurm host list, or - to read it.  [default: all]",
)


def share_options(*, cores: str, gpus: str) -> Decorator:
    """What each rank gets. `cores` and `gpus` describe the defaults for --help."""
    return together(
        click.option(
            "--cores-per-rank",
            "-c",
            type=click.IntRange(1),
            metavar="N",
            help=f"Whole cores.  [default: {cores}]",
        ),
        click.option(
            "--gpus-per-rank",
            "-g",
            type=click.IntRange(0),
            metavar="N",
            help=f"GPUs, partitions or accelerators.  [default: {gpus}]",
        ),
    )


def checked_sources(sources: Sources) -> Sources:
    """For a command that reads a host: `sources` with at most one of --input and --root."""
    sources = without(sources, overridden(input=sources.input, root=sources.root))
    # click takes an empty variable for an unset one, but CARTO_INPUT=$TYPO must not mean "live".
    if sources.input is None and os.environ.get("CARTO_INPUT") == "":
        raise BadInput("CARTO_INPUT is empty; give it a path, or unset it to read this machine")
    return sources


def without(sources: Sources, names: Collection[str]) -> Sources:
    return Sources(**{name: value for name, value in asdict(sources).items() if name not in names})
