"""The command that starts the HTTP service."""

import math

import click
from msgspec import Struct
from msgspec.structs import asdict

from carto.cli.host_lists import check_records
from carto.cli.options import (
    PATH,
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
from carto.cli.precedence import overridden
from carto.cli.records import with_records
from carto.files import read_token
from carto.queries.snapshot import Sources

_address_options = together(
    setting(
        "--host", default="127.0.0.1", show_default=True, help="An address or name; :: is all."
    ),
    setting(
        "--port",
        type=click.IntRange(0, 65535),
        metavar="N",
        default=8000,
        show_default=True,
        help="0 takes any that is free.",
    ),
    setting("--unix-socket", type=PATH, help="Listen here instead, for the owner and group."),
)
_tls_options = together(
    setting("--tls-cert", type=PATH, help="Serve HTTPS with this PEM certificate."),
    setting("--tls-key", type=PATH, help="Its key, unless the certificate's file holds it."),
    setting("--client-ca", type=PATH, help="Require client certificates from this authority."),
)


class ListenOptions(Struct, frozen=True, kw_only=True):
    """Where the server listens, and whom it lets in."""

    host: str
    port: int
    unix_socket: str | None
    token_file: str | None
    tls_cert: str | None
    tls_key: str | None
    client_ca: str | None
    allow_host: tuple[str, ...]
    allow_anonymous: bool


@click.command()
@host_options
@fabric_option
@hosts_option
@_address_options
@token_option
@_tls_options
@setting("--allow-host", multiple=True, help="Accept this Host header too, as behind a proxy.")
@setting("--allow-anonymous", is_flag=True, help="Serve a network with no authentication.")
@setting(
    "--rescan-interval",
    type=click.FloatRange(0.1, 86400),
    metavar="SECONDS",
    help="Rescan at least this often.  [default: 120, or more where a scan is long]",
)
@setting(
    "--expect",
    type=PATH,
    help="A saved machine that this host, or each of a cluster, should be like.",
)
@setting("--kubernetes", is_flag=True, help="Serve the cluster that is published there.")
@setting("--publish", metavar="NODE", help="Publish this machine to Kubernetes, as this Node.")
@setting(
    "--heartbeat",
    type=click.FloatRange(0.1, 3600),
    metavar="SECONDS",
    help="With --publish, renew the Lease this often.  [default: 30]",
)
@with_records
def serve(
    sources: Sources,
    listen: ListenOptions,
    rescan_interval: float | None,
    expect: str | None,
    kubernetes: bool,
    publish: str | None,
    heartbeat: float | None,
) -> None:
    """Answer over HTTP. The routes are described at /docs."""
    from carto.api import listener, server

    for flag, seconds in (("--rescan-interval", rescan_interval), ("--heartbeat", heartbeat)):
        if seconds and math.isnan(seconds):  # click's range check lets nan through
            raise click.BadParameter("nan is not a number", param_hint=flag)
    dropped = overridden(hosts=sources.hosts, kubernetes=kubernetes or None)
    roles = server.Kubernetes(kubernetes and "kubernetes" not in dropped, publish, heartbeat)
    sources = checked_sources(without(sources, dropped))
    check_records(sources.hosts)
    # The server reads a file by itself, so that it can do so again.
    token = None if listen.token_file else read_token(listen.token_file)
    address = listener.Listener(token=token, **asdict(listen))
    server.serve(sources, address, rescan_interval, roles, expect=expect)


@click.command()
@_address_options
@_tls_options
@client_cert_option
def ping(
    host: str,
    port: int,
    unix_socket: str | None,
    tls_cert: str | None,
    tls_key: str | None,
    client_ca: str | None,
    client_cert: str | None,
) -> None:
    """Exit with 0 if the server that these options or CARTO_* variables describe is healthy."""
    from carto.cli.client import ping

    host = "127.0.0.1" if host in ("0.0.0.0", "", "::") else host
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    url = f"unix:{unix_socket}" if unix_socket else address
    ping(url, tls=bool(tls_cert or tls_key or client_ca), client_cert=client_cert)
