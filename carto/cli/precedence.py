"""An option on the command line overrides a CARTO_* variable."""

import click


def overridden(**exclusive: object) -> set[str]:
    """Of options that exclude each other, the variables that one on the command line overrides.

    Two on the command line are an error, and so are two variables that nothing overrides.
    """
    given = [name for name, value in exclusive.items() if value not in (None, ())]
    winners = [name for name in given if is_on_command_line(name)] or given
    if len(winners) > 1:
        flags = [name.replace("_", "-") for name in winners]
        raise click.UsageError(f"--{flags[0]} and --{flags[1]} exclude each other")
    return set(given).difference(winners)


def is_on_command_line(option: str) -> bool:
    source = click.get_current_context().get_parameter_source(option)
    return source == click.core.ParameterSource.COMMANDLINE
