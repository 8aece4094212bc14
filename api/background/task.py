"""What all background tasks share: starting, reloading, stopping and logging."""

import gc
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from carto.api.state import State
from carto.cluster.cluster import Cluster, Unreadable
from carto.cluster.neighbors import fabric_of
from carto.cluster.prepare import prepare
from carto.errors import CartoError
from carto.queries.snapshot import Snapshot
from carto.text.table import safe
from carto.words import some

Threads = dict[str, Callable[[], None]]  # each thread's name and function

log = logging.getLogger("carto")


class BackgroundTask(ABC):
    """Runs its threads for the length of a `with task.running()` block."""

    def __init__(self) -> None:
        self._wake, self._reload_requested, self._stopped = (threading.Event() for _ in range(3))

    def reload(self) -> None:
        """Read everything again, even files that look unchanged."""
        self._reload_requested.set()
        self._wake.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        # These are daemon threads, because a driver or a dead NFS server can block one for ever.
        for name, target in self._threads().items():
            threading.Thread(target=target, name=name, daemon=True).start()
        try:
            yield
        finally:
            self._stopped.set()
            self._wake.set()

    @abstractmethod
    def _threads(self) -> Threads:
        """Each function must return once `_stopped` is set."""

    def _take_reload_request(self) -> bool:
        """Whether a reload was asked for since the last call."""
        if forced := self._reload_requested.is_set():
            self._reload_requested.clear()
        return forced


def prepare_for(snapshot: Snapshot) -> None:
    """What fails here will fail in a request too, which has someone to tell."""
    try:
        prepare(snapshot.cluster, snapshot.known_fabric, snapshot.golden)
    except CartoError:
        pass
    except Exception:
        log.exception("preparing for schedulers failed")


def update_cluster(state: State, cluster: Cluster) -> None:
    """Serve this cluster from now on, and log the errors that the previous one did not have."""
    before = state.snapshot.loaded_cluster or Cluster({})
    if state.snapshot.loaded_fabric is None and (heard := fabric_of(cluster)) is not None:
        heard.indexed()  # built here, so that no request builds it on the event loop
    if state.snapshot.loaded_cluster is None:  # later ones must not wait, as they may bring faults
        prepare_for(replace(state.snapshot, loaded_cluster=cluster))
        gc.collect()  # so much is new that a full collection would fall on an early request
    state.update(loaded_cluster=cluster)
    for name, entry in cluster.entries.items():
        if isinstance(entry, Unreadable) and entry != before.entries.get(name):
            log.warning("leaving out the host %s: %s", safe(name), safe(entry.message))
    if stale := sorted(cluster.stale - before.stale):
        log.warning("%s: %s", safe(some(stale)), cluster.stale_reason)
    if cluster.error and cluster.error != before.error:
        log.warning("keeping the last view of the cluster: %s", safe(cluster.error))
