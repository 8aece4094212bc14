"""Following a folder of hosts. It polls, since inotify hears nothing of other NFS clients."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from carto.api.state import State
from carto.cluster.cluster import Cluster, Unreadable
from carto.errors import CartoError
from carto.inputs.cluster import Folder
from carto.probes.source.base import printable
from carto.text.table import safe

POLL_S, LONGEST_POLL_S = 1.0, 15.0
RETRY_S = 60.0  # for files that could not be read, and look the same
_POLL_SHARE = 0.02  # of the time goes to looking

log = logging.getLogger("carto")


def publish(state: State, cluster: Cluster) -> None:
    """Serve this view from now on, and log what is newly wrong with it."""
    before = state.view.site.loaded_cluster or Cluster({})
    state.update(loaded_cluster=cluster)
    for name, entry in cluster.entries.items():
        if isinstance(entry, Unreadable) and entry != before.entries.get(name):
            log.warning("leaving out the host %s: %s", safe(name), safe(entry.message))
    if cluster.error and cluster.error != before.error:
        log.warning("keeping the last view of the cluster: %s", safe(cluster.error))


class Follower:
    """Reads the folder at once, and follows it while it is `running`."""

    def __init__(self, path: str, state: State) -> None:
        self._folder = Folder(path)
        self._state = state
        self._forced, self._stopped = threading.Event(), threading.Event()
        self._folder.refresh()
        publish(state, Cluster(self._folder.entries))

    def reload(self) -> None:
        """Read every file again."""
        self._forced.set()

    @contextmanager
    def running(self) -> Iterator[None]:
        # A daemon, since a dead NFS server can hold it for ever.
        threading.Thread(target=self._follow, name="carto-hosts", daemon=True).start()
        try:
            yield
        finally:
            self._stopped.set()

    def look(self) -> bool:
        """Whether anything changed."""
        try:
            changed, error = self._folder.refresh(), None
        except CartoError as failure:
            changed, error = False, printable(str(failure))
        if changed or error != self._state.view.site.cluster.error:
            publish(self._state, Cluster(self._folder.entries, error=error))
        return changed

    def _follow(self) -> None:
        """Only a look at every file finds one that was written in place, so those are rationed."""
        due = retried = time.monotonic()
        while not self._stopped.wait(POLL_S):
            started = time.monotonic()
            if (forced := self._forced.is_set()) or started - retried > RETRY_S:
                self._forced.clear()
                self._folder.forget(only_unreadable=not forced)
                due = retried = started
            # Where something changed, more will follow.
            if (started >= due or self._folder.touched()) and not self.look():
                due = started + min((time.monotonic() - started) / _POLL_SHARE, LONGEST_POLL_S)
