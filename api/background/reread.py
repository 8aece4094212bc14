"""Reading the host and the fabric again, without ever taking a half-finished change."""

import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from carto.errors import CartoError
from carto.files import error_context, stamp
from carto.graph.graph import Graph
from carto.host.compare.changes import changes
from carto.host.host import Host
from carto.inputs.host import scan_host
from carto.probes.change_poller import ChangePoller, NotingSource, Read, Value
from carto.probes.live.machine import read_live
from carto.probes.source.base import Source
from carto.probes.source.batch import Batch
from carto.probes.source.saved import open_capture
from carto.queries.snapshot import Sources

G = TypeVar("G", bound=Graph)

SETTLE_S = 0.1
_ATTEMPTS = 4
_STALLS_TO_WAIT_OUT = 2
_STAT_TIMEOUT_S = 0.5


class Stamp(NamedTuple):
    """Changes when the file is written. A missing file has the defaults."""

    version: tuple[int, ...] = ()
    is_empty: bool = False
    is_pipe: bool = False


class WatchedFiles:
    """The files that one reading opened, each as it was just before."""

    def __init__(self) -> None:
        self.stamps: dict[str, Stamp] = {}
        self._batch = Batch(_stamp, _STAT_TIMEOUT_S)

    def add(self, *paths: str | None) -> None:
        for path in filter(None, paths):
            self.stamps.setdefault(path, _stamp(path))

    def changed(self) -> bool:
        """A file that does not answer counts, so that a scan stalls on it and says so."""
        files = {path: was for path, was in self.stamps.copy().items() if not was.is_pipe}
        return self._batch.results(files) != files


class FileReader(Generic[G]):
    """Reads its files again only after one of them was written.

    `read` must add each file before it opens it, since only a file knows which others it includes.
    """

    def __init__(self, read: Callable[[WatchedFiles], G]) -> None:
        self._read = read
        self._files = WatchedFiles()  # of the last attempt
        self._good: dict[str, Stamp] = {}  # of the last one that succeeded

    def first(self) -> G:
        graph = self._read(self._files)
        self._good = self._files.stamps
        return graph

    def changed(self) -> bool:
        return self._files.changed()

    def reread(self, current: G, forced: bool) -> G:
        """The latest content, or `current` if nothing was written. A pipe is never read again."""
        now = {path: was if was.is_pipe else _stamp(path) for path, was in self._good.items()}
        self._files.stamps = now
        pipes = [path for path in now if now[path].is_pipe]
        if now == self._good and (pipes or not forced):
            return current
        if pipes:
            raise CartoError(f"{pipes[0]}: a pipe cannot be read again", advice="restart carto")
        latest = self._settled()
        # Whoever writes a file in place empties it first, and a failed export leaves it so.
        for path, read in self._files.stamps.items():
            if read.is_empty and path in self._good and not self._good[path].is_empty:
                raise CartoError(f"{path}: the file is empty now")
        if len(current) and not len(latest):
            raise CartoError(f"{next(iter(now))}: the file describes nothing any more")
        self._good = self._files.stamps
        return latest

    def _settled(self) -> G:
        for _ in range(_ATTEMPTS):
            self._files.stamps = stamps = dict[str, Stamp]()
            latest = self._read(self._files)
            time.sleep(SETTLE_S)  # a half-written file may parse, so see whether it still grows
            if all(_stamp(path) == was for path, was in stamps.items()):
                return latest
        raise CartoError(f"{', '.join(stamps)}: still being written")


class _Scan(NamedTuple):
    host: Host
    seen: dict[Read, Value]


class SysfsReader:
    """sysfs can change during a scan, so a change counts only once two scans in a row agree."""

    def __init__(self, sources: Sources, root: str) -> None:
        self._sources = sources
        self._overlay = WatchedFiles()
        self._stalled_scans = 0
        self._flapping = False  # the last scan may hold one moment's state and another's speed
        self.poller = ChangePoller(root)

    def first(self) -> Host:
        host, seen = self.scan()
        self.poller.expect(host, seen)
        if self.poller.changed():  # a device came or went during the scan
            self.poller.expect(host, seen)  # so that the poll tries again if this fails
            with suppress(CartoError):
                return self.reread(host, False)
        return host

    def changed(self) -> bool:
        return self._flapping or self.poller.changed() or self._overlay.changed()

    def reread(self, current: Host, forced: bool) -> Host:
        self._flapping = False
        host, seen = self.scan()
        if host.graph() == current.graph():
            host = current  # keep it, because its paths are already cached
        elif changes(current, host):
            host, seen = self._confirmed(_Scan(host, seen))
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
        self.poller.expect(host, seen)
        return host

    def scan(self) -> _Scan:
        sources = self._sources
        self._overlay.stamps = {}
        self._overlay.add(sources.overlay)
        if sources.input is None:
            return read_live(sources.root, self._scan_of)
        with error_context(sources.input):
            source = open_capture(sources.input)
        return self._scan_of(source)

    def _scan_of(self, source: Source) -> _Scan:
        noting = NotingSource(source)
        return _Scan(scan_host(noting, self._sources.overlay), noting.seen)

    def _confirmed(self, scan: _Scan) -> _Scan:
        for attempts_left in reversed(range(_ATTEMPTS)):
            time.sleep(SETTLE_S)
            again = self.scan()
            differences = changes(scan.host, again.host)
            if not differences:
                return again
            if not attempts_left and all(found.change == "changed" for found in differences):
                self._flapping = True
                return scan  # a port flaps, but nothing came or went
            scan = again
        raise CartoError("devices keep coming and going")


def _stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)
    except OSError:
        return Stamp()
    if not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
        return Stamp(is_pipe=True)
    return Stamp(stamp(found), is_empty=found.st_size == 0)
