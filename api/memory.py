"""Sharing the memory of a container or a unit between the server and its workers."""

import ctypes
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil
from msgspec import Struct

MAX_BODY_BYTES = 64 << 20
SMALL_BODY_BYTES = 16 << 10  # always accepted, so that large bodies cannot crowd these out
MAX_UNREAD_BYTES = 32 << 20
SERVER_BYTES = 200 << 20
_MARGIN_BYTES = 32 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_NO_LIMIT = 1 << 60  # cgroup v1 writes a huge number where v2 writes "max"


class MemoryBudget(Struct, frozen=True):
    """What each part may take of `limit` bytes. None stands for no limit."""

    limit: int | None

    @property
    def bodies(self) -> int:
        """For one request body, and for all together."""
        return self._sixteenth(MAX_BODY_BYTES)

    @property
    def unread(self) -> int:
        """For the answers that wait for slow clients."""
        return self._sixteenth(MAX_UNREAD_BYTES)

    def workers(self) -> int | None:
        """For all workers together. A large cluster can take the server past its usual share."""
        if self.limit is None:
            return None
        used = psutil.Process().memory_info()
        server = max(min(SERVER_BYTES, self.limit // 2), used.rss - used.shared + _MARGIN_BYTES)
        return max(self.limit - int(server), 0)

    def _sixteenth(self, most: int) -> int:
        return most if self.limit is None else min(most, self.limit // 16)


def cgroup_limit(root: Path = Path("/")) -> int | None:
    """The lowest memory limit on this process's cgroup or one above it, in v1 or v2.

    A container may see its own cgroup at the top of the mount, while /proc gives the host's path
    for it. Going up from that path ends at the right files too.
    """
    mount = root / "sys/fs/cgroup"
    files: list[Path] = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        own = PurePosixPath(path.lstrip("/"))
        for group in own, *own.parents:
            if not controllers:
                files += mount / group / "memory.max", mount / group / "memory.high"
            elif "memory" in controllers.split(","):
                files.append(mount / "memory" / group / "memory.limit_in_bytes")
    limits = [int(text) for text in map(_read, files) if text.isdecimal()]
    return min((limit for limit in limits if limit < _NO_LIMIT), default=None)


def return_freed_memory() -> None:
    """By default glibc keeps freed blocks of up to 32 MiB, and a heap for each thread."""
    with suppress(AttributeError):  # only glibc has mallopt
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 256 << 10)
        mallopt(_M_TRIM_THRESHOLD, 2 << 20)
        mallopt(_M_ARENA_MAX, 1)


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape").strip()
    return ""
