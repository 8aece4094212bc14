"""Writing the fabric for Slurm."""

import os

import click
from msgspec.structs import replace

from carto.cli.host_lists import check_records
from carto.cli.options import fabric_option, hosts_option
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
from carto.cli.slurm_files import (
    GRES_CONF,
    SLURM_CONF,
    TOPOLOGY_CONF,
    ending_of,
    slurm_file,
    tell,
    wrong_command,
)
from carto.queries.fabric_export import fabric_export


@click.command()
@format_option(fabric_export, "by the ending of --output, else slurm")
@output_option
@fabric_option
@hosts_option
@server_options
@json_option
@with_records
def export(backend: Backend, printer: Printer) -> None:
    """Write Slurm's topology.conf or topology.yaml."""
    output = printer.output
    if output and os.path.realpath(output) in map(os.path.realpath, backend.sources.fabric):
        raise click.UsageError("--output would overwrite the file that --fabric names")
    if not printer.format and not printer.as_json:
        printer = replace(printer, format=_format_by_name(output))
    if is_on_command_line("hosts"):  # a host list must not seem to narrow the export
        check_records(backend.sources.hosts)
    if backend.sources.fabric:  # CARTO_HOSTS may be set for other commands
        backend = replace(backend, sources=replace(backend.sources, hosts=None))
    tell(print_query(fabric_export, {}, backend, printer).notes, output)


def _format_by_name(path: str | None) -> str:
    if (file := slurm_file(path)) in (SLURM_CONF, GRES_CONF):
        raise wrong_command(str(file), "cluster export")
    return "json" if ending_of(path) == ".json" else file or TOPOLOGY_CONF
