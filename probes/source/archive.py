"""A captured machine in a tar archive, read into memory and never unpacked."""

import errno
import io
import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Iterator
from typing import IO, cast

from carto.budget import Budget
from carto.errors import BadInput, CartoError, TooLarge, quoted
from carto.formats.host.recognition import unpacked
from carto.probes.source.base import MAX_FILE_BYTES, Source

MAX_MEMBERS = 500_000
MAX_UNPACKED_BYTES = 512 << 20
MAX_READS = 1 << 20  # links let a few members stand for millions of files
_MAX_HEADER_BYTES = 16 << 10
_MAX_PATH_DEPTH = 160
_UNIT = 1024  # bytes; a longer path or file counts several times towards the limits
# tarfile raises ValueError and IndexError for malformed extended headers.
_DAMAGE = (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError, ValueError, IndexError)


class ArchiveSource(Source):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self._files: dict[str, bytes] = {}
        self._links: dict[str, str] = {}
        self._folders: dict[str, dict[str, None]] = {"": {}}
        self._members = Budget(MAX_MEMBERS, "the archive has more than {} members")
        self._reads = Budget(MAX_READS, "the machine in the archive has more than {} files to read")
        try:
            for member, content in _members(unpacked(file)):
                self._add(member, content)
        except CartoError:
            raise
        except _DAMAGE as error:
            cause = str(error).partition("\n")[0].rstrip(":")[:200]
            if not self._folders[""]:
                cause += "; or this is neither a directory nor a tar archive"
            raise BadInput(f"the tar archive is truncated or damaged: {cause}") from None
        self._root = ""

    def enter(self, folder: str) -> None:
        """Make this folder the root, for an archive that wraps sys/ in one."""
        self._root = f"{folder}/"
        self._resolved = {"": ""}

    def file_bytes(self, path: str, may_stall: bool, size: int = MAX_FILE_BYTES) -> bytes:
        path = self._root + path
        data = self._files.get(path)
        self._reads.spend(1 + len(data or b"") // _UNIT)
        if data is not None:
            return data
        code = errno.ELOOP if path in self._links else errno.EISDIR
        code = code if path in self._links or path in self._folders else errno.ENOENT
        raise OSError(code, "not a file")

    def folder_names(self, path: str) -> list[str]:
        names = list(self._folders.get((self._root + path).rstrip("/"), ()))
        self._reads.spend(len(names))
        return names

    def link_target(self, path: str) -> str | None:
        return self._links.get(self._root + path)

    def _add(self, member: tarfile.TarInfo, content: bytes) -> None:
        path = _inside(member, member.name)
        self._members.spend(1)
        if member.issym():
            _inside(member, posixpath.join(posixpath.dirname(path), member.linkname))
            self._links[path] = member.linkname
        elif member.islnk():
            self._files[path] = self._files.get(_inside(member, member.linkname), b"")
        elif member.isfile():
            self._files[path] = content
        elif member.isdir():
            self._folders.setdefault(path, {})
        while path != ".":
            folder, _, name = path.rpartition("/")
            if folder not in self._folders:  # one that the archive only implies
                self._members.spend(1 + len(folder) // _UNIT)
            siblings = self._folders.setdefault(folder, {})
            if name in siblings:
                break
            siblings[name] = None
            path = folder or "."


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


def _members(stream: IO[bytes]) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    """Each member, with as much of its content as a sysfs file can have."""
    limited = _LimitedStream(stream)
    total = 0  # counted apart from the offset, because a sparse file unpacks to more than it takes
    with tarfile.TarFile(fileobj=cast(io.BytesIO, limited)) as archive:
        for member in archive:
            if member.size < 0:  # tarfile would loop forever
                raise ValueError("a member has a negative size")
            if (total := max(archive.offset, total + member.size)) > MAX_UNPACKED_BYTES:
                raise TooLarge(f"the archive unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
            limited.remaining = 4 * MAX_FILE_BYTES  # this allows for buffered reading ahead
            file = archive.extractfile(member) if member.isfile() else None
            yield member, file.read(MAX_FILE_BYTES) if file else b""
            limited.remaining = _MAX_HEADER_BYTES
            archive.pax_headers = {}  # global headers would pile up and be copied to each member
        # tarfile ends without an error at a bad header, or if the file is cut between members.
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("its end marker is missing")


def _inside(member: tarfile.TarInfo, path: str) -> str:
    path = posixpath.normpath(path)
    if path.startswith(("/", "../")) or path == "..":
        raise BadInput(f"the member {quoted(member.name)} points outside the archive")
    if path.count("/") > _MAX_PATH_DEPTH:
        raise TooLarge(f"the member {quoted(member.name)} is over {_MAX_PATH_DEPTH} folders deep")
    return path
