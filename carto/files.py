"""Reading and writing users' files, with errors that name them."""

import os
import re
import select
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from carto.errors import BadInput, CartoError, TooLarge

StrPath = str | os.PathLike[str]

_MAX_LINKS = 40  # as in Linux
_on_read: ContextVar[Callable[[str], object] | None] = ContextVar("on_read", default=None)


@contextmanager
def error_context(path: StrPath) -> Iterator[None]:
    """Put the file's name in front of whatever goes wrong while handling it."""
    try:
        yield
    except CartoError as error:
        raise error.at(os.fspath(path)) from None
    except OSError as error:
        raise BadInput(f"{os.fspath(path)}: {error.strerror or error}") from None


@contextmanager
def reporting_reads(report: Callable[[str], object]) -> Iterator[None]:
    """Call `report` with each path that this thread gives to `read_bytes`, before it is opened."""
    outer = _on_read.set(report)
    try:
        yield
    finally:
        _on_read.reset(outer)


def read_bytes(path: StrPath, limit: int) -> bytes:
    """The file's content, which may come from a pipe. Call it inside `error_context`."""
    if report := _on_read.get():
        report(os.fspath(path))
    with open(path, "rb") as file:
        data = b"" if (size := os.fstat(file.fileno()).st_size) > limit else file.read(size + 1)
        if len(data) > size:  # only now, since a buffer as large as the limit is slow to get
            data += file.read(limit + 1 - len(data))
    if max(size, len(data)) > limit:
        raise TooLarge(f"the file is larger than the limit of {limit:,} bytes")
    return data


def decode(data: bytes) -> str:
    """Text without a byte-order mark and with Unix line ends."""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def read_token(path: str | None) -> str | None:
    """The bearer token in this file, or else in CARTO_TOKEN. No error quotes it."""
    if path is None and "CARTO_TOKEN" not in os.environ:
        return None
    if path == "":  # an unset shell variable must not turn the check off
        raise BadInput("the name of the token's file is empty")
    with error_context(path or "CARTO_TOKEN"):
        token = (decode(read_bytes(path, 4096)) if path else os.environ["CARTO_TOKEN"]).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise BadInput("a token must be one line of ASCII text, and not empty")
    return token


def write_atomically(path: StrPath, data: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    with error_context(path):
        if _descriptor_link(path) or (os.path.exists(path) and not os.path.isfile(path)):
            # A pipe, a device or a file that some process holds open cannot be replaced.
            with suppress(BrokenPipeError), open(path, "ab") as stream:
                stream.write(data)
            return
        folder, name = os.path.split(os.path.realpath(path))
        temporary = os.path.join(folder, f".{name}.{os.urandom(6).hex()}.tmp")
        try:
            with open(temporary, "xb") as file:
                if os.path.exists(path):
                    os.fchmod(file.fileno(), os.stat(path).st_mode & 0o777)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, os.path.join(folder, name))
        finally:
            if os.path.exists(temporary):
                os.unlink(temporary)


def write_all(descriptor: int, data: bytes) -> None:
    """A disk that is nearly full takes a part, and reports the error only at the next write."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # another process made the pipe non-blocking
            select.select([], [descriptor], [])


def own_descriptor(path: StrPath) -> int | None:
    """The descriptor of this process that a path such as /dev/stdout or /dev/fd/3 leads to."""
    link = _descriptor_link(path)
    return int(link[2]) if link and link[1] == os.path.realpath("/proc/self") else None


def _descriptor_link(path: StrPath) -> re.Match[str] | None:
    """Follow links up to one in /proc/PID/fd. `realpath` would go on to the file behind it."""
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(folder := os.path.realpath(folder), name)
        link = re.fullmatch(r"(/proc/[0-9]+)(?:/task/[0-9]+)?/fd/([0-9]{1,9})", path)
        if link or not os.path.islink(path):
            return link
        path = os.path.join(folder, os.readlink(path))
    return None


def printable(name: str) -> str:
    """A file name as valid text: Linux allows any bytes in an interface's name."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def stamp(status: os.stat_result) -> tuple[int, int, int, int]:
    """A value that changes whenever the file is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
