"""The members of a tar archive.

A capture has tens of thousands of tiny files, and tarfile takes 20 microseconds for each. So plain
members are read here, and tarfile takes over at the first one that is unusual or damaged.
"""

import io
from collections.abc import Generator, Iterator
from struct import Struct
from typing import IO, Any
from zlib import adler32

from carto.errors import TooLarge
from carto.formats.host.recognition import unpacked
from carto.probes.source.base import MAX_FILE_BYTES

MAX_UNPACKED_BYTES = 512 << 20
FILE, HARD_LINK, LINK, FOLDER = b"0", b"1", b"2", b"5"

# Its type, its name, a link's target, and as much of its content as a sysfs file can have.
Member = tuple[bytes, str, str, bytes]

_MAX_HEADER_BYTES = 16 << 10
_MAX_PLAIN_BYTES = 4 << 20
_BLOCK = 512
_END = bytes(_BLOCK)
_HEADER = Struct("100s24x11sx12x6s2xc100s88x155s12x")  # name, size, checksum, type, link, prefix
_GNU_NAMES = {b"L": b"path", b"K": b"linkpath"}
_PAX_KEYS = {b"path", b"linkpath", b"mtime", b"atime", b"ctime"}


def members(file: IO[bytes]) -> Iterator[Member]:
    """Of an archive that may be compressed."""
    stream: Any = unpacked(file)
    buffered = io.BufferedReader(stream, 1 << 16)
    try:
        offset = yield from _plain_members(buffered)
    finally:
        buffered.detach()
    if offset is not None:
        file.seek(0)
        yield from _any_members(unpacked(file), offset)


def _plain_members(stream: IO[bytes]) -> Generator[Member, None, int | None]:
    """Returns the offset of the first member that it leaves to tarfile, or None at the end."""
    read, unpack = stream.read, _HEADER.unpack
    start = end = 0
    long: dict[bytes, bytes] = {}
    try:
        while (header := read(_BLOCK)) != _END:
            name, digits, checksum, type, link, prefix = unpack(header)
            # The low half of Adler-32 is 1 more than the sum of the bytes, and far quicker.
            total = adler32(header[156:], adler32(header[:148])) & 0xFFFF
            size = int(digits, 8)
            padded = size + -size % _BLOCK
            end += _BLOCK + padded
            if total + 255 != int(checksum, 8) or header[135] > 32 or end > MAX_UNPACKED_BYTES:
                return start
            if not 0 <= size <= _MAX_PLAIN_BYTES or len(content := read(padded)) < padded:
                return start
            if type == FILE or (type in (FOLDER, LINK, HARD_LINK) and not size):
                name = name.partition(b"\0")[0]
                if prefix[0]:
                    name = prefix.partition(b"\0")[0] + b"/" + name
                link = link.partition(b"\0")[0] if link[0] else b""
                if long:
                    name, link, long = long.get(b"path", name), long.get(b"linkpath", link), {}
                yield type, name.decode(), link.decode(), content[: min(size, MAX_FILE_BYTES)]
                start = end
            elif end - start < _MAX_HEADER_BYTES // 2:
                long = _long_names(type, content.partition(b"\0")[0]) | long
            else:
                return start
    except Exception:  # tarfile meets the same fault, and names it
        return start
    return start if end > start else None


def _long_names(type: bytes, content: bytes) -> dict[bytes, bytes]:
    """What an extra header says of the next member. Raises ValueError if it is not just names."""
    if type in _GNU_NAMES:
        return {_GNU_NAMES[type]: content}
    if type != b"x":
        raise ValueError
    values = {}
    for record in content.splitlines(keepends=True):
        length, _, pair = record.partition(b" ")
        key, _, values[key] = pair[:-1].partition(b"=")
        if length != b"%d" % len(record) or key not in _PAX_KEYS or record[-1:] != b"\n":
            raise ValueError
    return values


class _LimitedStream:
    """A stream that limits reads, because tarfile would load a header of any length."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self.remaining = _MAX_HEADER_BYTES

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.remaining:
            raise TooLarge(f"a member's header is past the limit of {_MAX_HEADER_BYTES:,} bytes")
        self.remaining -= size
        return self._stream.read(size)


def _any_members(stream: IO[bytes], offset: int) -> Iterator[Member]:
    """Those from `offset` on. Raises ValueError for any damage."""
    import lzma
    import tarfile
    import zlib

    limited: Any = _LimitedStream(stream)
    total = 0  # counted apart from the offset, because a sparse file unpacks to more than it takes
    try:
        stream.seek(offset)
        with tarfile.TarFile(fileobj=limited) as archive:
            for member in archive:
                if member.size < 0:  # tarfile would loop forever
                    raise ValueError("a member has a negative size")
                if (total := max(archive.offset, total + member.size)) > MAX_UNPACKED_BYTES:
                    raise TooLarge(f"the archive unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
                limited.remaining = 4 * MAX_FILE_BYTES  # this allows for buffered reading ahead
                file = archive.extractfile(member) if member.isfile() else None
                content = file.read(MAX_FILE_BYTES) if file else b""
                yield FILE if file else member.type, member.name, member.linkname, content
                limited.remaining = _MAX_HEADER_BYTES
                archive.pax_headers = {}  # global ones would pile up and be copied to each member
            # tarfile ends without an error at a bad header, or if the file is cut between members.
            stream.seek(archive.offset)
            if stream.read(_BLOCK) != _END:
                raise ValueError("its end marker is missing")
    # tarfile raises IndexError for malformed extended headers.
    except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError, IndexError) as error:
        raise ValueError(error) from None
