"""One policy for links, and for missing, unreadable and malformed files."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from carto import cpuset
from carto.errors import CartoError, quoted
from carto.files import printable
from carto.host.inventory import cpu_budget
from carto.host.warning import HostWarning

T = TypeVar("T")

MAX_FILE_BYTES = 1 << 16  # sysfs files hold one page at most
FAILED = b"\0unreadable: "  # in a capture, a file that could not be read starts with this
LIBRARIES = "carto-live"  # a made-up folder, with the answers of psutil, NVML and lldpd
UNLISTED = "carto-unlisted"  # a capture's file that says why its folder could not be listed
_MAX_LINK_DEPTH = 16
_MAX_WARNINGS = 50
_ABSENT = (FileNotFoundError, NotADirectoryError)


class Source(ABC):
    """A machine's files, by paths relative to its root: `sys/class/net/eth0/mtu`.

    A missing file is None. An unreadable or malformed one is None and a warning.
    Links resolve as under chroot, so none leads out of the root. A Source serves one scan.
    """

    def __init__(self) -> None:
        self.warnings: list[HostWarning] = []
        self._resolved = {"": ""}
        self._listed = cpu_budget()
        self._preferred_files: dict[tuple[str, ...], tuple[str, ...]] = {}

    # The three primitives take paths whose folders hold no links, and follow none.

    @abstractmethod
    def file_bytes(self, path: str, may_stall: bool, size: int = MAX_FILE_BYTES) -> bytes: ...

    @abstractmethod
    def folder_names(self, path: str) -> list[str]: ...

    @abstractmethod
    def link_target(self, path: str) -> str | None:
        """None if the path is not a link."""

    def read(self, path: str, *, may_stall: bool = False, optional: bool = False) -> str | None:
        """A file's text.

        `may_stall` marks an attribute for which the driver asks the hardware, and `optional`
        one that healthy drivers refuse to show.
        """
        data = self.binary(path, may_stall=may_stall, optional=optional)
        # Some kernels leave a NUL and stale bytes after the value.
        return None if data is None else data.partition(b"\0")[0].decode(errors="replace").strip()

    def binary(
        self,
        path: str,
        *,
        may_stall: bool = False,
        optional: bool = False,
        size: int = MAX_FILE_BYTES,
    ) -> bytes | None:
        """At least the first `size` bytes, if it has that many."""
        folder, _, name = path.rpartition("/")
        timed_out = False
        try:
            real = f"{self._resolved.get(folder) or self._reachable(folder)}/{name}"
            try:
                data = self.file_bytes(real, may_stall, size)
            except (*_ABSENT, TimeoutError):
                raise
            except OSError:  # links to files are so rare that they are looked for only now
                if self.link_target(real) is None:
                    raise
                data = self.file_bytes(self.resolve(path), may_stall, size)
        except _ABSENT:
            return None
        except OSError as error:
            data, timed_out = as_content(error), isinstance(error, TimeoutError)
        if not data.startswith(FAILED):
            return data
        if not optional:
            self._warn_of_failure(path, data, timed_out)
        return None

    def parse(self, path: str, parser: Callable[[str], T], *, may_stall: bool = False) -> T | None:
        text = self.read(path, may_stall=may_stall)
        try:
            return None if text is None else parser(text)
        except ValueError:
            self.warn("unreadable", f"/{path}: unexpected content {quoted(text)}", path=path)
            return None

    def number(self, path: str, *, may_stall: bool = False) -> int | None:
        """A count or an id. The kernel's -1 for "unknown" is None."""
        value = self.parse(path, int, may_stall=may_stall)
        return value if value is not None and 0 <= value < 1 << 63 else None

    def id_set(self, folder: str, *names: str) -> frozenset[int] | None:
        """The ids in the first of these files that exists. It is a mask unless named *list."""
        for name in self._preferred_files.get(names, names):
            parser = cpuset.parse_list if name.endswith("list") else _parse_mask
            if (ids := self.parse(f"{folder}/{name}", parser)) is not None:
                self._listed.spend(len(ids))
                if name != names[0] and names not in self._preferred_files:
                    # Other folders will lack the same files, so try this name first from now on.
                    self._preferred_files[names] = tuple(dict.fromkeys([name, *names]))
                return ids
        return None

    def names(self, folder: str) -> list[str]:
        timed_out = False
        try:
            real = self._reachable(folder)
            names = self.folder_names(real)
            if UNLISTED not in names:
                return sorted(names)
            failure = self.file_bytes(f"{real}/{UNLISTED}", False)
        except _ABSENT:
            return []
        except OSError as error:
            failure, timed_out = as_content(error), isinstance(error, TimeoutError)
        self._warn_of_failure(folder, failure, timed_out)
        return []

    def numbered(self, folder: str, prefix: str) -> list[int]:
        """The numbers of entries such as cpu0, cpu1."""
        tails = (name[len(prefix) :] for name in self.names(folder) if name.startswith(prefix))
        numbers = {int(tail) for tail in tails if tail.isdecimal() and len(tail) < 6}
        return sorted(number for number in numbers if number <= cpuset.MAX_ID)

    def link_name(self, path: str) -> str | None:
        """The last part of a link's target, which need not exist."""
        folder, _, name = path.rpartition("/")
        target = self.link_target(f"{self._reachable(folder)}/{name}")
        return printable(target.rstrip("/").rpartition("/")[2]) if target else None

    def resolve(self, path: str, _depth: int = 0) -> str:
        """The path without links."""
        if (real := self._resolved.get(path)) is None:
            folder, _, name = path.rpartition("/")
            folder = self._resolved.get(folder) or self.resolve(folder, _depth)
            real = f"{folder}/{name}" if folder else name
            if name in ("", ".", ".."):
                real = folder.rpartition("/")[0] if name == ".." else folder
            elif real in self._resolved:
                real = self._resolved[real]
            elif target := self.link_target(real):
                # A loop, or a link far longer than sysfs makes, leads nowhere.
                link, real = real, "nowhere/loop"
                self._resolved[link] = real
                if _depth < _MAX_LINK_DEPTH and target.count("/") < 48:
                    start = "" if target.startswith("/") else folder
                    real = self.resolve(f"{start}/{target}", _depth + 1)
                self._resolved[link] = real
            else:
                self._resolved[real] = real
            self._resolved[path] = real
        return real

    def warn(
        self, code: str, message: str, *, path: str | None = None, timed_out: bool = False
    ) -> None:
        if len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(HostWarning(code, printable(message), path, timed_out))
        elif len(self.warnings) == _MAX_WARNINGS:
            rest = HostWarning("more-warnings", "further warnings of this scan are left out")
            self.warnings.append(rest)

    def _reachable(self, folder: str) -> str:
        """The folder's path as the primitives take it."""
        return self.resolve(folder)

    def _warn_of_failure(self, path: str, failure: bytes, timed_out: bool) -> None:
        cause = failure.removeprefix(FAILED).decode(errors="replace")
        self.warn("unreadable", f"/{path}: {cause}", path=path, timed_out=timed_out)


def _parse_mask(text: str) -> frozenset[int]:
    """A kernel built for 4,096 CPUs writes 128 words, nearly all of them leading zeros."""
    return cpuset.parse_mask(text.removeprefix("0x").lstrip("0,"))


def as_content(error: OSError) -> bytes:
    """A failed read in the form in which a capture keeps it."""
    return FAILED + _cause(error).encode()


def _cause(error: OSError) -> str:
    if error.errno in (errno.EMFILE, errno.ENFILE):  # too many open files is carto's own failure
        raise CartoError(f"cannot read the machine: {error.strerror}")
    return str(error.strerror)
