"""Putting a query to this machine, a file or a server, and printing the answer."""

from typing import Any, TypeVar

import click

from carto.cli.options import (
    PATH,
    Decorator,
    host_options,
    prefer_command_line,
    read_token,
    setting,
    take_sources,
    together,
    token_option,
)
from carto.files import write_atomically
from carto.queries.query import Format, Query
from carto.queries.snapshot import Sources

A = TypeVar("A")

credential_options = together(
    token_option,
    setting("--ca-cert", type=PATH, help="Trust this authority for an https server."),
    setting("--client-cert", type=PATH, help="A certificate and its key, in one PEM file."),
)
server_options = together(
    setting("--url", help="Ask this server: http://HOST:PORT or unix:PATH."), credential_options
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the answer as HTTP gives it."
)
output_option = click.option("--output", "-o", type=PATH, help="Write to this file, atomically.")
query_options = together(host_options, server_options, json_option)


def format_option(query: Query[Any, Any], default: str = "text") -> Decorator:
    """Its help gives each format's first name, and not its other spellings."""
    names: dict[Format[Any], str] = {}
    for name, format in query.formats.items():
        names.setdefault(format, name)
    return click.option(
        "--format",
        "-f",
        type=click.Choice(list(query.formats), case_sensitive=False),
        metavar="FORMAT",
        help=f"{', '.join(names.values())}.  [default: {default}]",
    )


def run_query(query: Query[Any, A], values: dict[str, Any], options: dict[str, Any]) -> A:
    """The answer, from wherever `options` point. Values that are None count as not given."""
    given = {name: value for name, value in values.items() if value is not None}
    parameters = query.parse(given)
    for local in Sources.__struct_fields__:
        prefer_command_line(options, "url", local)
    if options.get("url"):
        from carto.cli.client import Client

        token = read_token(options["token_file"])
        client = Client(options["url"], token, options["ca_cert"], options["client_cert"])
        return client.ask(query, parameters)
    return query.answer(take_sources(dict(options)).read(host="input" in options), parameters)


def print_query(query: Query[Any, A], values: dict[str, Any], options: dict[str, Any]) -> A:
    """Ask, then write the answer as --json, --format and --output say."""
    format = chosen_format(query, options)
    answer = run_query(query, values, options)
    write(format.render(answer), options.get("output"))
    return answer


def chosen_format(query: Query[Any, A], options: dict[str, Any]) -> Format[A]:
    name = options.get("format") or ("json" if options["as_json"] else "text")
    if options["as_json"] and name != "json":
        raise click.UsageError("--json and --format exclude each other")
    return query.format(name)


def write(content: str | bytes, path: str | None = None) -> None:
    data = content if isinstance(content, bytes) else content.encode()
    if path in (None, "-"):
        click.echo(data, nl=False)
    else:
        write_atomically(path or "", data)
