"""Keeping the Snapshot true: when to scan, and what to publish."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from carto.api.keepers.keeper import Jobs, Keeper, log
from carto.api.keepers.reread import SETTLE_S, Files, Machine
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
_IDLE_SHARE = 0.0002  # of a CPU, for the timer's scans


class Rescanner(Keeper):
    """Makes the first scan at once, and later ones while it is `running`."""

    def __init__(self, sources: Sources, interval_s: float | None = None) -> None:
        super().__init__()
        root = _sysfs_root(sources)
        host_files = Files([None if root else sources.input, sources.overlay], sources.read_host)
        fabric_files = Files(sources.fabric, sources.read_fabric)
        self._files = host_files, fabric_files
        self._stamps = [files.stamps() for files in self._files]
        self._parts: dict[str, Machine | Files[Any]] = {
            "loaded_host": Machine(sources.read_host) if root else host_files,
            "loaded_fabric": fabric_files,
        }
        self._pulse = ChangePoller(root) if root else None
        self._interval_s = interval_s
        self._cost_s = 0.0
        self._health = ScanHealth(_now())
        self.state = State(replace(self._first_scan(sources), scan=self._health))

    def cue(self) -> None:
        """Something may have changed. Cues that come close together make one scan."""
        self._woken.set()

    def scan(self, forced: bool = False) -> None:
        """Publish what can be read now. A part that cannot stays as it was."""
        snapshot, started = self.state.view.snapshot, time.thread_time()
        fields, errors, changed = dict[str, object](), [], False
        with self._watched():
            for field, part in self._parts.items():
                current = getattr(snapshot, field)
                try:
                    fields[field] = latest = part.reread(current, forced)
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

    def _jobs(self) -> Jobs:
        """Apart, so that one goes on while the other is stuck in a driver."""
        return {"carto-scan": self._scan_when_due, "carto-poll": self._poll}

    def _first_scan(self, sources: Sources) -> Snapshot:
        pulse = self._pulse
        with closing(Deadline()) as deadline:

            def moved() -> bool:
                with suppress(TimeoutError):
                    return pulse is not None and deadline.call(pulse.changed)
                return False

            moved()
            snapshot = sources.read()
            if moved():  # it raced with hot-plug
                with suppress(CartoError):
                    host = self._parts["loaded_host"].reread(snapshot.host, False)
                    snapshot = replace(snapshot, loaded_host=host)
        return snapshot

    def _scan_when_due(self) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            share = min(max(_INTERVAL_S, self._cost_s / _IDLE_SHARE), _LONGEST_INTERVAL_S)
            wait_s = self._interval_s or share
            if self._health.error:
                wait_s = min(retry_s, wait_s)
            retry_s = 2 * wait_s if self._health.error else _FIRST_RETRY_S
            self._woken.wait(wait_s)
            # A long scan waits longer for a burst to end, so that a storm cannot take a whole CPU.
            latest = time.monotonic() + max(_LONGEST_BURST_S, 2 * self._cost_s)
            while self._woken.is_set() and time.monotonic() < latest:
                self._woken.clear()
                time.sleep(SETTLE_S)
            if self._stopped.is_set():
                return
            self.scan(self._take_reload())

    def _poll(self) -> None:
        while not self._stopped.is_set():
            time.sleep(POLL_S)
            before, self._stamps = self._stamps, [files.stamps() for files in self._files]
            with suppress(CartoError):  # out of file descriptors: the next beat tries again
                if before != self._stamps or (self._pulse and self._pulse.changed()):
                    self.cue()

    @contextmanager
    def _watched(self) -> Iterator[None]:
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
