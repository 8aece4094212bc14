"""Reading a server's host and fabric again: only if they may have changed, and only when still."""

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


class Files(Generic[T]):
    """Something read from files, which is read again only after one of them was written."""

    def __init__(self, paths: Iterable[str | None], read: Callable[[], T]) -> None:
        self._paths = [path for path in paths if path]
        self._read = read
        self._stamps = self.stamps()  # before the first reading

    def stamps(self) -> list[Stamp]:
        return [_stamp(path) for path in self._paths]

    def reread(self, current: T, forced: bool) -> T:
        stamps = self.stamps()
        if () in stamps or (stamps == self._stamps and not forced):  # a pipe reads only once
            return current
        for _ in range(_ATTEMPTS):
            latest = self._read()
            time.sleep(SETTLE_S)  # half of a file can be a valid file
            before, stamps = stamps, self.stamps()
            if stamps == before:
                self._stamps = stamps
                return latest
        raise CartoError(f"{', '.join(self._paths)}: still being written")


class Machine:
    """A host read from sysfs, which has no snapshots: a change counts once two scans agree."""

    def __init__(self, read: Callable[[], Host]) -> None:
        self._read = read
        self._stalled_scans = 0

    def reread(self, current: Host, forced: bool) -> Host:
        host = self._read()
        if host.graph() == current.graph():
            host = current  # whose routes are already worked out
        elif changes(current, host):
            host = self._confirmed(host)
        if current.nodes("cpu") and not host.nodes("cpu"):
            raise CartoError("no CPU is visible any more, so sysfs is not readable")
        # A short stall must not blank values, nor may a dead device freeze all the others.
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
    """None for what is missing or no path, such as torus:4x4, and () for a pipe."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    if not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
        return ()
    return stamp(found)
