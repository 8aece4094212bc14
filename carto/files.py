"""Reading and writing users' files, with errors that name them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from carto.errors import BadInput, CartoError, TooLarge

StrPath = str | os.PathLike[str]


@contextmanager
def error_context(path: StrPath) -> Iterator[None]:
    """Put the file's name in front of whatever goes wrong while handling it."""
    try:
        yield
    except CartoError as error:
        raise error.at(os.fspath(path)) from None
    except OSError as error:
        raise BadInput(f"{os.fspath(path)}: {error.strerror or error}") from None


def read_bytes(path: StrPath, limit: int) -> bytes:
    """The file's content, which may come from a pipe. Call it inside `error_context`."""
    with open(path, "rb") as file:
        data = b"" if (size := os.fstat(file.fileno()).st_size) > limit else file.read(limit + 1)
    if max(size, len(data)) > limit:
        raise TooLarge(f"the file is larger than the limit of {limit:,} bytes")
    return data


def decode(data: bytes) -> str:
    """Text without a byte-order mark and with Unix line ends."""
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: StrPath, data: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    with error_context(path):
        if os.path.exists(path) and not os.path.isfile(path):  # /dev/stdout, a pipe
            with open(path, "wb") as stream:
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


def printable(name: str) -> str:
    """A file name as valid text: Linux allows any bytes in an interface's name."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def stamp(status: os.stat_result) -> tuple[int, int, int, int]:
    """A value that changes whenever the file is written or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
