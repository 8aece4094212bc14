"""Commands that judge a host: by itself, or against another."""

import click

from carto.cli.options import PATH
from carto.cli.querying import (
    Backend,
    Credentials,
    HostBackend,
    Printer,
    credential_options,
    json_option,
    print_query,
    query_options,
    write,
)
from carto.cli.records import with_records
from carto.files import error_context
from carto.graph.findings import Findings, has_errors, worst_first
from carto.host.host import Host
from carto.queries import check as queries
from carto.queries.query import to_json
from carto.queries.snapshot import Sources

_URL_SCHEMES = ("http://", "https://", "unix:")


@click.command()
@click.option("--expect", type=PATH, help="Also fail where it differs from this saved machine.")
@query_options
@with_records
def check(expect: str | None, backend: HostBackend, printer: Printer) -> None:
    """Look for slow links, dead ports and other faults. Exits with 1 if any is an error."""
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
@json_option
@with_records
def diff(a: str, b: str | None, credentials: Credentials, as_json: bool) -> None:
    """Tell how B differs from A. Exits with 1 if it does.

    Each is a saved machine or a server's URL. Without B, it is this machine.
    """
    from carto.host.diff import Differences, diff
    from carto.text.differences import differences

    found = diff(_host_at(a, credentials), _host_at(b, credentials))
    write(to_json(Differences(found)) if as_json else differences(found))
    if found:
        raise SystemExit(1)


def _host_at(source: str | None, credentials: Credentials) -> Host:
    """The machine at a path or URL, or this one."""
    if source and source.lower().startswith(_URL_SCHEMES):
        return _host_of(Backend(url=source, credentials=credentials))
    return Sources(input=source).read_host()


def _host_of(backend: Backend) -> Host:
    from carto.queries.export import graph

    return Host.from_graph(backend.answer(graph, {}))
