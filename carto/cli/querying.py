"""Putting a query to this machine, a file or a server, and printing the answer."""

from collections.abc import Mapping
from typing import Any, Self, TypeVar

import click
from msgspec import Struct
from msgspec.structs import asdict, replace

from carto.cli.host_lists import check_records
from carto.cli.options import (
    PATH,
    Decorator,
    checked_sources,
    client_cert_option,
    fabric_option,
    host_options,
    hosts_option,
    setting,
    together,
    token_option,
    without,
)
from carto.cli.output import write
from carto.cli.precedence import overridden
from carto.files import read_token
from carto.queries.query import Format, Query
from carto.queries.snapshot import Sources

A = TypeVar("A")

credential_options = together(
    token_option,
    setting("--ca-cert", type=PATH, help="Trust this authority for an https server."),
    client_cert_option,
    setting("--allow-cleartext", is_flag=True, help="Send the token to another host without TLS."),
)
server_options = together(
    setting("--url", metavar="URL", help="Ask this server: http://HOST:PORT or unix:PATH."),
    credential_options,
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the answer as HTTP gives it."
)
output_option = click.option("--output", "-o", type=PATH, help="Write to this file, atomically.")
query_options = together(host_options, server_options, json_option)
cluster_options = together(hosts_option, fabric_option, server_options, json_option)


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


class Credentials(Struct, frozen=True, kw_only=True):
    token_file: str | None = None
    ca_cert: str | None = None
    client_cert: str | None = None
    allow_cleartext: bool = False
    token_for: tuple[str, ...] | None = None  # the servers that get the token; None for any


class Backend(Struct, frozen=True, kw_only=True):
    """What answers a query: the server at `url`, or else this process, from `sources`."""

    sources: Sources = Sources()
    url: str | None = None
    credentials: Credentials = Credentials()
    reads_host: bool = False

    def answer(self, query: Query[Any, A], params: Mapping[str, object]) -> A:
        """Values in `params` that are None count as not given."""
        parsed = query.parse({name: value for name, value in params.items() if value is not None})
        backend = self
        for option in Sources.__struct_fields__:
            backend = backend.url_or(option)
        if backend.url:
            from carto.cli.client import Client

            settings = asdict(self.credentials)
            token = read_token(settings.pop("token_file"))
            return Client(backend.url, token, **settings).ask(query, parsed)
        sources = checked_sources(backend.sources) if self.reads_host else backend.sources
        check_records(sources.hosts)
        return query.answer(sources.read(host=self.reads_host), parsed)

    def url_or(self, *options: str) -> Self:
        """A copy with at most one of --url and these options of `sources`."""
        dropped = overridden(url=self.url, **{n: getattr(self.sources, n) for n in options})
        url = None if "url" in dropped else self.url
        return replace(self, url=url, sources=without(self.sources, dropped))


class HostBackend(Backend, frozen=True, kw_only=True):
    """For queries about one host, which is this machine unless an option names another."""

    reads_host: bool = True


class Printer(Struct, frozen=True, kw_only=True):
    """How and where to write an answer."""

    as_json: bool = False
    format: str | None = None
    output: str | None = None

    def format_of(self, query: Query[Any, A]) -> Format[A]:
        name = self.format or ("json" if self.as_json else "text")
        if self.as_json and name != "json":
            raise click.UsageError("--json and --format exclude each other")
        return query.format(name)


def print_query(
    query: Query[Any, A], params: Mapping[str, object], backend: Backend, printer: Printer
) -> A:
    """Write the query's answer, and return it so that the command can choose its exit code."""
    format = printer.format_of(query)
    answer = backend.answer(query, params)
    write(format.render(answer), printer.output)
    return answer
