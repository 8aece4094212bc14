"""A captured machine in a tar archive, read into memory and never unpacked."""

import errno
import lzma
import posixpath
import tarfile
import zlib
from typing import IO

from carto.errors import BadInput, TooLarge, quoted
from carto.probes.source.base import MAX_FILE_BYTES, Source

MAX_MEMBERS = 500_000
MAX_UNPACKED_BYTES = 512 << 20
_MAX_PATH_DEPTH = 160


class ArchiveSource(Source):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self._files: dict[str, bytes] = {}
        self._links: dict[str, str] = {}
        self._folders: dict[str, dict[str, None]] = {"": {}}
        try:
            with tarfile.open(fileobj=file) as archive:
                for count, member in enumerate(archive):
                    if count >= MAX_MEMBERS:
                        raise TooLarge(f"the archive has more than {MAX_MEMBERS:,} members")
                    if member.offset_data + member.size > MAX_UNPACKED_BYTES:
                        raise TooLarge(f"the archive unpacks to over {MAX_UNPACKED_BYTES:,} bytes")
                    self._add(archive, member)
                # tarfile takes a cut between members, or a bad header, for the end.
                archive.fileobj.seek(archive.offset)
                if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                    raise EOFError("its end marker is missing")
        except (tarfile.TarError, EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            cause = str(error).partition("\n")[0].rstrip(":")
            if not self._folders[""]:
                cause += "; or this is neither a directory nor a tar archive"
            raise BadInput(f"the tar archive is truncated or damaged: {cause}") from None
        self._root = ""

    def enter(self, folder: str) -> None:
        """Take a wrapping folder for the root."""
        self._root = f"{folder}/"
        self._resolved = {"": ""}

    def file_bytes(self, path: str, may_stall: bool) -> bytes:
        path = self._root + path
        if (data := self._files.get(path)) is not None:
            return data
        code = errno.ELOOP if path in self._links else errno.EISDIR
        code = code if path in self._links or path in self._folders else errno.ENOENT
        raise OSError(code, "not a file")

    def folder_names(self, path: str) -> list[str]:
        return list(self._folders.get((self._root + path).rstrip("/"), ()))

    def link_target(self, path: str) -> str | None:
        return self._links.get(self._root + path)

    def _add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        path = _inside(member, member.name)
        if member.issym():
            _inside(member, posixpath.join(posixpath.dirname(path), member.linkname))
            self._links[path] = member.linkname
        elif member.islnk():
            self._files[path] = self._files.get(_inside(member, member.linkname), b"")
        elif member.isfile() and (content := archive.extractfile(member)):
            self._files[path] = content.read(MAX_FILE_BYTES)
        elif member.isdir():
            self._folders.setdefault(path, {})
        while path != ".":
            folder, _, name = path.rpartition("/")
            siblings = self._folders.setdefault(folder, {})
            if name in siblings:
                break
            siblings[name] = None
            path = folder or "."


def _inside(member: tarfile.TarInfo, path: str) -> str:
    path = posixpath.normpath(path)
    if path.startswith(("/", "../")) or path == "..":
        raise BadInput(f"the member {quoted(member.name)} points outside the archive")
    if path.count("/") > _MAX_PATH_DEPTH:
        raise TooLarge(f"the member {quoted(member.name)} is over {_MAX_PATH_DEPTH} folders deep")
    return path
