"""The commands agree with each other."""

from collections import defaultdict
from typing import get_type_hints

import click
import pytest
from msgspec import Struct

from carto.cli import main
from tests.support.serving import carto_command


def commands_below(group):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from commands_below(command) if isinstance(command, click.Group) else [command]


def options_below(group):
    for command in commands_below(group):
        yield from ((command.name, p) for p in command.params if isinstance(p, click.Option))


def parameter_names(function):
    """With each record replaced by its fields."""
    for name, annotation in get_type_hints(function).items():
        is_record = isinstance(annotation, type) and issubclass(annotation, Struct)
        yield from parameter_names(annotation) if is_record else [name]


@pytest.mark.parametrize("command", list(commands_below(main)), ids=lambda command: command.name)
def test_each_option_reaches_exactly_one_parameter_or_field(command):
    names = list(parameter_names(command.callback))
    assert [p.name for p in command.params if names.count(p.name) != 1] == []


def test_every_option_has_help():
    assert [(name, option.name) for name, option in options_below(main) if not option.help] == []


def test_a_short_option_means_one_thing():
    meanings = defaultdict(set)
    for _, option in options_below(main):
        for flag in option.opts:
            if not flag.startswith("--"):
                meanings[flag].add(option.name)
    # mpirun and head each have their -n, and no command takes both.
    assert {f: names for f, names in meanings.items() if len(names) > 1} == {
        "-n": {"limit", "ranks"}
    }


@pytest.mark.parametrize("command", ["export", "plan 1", "map --cart 2 --torus 2"])
@pytest.mark.parametrize("options", ["--json --format text", "--format nonsense"])
def test_a_wrong_format_is_wrong_usage(command, options):
    result = carto_command(*command.split(), *options.split())
    assert result.exit_code == 2
    assert "--format" in result.stderr
