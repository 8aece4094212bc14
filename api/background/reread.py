"""Reading the host and the fabric again, without ever taking a half-finished change."""

import os
import stat
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from carto.errors import CartoError
from carto.files import stamp
from carto.host.compare.changes import changes
from carto.host.host import Host

T = TypeVar("T")

SETTLE_S = 0.1
_ATTEMPTS = 4
_STALLS_TO_WAIT_OUT = 2

Stamp = tuple[int, ...] | None


class FileReader(Generic[T]):
    """Reads its files again only after one of them was written."""

    def __init__(self, paths: Iterable[str | None], read: Callable[[], T]) -> None:
        self._paths = [path for path in paths if path]
        self._read = read
        self._stamps = self.stamps()  # before the first reading

    def stamps(self) -> list[Stamp]:
        return [_stamp(path) for path in self._paths]

    def reread(self, current: T, forced: bool) -> T:
        """The latest content, or `current` if nothing was written. A pipe is never read again."""
        stamps = self.stamps()
        if () in stamps or (stamps == self._stamps and not forced):  # () is a pipe
            return current
        for _ in range(_ATTEMPTS):
            latest = self._read()
            time.sleep(SETTLE_S)  # a half-written file may parse, so see whether it still grows
            before, stamps = stamps, self.stamps()
            if stamps == before:
                self._stamps = stamps
                return latest
        raise CartoError(f"{', '.join(self._paths)}: still being written")


class SysfsReader:
    """sysfs can change during a scan, so a change counts only once two scans in a row agree."""

    def __init__(self, read: Callable[[], Host]) -> None:
        self._read = read
        self._stalled_scans = 0

    def reread(self, current: Host, forced: bool) -> Host:
        host = self._read()
        if host.graph() == current.graph():
            host = current  # keep it, because its paths are already cached
        elif changes(current, host):
            host = self._confirmed(host)
        if current.nodes("cpu") and not host.nodes("cpu"):
            raise CartoError("no CPU is visible any more, so sysfs is not readable")
        # When a driver times out, keep the old graph for a few scans in case it recovers. After
        # that accept the unknown value, so that one dead device does not hide other changes.
        stalls = [
            w for w in host.warning_records if w.timed_out and w not in current.warning_records
        ]
        self._stalled_scans = self._stalled_scans + 1 if stalls else 0
        if 0 < self._stalled_scans <= _STALLS_TO_WAIT_OUT:
            raise CartoError(stalls[0].message)
        return host

    def _confirmed(self, host: Host) -> Host:
        for attempts_left in reversed(range(_ATTEMPTS)):
            time.sleep(SETTLE_S)
            again = self._read()
            differences = changes(host, again)
            if not differences:
                return again
            if not attempts_left and all(found.change == "changed" for found in differences):
                return host  # a port flaps, but nothing came or went
            host = again
        raise CartoError("devices keep coming and going")


def _stamp(path: str) -> Stamp:
    """Changes when the file is written. It is () for a pipe, and None for a missing file or for
    a source that is not a file, such as torus:4x4."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    if not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
        return ()
    return stamp(found)
