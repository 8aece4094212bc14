"""The command that records a machine."""

import os
import sys
from functools import partial

import click

from carto.cli.options import PATH, checked_sources, root_option, setting
from carto.cli.output import write
from carto.cli.records import with_records
from carto.errors import BadInput
from carto.files import error_context
from carto.queries.snapshot import Sources
from carto.text.table import safe

_DEFAULT_OUTPUT = "carto-capture.tar.gz"


@click.command()
@setting("--input", "-i", type=PATH, help="A directory or tar archive that holds sys/.")
@root_option
@click.option(
    "--output",
    "-o",
    type=PATH,
    help=f"The archive; - is standard output.  [default: {_DEFAULT_OUTPUT}]",
)
@click.option(
    "--keep-identifiers",
    is_flag=True,
    help="Do not replace the site's names, addresses, GUIDs, UUIDs and serials.",
)
@with_records
def capture(output: str | None, keep_identifiers: bool, sources: Sources) -> None:
    """Record what carto reads of this machine, as an archive that --input replays."""
    from carto.probes.capture import capture
    from carto.probes.live.machine import read_live
    from carto.probes.source.saved import open_capture

    sources = checked_sources(sources)
    output = _destination(output)
    if sources.input is None:
        archive = read_live(sources.root, partial(capture, keep_identifiers=keep_identifiers))
    else:
        with error_context(sources.input):
            archive = capture(open_capture(sources.input), keep_identifiers=keep_identifiers)
    write(archive, output)
    if output != "-":
        identifiers = "kept" if keep_identifiers else "replaced"
        click.echo(
            f"wrote {safe(output)}: {len(archive):,} bytes, identifiers {identifiers}", err=True
        )


def _destination(output: str | None) -> str:
    if output is None and os.path.lexists(_DEFAULT_OUTPUT):
        raise BadInput(f"{_DEFAULT_OUTPUT} exists; name the file to write with --output")
    if output == "-" and sys.stdout.isatty():
        raise BadInput("an archive is not for a terminal; redirect it, or name a file")
    return output or _DEFAULT_OUTPUT
