"""Help that lists commands by the task that they serve."""

from collections.abc import Mapping
from typing import Any

import click

Tasks = Mapping[str, Mapping[str, str]]  # for each task, its commands and one line on each


class TaskGroup(click.Group):
    """Its help comes from `tasks` alone, so that no command is imported for it.

    A task may name a command of a group below, such as `cluster place`.
    """

    def __init__(self, *args: Any, tasks: Tasks, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.tasks = tasks
        self.listed = [name for commands in tasks.values() for name in commands]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.listed))
        for task, commands in self.tasks.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), line) for name, line in commands.items()])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        typed = args[0]
        if typed not in self.list_commands(ctx) and not ctx.resilient_parsing:
            from difflib import get_close_matches

            # Of two commands that end in the same word, the first is meant.
            by_word = {name.split()[-1]: name for name in reversed(self.listed)}
            for word in get_close_matches(typed, by_word, n=1):
                meant = f"{ctx.command_path} {by_word[word]}"
                ctx.fail(f"No such command {typed!r}. Did you mean '{meant}'?")
        return super().resolve_command(ctx, args)
