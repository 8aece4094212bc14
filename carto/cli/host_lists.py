"""Telling a host list from a folder of records, as --hosts takes one or the other by command."""

import os

import click

from carto.cli.precedence import is_on_command_line
from carto.errors import BadInput, quoted

_RECORDS = "hosts"  # the parameter that holds the folder, whatever its flag is


def is_path(text: str) -> bool:
    """A slash alone does not tell, as the name of a switch may have one."""
    return text.startswith(("/", "./", "../")) or (
        "/" in text and os.path.exists(text.partition("/")[0])
    )


def check_host_list(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> str | None:
    """The callback of a parameter that takes a host list."""
    if context.resilient_parsing or not text or not (is_path(text) or os.path.isdir(text)):
        return text
    cause = f"{_label(parameter)} takes a host list such as n[01-04], not the path {quoted(text)}"
    advice = 'to read one from a file, give "$(cat FILE)"'
    if not os.path.isfile(text):
        records = next(one for one in context.command.params if one.name == _RECORDS)
        advice = f"give a folder of records as {_label(records)}"
    if is_path(text):
        raise BadInput(cause, advice=advice)
    # A host may well have the name of a folder.
    click.echo(f"warning: {cause}; {advice}", err=True)
    return text


def check_records(folder: str | None) -> None:
    """Refuse a folder of records that does not exist and could be a host list."""
    if not folder or "/" in folder or os.path.exists(folder):
        return
    context = click.get_current_context()
    parameters = {one.name: one for one in context.command.params}
    given = _label(parameters[_RECORDS]) if is_on_command_line(_RECORDS) else "CARTO_HOSTS"
    advice = "fill one with `carto export -o FOLDER/NAME.json` on each host"
    for parameter in filter(None, map(parameters.get, ("candidates", "host_list", "names"))):
        advice = f"to name hosts, use {_label(parameter)}"
    cause = f"{given} takes a folder of the hosts' records, and there is no folder {quoted(folder)}"
    raise BadInput(cause, advice=advice)


def _label(parameter: click.Parameter) -> str:
    is_option = isinstance(parameter, click.Option)
    return parameter.opts[0] if is_option else f"the argument {parameter.human_readable_name}"
