"""Rescanning the host and the fabric: when to scan, and what to publish."""

import os
import select
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from carto.api.background.observer import Observer
from carto.api.background.reread import SETTLE_S, FileReader, SysfsReader, WatchedFiles
from carto.api.background.task import BackgroundTask, Threads, log
from carto.api.state import State
from carto.errors import CartoError
from carto.files import error_context, printable, reporting_reads
from carto.host.compare.changes import changes
from carto.host.host import Host
from carto.probes.live.kernel_events import EventSocket, KernelEvent
from carto.probes.live.lldpd import find_socket
from carto.probes.live.machine import live_root
from carto.probes.source.saved import machine_directory
from carto.queries.snapshot import ScanHealth, Snapshot, Sources
from carto.text.table import safe

if TYPE_CHECKING:
    from carto.fabric.fabric import Fabric

POLL_S = 1.4  # waking is most of an idle server's cost, and a change must show within 2 s
STALLED_AFTER_S = 10.0
_LONGEST_BURST_S = 0.5
_FIRST_RETRY_S = 2.0
_INTERVAL_S, _LONGEST_INTERVAL_S = 120.0, 900.0
_LLDP_S = 35.0  # a switch announces itself every 30 s, and nothing tells carto when it has
_IDLE_SHARE = 0.0002  # the share of one CPU that the timer's scans may use


class Rescanner(BackgroundTask):
    """Makes the first scan at once, and later ones while it is `running`."""

    def __init__(
        self,
        sources: Sources,
        interval_s: float | None = None,
        events: Sequence[EventSocket] = (),
        expect: str | None = None,
    ) -> None:
        super().__init__()
        root = _sysfs_root(sources)
        self._sysfs = SysfsReader(sources, root) if root else None
        self._readers: dict[str, SysfsReader | FileReader[Any]] = {
            "loaded_host": self._sysfs or FileReader(partial(_read_host, sources))
        }
        if sources.fabric:
            self._readers["loaded_fabric"] = FileReader(partial(_read_fabric, sources))
        self._events = {source.fileno(): source for source in events}
        self._interval_s = interval_s
        self._cost_s = 0.0
        self._live_root = root if sources.input is None else None
        self._settling = True  # the last scan found a change, so a port may just have come up
        self._health = ScanHealth(_now())
        self._read: dict[str, Any] = {name: r.first() for name, r in self._readers.items()}
        self._observer = Observer(expect)
        graphs = dict(self._read)
        graphs["loaded_host"] = self._observer.observe(graphs["loaded_host"])
        self.state = State(Snapshot(**graphs, live=sources.input is None, scan=self._health))

    def changed(self) -> bool:
        """One poll: whether the machine or a file differs from what the last scan saw."""
        return any(reader.changed() for reader in self._readers.values())

    def request_rescan(self) -> None:
        """Scan soon. Requests that come close together make one scan."""
        self._wake.set()

    def accept(self) -> None:
        """Take the host as it is now for how it should be."""
        self._observer.accept()
        self.reload()

    def scan(self, forced: bool = False) -> None:
        """Publish what can be read now. A host or fabric that cannot be read stays as it was."""
        snapshot, started = self.state.snapshot, time.thread_time()
        fields, errors, changed = dict[str, object](), [], False
        with self._reporting_stall():
            for field, reader in self._readers.items():
                current = self._read[field]
                try:
                    fields[field] = self._read[field] = latest = reader.reread(current, forced)
                    changed = changed or bool(changes(current, latest))
                    if isinstance(latest, Host):
                        fields[field] = self._observer.observe(latest)
                except CartoError as error:
                    errors.append(printable(str(error)))
                except Exception as error:  # a fault in carto must not end the rescans
                    log.exception("a scan failed")
                    errors.append(f"internal error: {error!r}")
        self._cost_s = time.thread_time() - started
        self._settling = changed
        problem = "; ".join(errors) or None
        if problem and problem != self._health.error:
            log.warning("keeping the last good graph: %s", safe(problem))
        self._health = ScanHealth(self._health.last_success if problem else _now(), problem)
        self.state.update(**fields, generation=snapshot.generation + changed, scan=self._health)

    def _threads(self) -> Threads:
        """There are two, so that one goes on while the other is blocked in a driver."""
        return {"carto-scan": self._scan_when_due, "carto-poll": self._watch}

    def _scan_when_due(self) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            default_s = min(max(_INTERVAL_S, self._cost_s / _IDLE_SHARE), _LONGEST_INTERVAL_S)
            wait_s = self._interval_s or default_s
            if self._settling and self._live_root and find_socket(self._live_root):
                wait_s = min(_LLDP_S, wait_s)
            if self._health.error:
                wait_s = min(retry_s, wait_s)
            retry_s = 2 * wait_s if self._health.error else _FIRST_RETRY_S
            self._wake.wait(wait_s)
            # Wait for a burst of requests to end. The slower a scan is, the longer the wait may
            # be, so that endless events cannot keep a whole CPU busy.
            latest = time.monotonic() + max(_LONGEST_BURST_S, 2 * self._cost_s)
            while self._wake.is_set() and time.monotonic() < latest:
                self._wake.clear()
                time.sleep(SETTLE_S)
            if self._stopped.is_set():
                return
            self.scan(self._take_reload_request())

    def _watch(self) -> None:
        """Poll, and hear the kernel in between.

        The event loop cannot do the hearing, as uvloop drops a socket at its first overflow.
        """
        sockets, due = select.poll(), time.monotonic() + POLL_S
        for descriptor in self._events:
            sockets.register(descriptor, select.POLLIN)
        while True:
            readable = sockets.poll(1000 * max(due - time.monotonic(), 0))
            if self._stopped.is_set():
                return
            try:
                for descriptor, _ in readable:
                    if self._matters(self._events[descriptor].consume()):
                        self.request_rescan()
                if time.monotonic() >= due:
                    due = time.monotonic() + POLL_S
                    if self.changed():
                        self.request_rescan()
            except Exception:  # a fault in carto must not end the watch
                log.exception("looking for changes failed")
                self.request_rescan()

    def _matters(self, event: KernelEvent | None) -> bool:
        if event is None or self._sysfs is None:
            return False
        if event.overflow:
            log.warning("the kernel sent more events than fit in the buffer; scanning again")
        return event.interface is None or self._sysfs.poller.interface_matters(event.interface)

    @contextmanager
    def _reporting_stall(self) -> Iterator[None]:
        def report() -> None:
            log.warning("a scan has not ended after %g s", STALLED_AFTER_S)
            self.state.update(scan=replace(self._health, stalled=True))

        alarm = threading.Timer(STALLED_AFTER_S, report)
        alarm.daemon = True
        alarm.start()
        try:
            yield
        finally:
            alarm.cancel()
            alarm.join()


def _read_host(sources: Sources, files: WatchedFiles) -> Host:
    files.add(sources.input, sources.overlay)
    return sources.read_host()


def _read_fabric(sources: Sources, files: WatchedFiles) -> "Fabric":
    from carto.inputs.fabric import load_fabric

    with reporting_reads(files.add):
        return load_fabric(*sources.fabric).indexed()


def _sysfs_root(sources: Sources) -> str | None:
    if sources.input is None:
        return live_root(sources.root)
    with error_context(sources.input):
        return machine_directory(sources.input) if os.path.isdir(sources.input) else None


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
