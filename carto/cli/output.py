"""Writing what a command prints: all of it or an error, and never over what the command read."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import click

from carto.cli.precedence import is_on_command_line
from carto.errors import BadInput
from carto.files import error_context, own_descriptor, reporting_reads, write_all, write_atomically

_READ_FILES = f"{__name__}.read"  # a key of click's Context.meta


def write(content: str | bytes, path: str | None = None) -> None:
    data = content if isinstance(content, bytes) else content.encode()
    if path is None or path == "-":
        click.echo(data, nl=False)
        return
    with error_context(path):
        _refuse_own_input(path)
    if (descriptor := own_descriptor(path)) is None:
        write_atomically(path, data)
    else:  # opening /dev/stdout again would erase the log in `-o /dev/stdout >> log`
        _Stream(descriptor, path).write(data)


def remember_inputs(context: click.Context) -> None:
    """Note each file that the command reads, also one that no option names, such as an Include."""
    paths = context.meta[_READ_FILES] = set[str]()
    context.with_resource(reporting_reads(paths.add))


def _refuse_own_input(output: str) -> None:
    context = click.get_current_context()
    options = context.params
    if os.path.isfile(output):
        named = [options.get("ca_cert"), options.get("client_cert")]
        for path in filter(None, [*context.meta[_READ_FILES], *named]):
            if os.path.exists(path) and os.path.samefile(path, output):
                raise BadInput(f"the command would overwrite its own input, {path}")
    for name in ("input", "root"):
        # `export --url URL -o $CARTO_INPUT` refreshes that file, and does not read it.
        is_used = is_on_command_line(name) or not options.get("url")
        if is_used and (machine := options.get(name)) and _is_part_of(machine, output):
            raise BadInput(f"the command would overwrite its own input, {machine}")


def _is_part_of(machine: str, path: str) -> bool:
    """Whether a file is the saved machine, or one that a scan may read in the machine's folder."""
    from pathlib import Path

    from carto.probes.source.base import LIBRARIES
    from carto.probes.source.saved import machine_directory

    if not (os.path.isfile(path) and os.path.exists(machine)):
        return False
    if not os.path.isdir(machine):
        return os.path.samefile(machine, path)
    try:
        root = Path(machine_directory(machine))
    except BadInput:  # a variable that this command has no use for
        return False
    scanned = {(root / folder).resolve() for folder in ("sys", "proc", LIBRARIES)}
    return not scanned.isdisjoint(Path(path).resolve().parents)


class _Stream(io.RawIOBase):
    """An open descriptor that takes all of each write, or raises an error that names it."""

    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor, self._name = descriptor, name

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        try:
            write_all(self._descriptor, data)
        except BrokenPipeError:  # as in `carto show | head`, where the reader has what it wanted
            raise SystemExit(1) from None
        except OSError as error:
            raise BadInput(f"{self._name}: {error.strerror}") from None
        return len(data)


@contextmanager
def checked_stdout() -> Iterator[None]:
    """Python's own stream drops the rest of a short write under PYTHONUNBUFFERED, and otherwise
    reports a full disk with a traceback. This one also takes click's output, such as --help."""
    if sys.stdout is not sys.__stdout__:  # a program that embeds the command has its own stream
        yield
        return
    stream: Any = _Stream(1 if sys.stdout else -1, "standard output")  # `>&-` leaves it None
    with redirect_stdout(io.TextIOWrapper(stream, "utf-8", write_through=True)):
        yield


def exit_with(verdict: str) -> None:
    if verdict != "healthy":
        raise SystemExit(1 if verdict == "broken" else 3)
