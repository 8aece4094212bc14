"""Rescanning the host and the fabric: when to scan, and what to publish."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from carto.api.background.reread import SETTLE_S, FileReader, SysfsReader
from carto.api.background.task import BackgroundTask, Threads, log
from carto.api.state import State
from carto.errors import CartoError
from carto.files import error_context, printable
from carto.host.compare.changes import changes
from carto.probes.change_poller import ChangePoller
from carto.probes.live.machine import live_root
from carto.probes.source.deadline import Deadline
from carto.probes.source.saved import machine_directory
from carto.queries.snapshot import ScanHealth, Snapshot, Sources
from carto.text.table import safe

POLL_S = 1.0
STALLED_AFTER_S = 10.0
_LONGEST_BURST_S = 0.5
_FIRST_RETRY_S = 2.0
_INTERVAL_S, _LONGEST_INTERVAL_S = 120.0, 900.0
_IDLE_SHARE = 0.0002  # the share of one CPU that the timer's scans may use


class Rescanner(BackgroundTask):
    """Makes the first scan at once, and later ones while it is `running`."""

    def __init__(self, sources: Sources, interval_s: float | None = None) -> None:
        super().__init__()
        root = _sysfs_root(sources)
        host_files = FileReader(
            [None if root else sources.input, sources.overlay], sources.read_host
        )
        fabric_files = FileReader(sources.fabric, sources.read_fabric)
        self._files = host_files, fabric_files
        self._stamps = [files.stamps() for files in self._files]
        self._readers: dict[str, SysfsReader | FileReader[Any]] = {
            "loaded_host": SysfsReader(sources.read_host) if root else host_files,
            "loaded_fabric": fabric_files,
        }
        self._poller = ChangePoller(root) if root else None
        self._interval_s = interval_s
        self._cost_s = 0.0
        self._health = ScanHealth(_now())
        self.state = State(replace(self._first_scan(sources), scan=self._health))

    def request_rescan(self) -> None:
        """Scan soon. Requests that come close together make one scan."""
        self._wake.set()

    def scan(self, forced: bool = False) -> None:
        """Publish what can be read now. A host or fabric that cannot be read stays as it was."""
        snapshot, started = self.state.snapshot, time.thread_time()
        fields, errors, changed = dict[str, object](), [], False
        with self._reporting_stall():
            for field, reader in self._readers.items():
                current = getattr(snapshot, field)
                try:
                    fields[field] = latest = reader.reread(current, forced)
                    changed = changed or bool(changes(current, latest))
                except CartoError as error:
                    errors.append(printable(str(error)))
                except Exception as error:  # a fault in carto must not end the rescans
                    log.exception("a scan failed")
                    errors.append(f"internal error: {error!r}")
        self._cost_s = time.thread_time() - started
        problem = "; ".join(errors) or None
        if problem and problem != self._health.error:
            log.warning("keeping the last good graph: %s", safe(problem))
        self._health = ScanHealth(self._health.last_success if problem else _now(), problem)
        self.state.update(**fields, generation=snapshot.generation + changed, scan=self._health)

    def _threads(self) -> Threads:
        """There are two, so that one goes on while the other is blocked in a driver."""
        return {"carto-scan": self._scan_when_due, "carto-poll": self._poll}

    def _first_scan(self, sources: Sources) -> Snapshot:
        poller = self._poller
        with closing(Deadline()) as deadline:

            def changed() -> bool:
                with suppress(TimeoutError):
                    return poller is not None and deadline.call(poller.changed)
                return False

            changed()  # the first poll only records the current values
            snapshot = sources.read()
            if changed():  # a device came or went during the scan
                with suppress(CartoError):
                    host = self._readers["loaded_host"].reread(snapshot.host, False)
                    snapshot = replace(snapshot, loaded_host=host)
        return snapshot

    def _scan_when_due(self) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            default_s = min(max(_INTERVAL_S, self._cost_s / _IDLE_SHARE), _LONGEST_INTERVAL_S)
            wait_s = self._interval_s or default_s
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

    def _poll(self) -> None:
        while not self._stopped.is_set():
            time.sleep(POLL_S)
            before, self._stamps = self._stamps, [files.stamps() for files in self._files]
            with suppress(CartoError):  # out of file descriptors: the next poll tries again
                if before != self._stamps or (self._poller and self._poller.changed()):
                    self.request_rescan()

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


def _sysfs_root(sources: Sources) -> str | None:
    if sources.input is None:
        return live_root(sources.root)
    with error_context(sources.input):
        return machine_directory(sources.input) if os.path.isdir(sources.input) else None


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
