"""A captured machine in a tar archive, read into memory and never unpacked."""

import errno
import posixpath
from typing import IO

from carto.budget import Budget
from carto.errors import BadInput, CartoError, TooLarge, quoted
from carto.probes.source.base import MAX_FILE_BYTES, Source
from carto.probes.source.tar_members import FILE, FOLDER, HARD_LINK, LINK, members

MAX_MEMBERS = 500_000
MAX_READS = 1 << 20  # links let a few members stand for millions of files
_MAX_PATH_DEPTH = 160
_UNIT = 1024  # bytes; a longer path or file counts several times towards the limits


class ArchiveSource(Source):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__()
        self._files: dict[str, bytes] = {}
        self._links: dict[str, str] = {}
        self._folders: dict[str, dict[str, None]] = {"": {}}
        self._members = Budget(MAX_MEMBERS, "the archive has more than {} members")
        self._reads = Budget(MAX_READS, "the machine in the archive has more than {} files to read")
        try:
            for member in members(file):
                self._add(*member)
        except CartoError:
            raise
        except ValueError as error:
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

    def _add(self, type: bytes, member: str, target: str, content: bytes) -> None:
        path = _inside(member, member)
        self._members.spend(1)
        if type == FILE:
            self._files[path] = content
        elif type == FOLDER:
            self._folders.setdefault(path, {})
        elif type == LINK:
            _inside(member, posixpath.join(posixpath.dirname(path), target))
            self._links[path] = target
        elif type == HARD_LINK:
            self._files[path] = self._files.get(_inside(member, target), b"")
        while path != ".":
            folder, _, name = path.rpartition("/")
            if (siblings := self._folders.get(folder)) is not None:
                siblings[name] = None
                break
            self._members.spend(1 + len(folder) // _UNIT)  # a folder that the archive only implies
            self._folders[folder] = {name: None}
            path = folder


def _inside(member: str, path: str) -> str:
    path = posixpath.normpath(path)
    if path.startswith(("/", "../")) or path == "..":
        raise BadInput(f"the member {quoted(member)} points outside the archive")
    if path.count("/") > _MAX_PATH_DEPTH:
        raise TooLarge(f"the member {quoted(member)} is over {_MAX_PATH_DEPTH} folders deep")
    return path
