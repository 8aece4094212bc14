"""Commands that judge a host: by itself, or against another."""

import os

import click
from msgspec.structs import replace

from carto.cli.options import PATH, is_on_command_line
from carto.cli.output import write
from carto.cli.querying import (
    Backend,
    Credentials,
    HostBackend,
    Printer,
    credential_options,
    json_option,
    print_query,
    query_options,
)
from carto.cli.records import with_records
from carto.files import error_context
from carto.graph.findings import Findings, has_errors, worst_first
from carto.host.host import Host
from carto.queries import check as queries
from carto.queries.query import to_json
from carto.queries.snapshot import Sources

_URL_SCHEMES = ("http://", "https://", "unix:")
_token_for_option = click.option(
    "--token-for",
    metavar="URL",
    multiple=True,
    help="Of two servers, the one that gets the token. May be repeated.",
)


@click.command()
@click.option("--expect", type=PATH, help="Also fail where it differs from this saved machine.")
@query_options
@_token_for_option
@with_records
def check(expect: str | None, backend: HostBackend, printer: Printer) -> None:
    """Look for slow links, dead ports and other faults. Exits with 1 if any is an error."""
    url = backend.url_or("input", "root").url
    backend = replace(backend, credentials=_with_token_owner(backend.credentials, url or expect))
    if expect is None:
        answer = print_query(queries.check, {}, backend, printer)
    else:
        from carto.host.check import check
        from carto.host.check.expected import check_expected

        expected, host = _host_at(expect, backend.credentials), _host_of(backend)
        findings = check(host)
        with error_context(expect):
            answer = Findings(worst_first([*check_expected(host, expected), *findings]))
        write(printer.format_of(queries.check).render(answer))
    if has_errors(answer.findings):
        raise SystemExit(1)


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
