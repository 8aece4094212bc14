"""What all background jobs share: how they start, are woken and stop."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from carto.api.state import State
from carto.cluster.cluster import Cluster, Unreadable
from carto.text.table import safe

Jobs = dict[str, Callable[[], None]]  # by the name of the thread that runs each

log = logging.getLogger("carto")


class Keeper(ABC):
    """Keeps something true in the background, for as long as it is `running`."""

    def __init__(self) -> None:
        self._woken, self._forced, self._stopped = (threading.Event() for _ in range(3))

    def reload(self) -> None:
        """Read everything again, even what looks untouched."""
        self._forced.set()
        self._woken.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        # Daemons, since a driver or a dead NFS server can hold one for ever.
        for name, job in self._jobs().items():
            threading.Thread(target=job, name=name, daemon=True).start()
        try:
            yield
        finally:
            self._stopped.set()
            self._woken.set()

    @abstractmethod
    def _jobs(self) -> Jobs:
        """Each returns once `_stopped` is set."""

    def _take_reload(self) -> bool:
        """Whether a reload was asked for since the last call."""
        if forced := self._forced.is_set():
            self._forced.clear()
        return forced


def serve_cluster(state: State, cluster: Cluster) -> None:
    """Serve this view from now on, and log what is newly wrong with it."""
    before = state.view.snapshot.loaded_cluster or Cluster({})
    state.update(loaded_cluster=cluster)
    for name, entry in cluster.entries.items():
        if isinstance(entry, Unreadable) and entry != before.entries.get(name):
            log.warning("leaving out the host %s: %s", safe(name), safe(entry.message))
    if cluster.error and cluster.error != before.error:
        log.warning("keeping the last view of the cluster: %s", safe(cluster.error))
