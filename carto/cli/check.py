"""Commands that judge a host: by itself, or against another."""

from typing import Any

import click

from carto.cli.options import PATH
from carto.cli.querying import (
    chosen_format,
    credential_options,
    json_option,
    print_query,
    query_options,
    run_query,
    write,
)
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
def check(expect: str | None, **options: Any) -> None:
    """Look for slow links, dead ports and other faults. Exits with 1 if any is an error."""
    if expect is None:
        answer = print_query(queries.check, {}, options)
    else:
        from carto.host.check import check
        from carto.host.check.expected import check_expected

        expected, host = _named(expect, options), _host(options)
        findings = check(host)
        with error_context(expect):
            answer = Findings(worst_first([*check_expected(host, expected), *findings]))
        write(chosen_format(queries.check, options).render(answer))
    if has_errors(answer.findings):
        raise SystemExit(1)


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH, required=False)
@credential_options
@json_option
def diff(a: str, b: str | None, **options: Any) -> None:
    """Tell how B differs from A. Exits with 1 if it does.

    Each is a saved machine or a server's URL. Without B, it is this machine.
    """
    from carto.host.diff import Differences, diff
    from carto.text.differences import differences

    found = diff(_named(a, options), _named(b, options))
    write(to_json(Differences(found)) if options["as_json"] else differences(found))
    if found:
        raise SystemExit(1)


def _named(source: str | None, options: dict[str, Any]) -> Host:
    """The machine at a path or URL, or this one."""
    if source and source.lower().startswith(_URL_SCHEMES):
        credentials = {name: options[name] for name in ("token_file", "ca_cert", "client_cert")}
        return _host({"url": source, **credentials})
    return Sources(input=source).read_host()


def _host(options: dict[str, Any]) -> Host:
    from carto.queries.export import graph

    return Host.from_graph(run_query(graph, {}, options))
