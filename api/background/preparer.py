"""Preparing for schedulers after the hosts or the fabric have changed, so that none waits."""

import time

from carto.api.background.task import BackgroundTask, Threads, prepare_for
from carto.api.state import State
from carto.queries.snapshot import Snapshot

_SHARE = 0.1  # of one CPU, however often the cluster changes


class Preparer(BackgroundTask):
    """It sleeps until something changes."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state
        state.subscribe(self._notice)

    def _notice(self, old: Snapshot, new: Snapshot) -> None:
        same = old.loaded_cluster is new.loaded_cluster and old.loaded_fabric is new.loaded_fabric
        if not same:
            self._wake.set()

    def _threads(self) -> Threads:
        return {"carto-prepare": self._prepare_when_woken}

    def _prepare_when_woken(self) -> None:
        while self._wake.wait() and not self._stopped.is_set():
            self._wake.clear()
            started = time.thread_time()
            prepare_for(self._state.snapshot)
            if self._stopped.wait((time.thread_time() - started) / _SHARE):
                return
