"""Commands that judge a host: by itself, or against another."""

import os

import click
from msgspec.structs import replace

from carto.cli.options import PATH
from carto.cli.output import exit_with, write
from carto.cli.precedence import is_on_command_line
from carto.cli.querying import (
    Backend,
    Credentials,
    HostBackend,
    Printer,
    credential_options,
    format_option,
    json_option,
    output_option,
    print_query,
    query_options,
)
from carto.cli.records import with_records
from carto.files import error_context
from carto.host.host import Host
from carto.queries import check as queries
from carto.queries.query import to_json
from carto.queries.snapshot import Snapshot, Sources

_URL_SCHEMES = ("http://", "https://", "unix:")
_token_for_option = click.option(
    "--token-for",
    metavar="URL",
    multiple=True,
    help="Of two servers, the one that gets the token. May be repeated.",
)


@click.command()
@click.option("--expect", type=PATH, help="Also fail where it differs from this saved machine.")
@click.option("--pid", type=click.IntRange(1), metavar="N", help="Judge this running rank too.")
@format_option(queries.check)
@output_option
@query_options
@_token_for_option
@with_records
def check(expect: str | None, pid: int | None, backend: HostBackend, printer: Printer) -> None:
    """Look for lost devices, slow links, dead ports and harmful settings.

    Exits with 0 if the host is healthy, 1 if it is broken, and 3 if that is unknown.
    """
    url = backend.url_or("input", "root").url
    backend = replace(
        backend,
        credentials=_with_token_owner(backend.credentials, url or _usual_server() or expect),
    )
    if expect is None:
        answer = print_query(queries.check, {"pid": pid}, backend, printer)
    else:
        from carto.host.check import with_findings
        from carto.host.check.expected import check_expected

        format, expected = printer.format_of(queries.check), _host_at(expect, backend.credentials)
        host = _host_of(backend)
        if url:  # only the server knows whether its graph is out of date
            answer = backend.answer(queries.check, {"pid": pid})
        else:
            answer = queries.check.answer(Snapshot(loaded_host=host), queries.CheckParams(pid=pid))
        with error_context(expect):
            answer = with_findings(answer, check_expected(host, expected))
        write(format.render(answer), printer.output)
    exit_with(answer.verdict)


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH, required=False)
@credential_options
@_token_for_option
@json_option
@with_records
def diff(a: str, b: str | None, credentials: Credentials, as_json: bool) -> None:
    """Tell how B differs from A. Exits with 1 if it does.

    Each is a saved machine or a server's URL. Without B, it is this machine.
    """
    from carto.host.diff import Differences, diff
    from carto.text.differences import differences

    credentials = _with_token_owner(credentials, _usual_server() or _only_server(a, b))
    found = diff(_host_at(a, credentials), _host_at(b, credentials))
    write(to_json(Differences(found)) if as_json else differences(found))
    if found:
        raise SystemExit(1)


def _with_token_owner(credentials: Credentials, url: str | None) -> Credentials:
    """Credentials whose token goes to the servers of --token-for, or else only to this one."""
    return replace(credentials, token_for=credentials.token_for or ((url,) if url else ()))


def _usual_server() -> str | None:
    """A token that comes from the environment belongs to the server that is named there."""
    return None if is_on_command_line("token_file") else os.environ.get("CARTO_URL")


def _only_server(*sources: str | None) -> str | None:
    if not (urls := [source for source in sources if source and _is_url(source)]):
        return None
    from carto.cli.client import server_of

    return urls[0] if len(set(map(server_of, urls))) == 1 else None


def _is_url(source: str) -> bool:
    return source.lower().startswith(_URL_SCHEMES)


def _host_at(source: str | None, credentials: Credentials) -> Host:
    """The machine at a path or URL, or this one."""
    if source and _is_url(source):
        return _host_of(Backend(url=source, credentials=credentials))
    return Sources(input=source).read_host()


def _host_of(backend: Backend) -> Host:
    from carto.queries.export import graph

    return Host.from_graph(backend.answer(graph, {}))
