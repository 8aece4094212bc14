"""Polling the --hosts folder. inotify would miss what other NFS clients write."""

import time

from carto.api.background.task import BackgroundTask, Threads, update_cluster
from carto.api.state import State
from carto.cluster.cluster import Cluster
from carto.errors import CartoError
from carto.files import printable
from carto.inputs.cluster import HostsFolder

POLL_S, LONGEST_POLL_S = 1.0, 15.0
RETRY_S = 60.0  # an unreadable file is tried again this often, even if it looks unchanged
_POLL_SHARE = 0.02  # full refreshes may take this share of the time


class HostsFolderPoller(BackgroundTask):
    """Reads the folder at once, and polls it while it is `running`."""

    def __init__(self, path: str, state: State) -> None:
        super().__init__()
        self._folder = HostsFolder(path)
        self._state = state
        self._folder.refresh()
        update_cluster(state, Cluster(self._folder.entries))

    def refresh(self) -> bool:
        """Check every file, and return whether anything changed."""
        try:
            changed, error = self._folder.refresh(), None
        except CartoError as failure:
            changed, error = False, printable(str(failure))
        if changed or error != self._state.snapshot.cluster.error:
            update_cluster(self._state, Cluster(self._folder.entries, error=error))
        return changed

    def _threads(self) -> Threads:
        return {"carto-hosts": self._poll}

    def _poll(self) -> None:
        """Refresh when the folder itself changes, and otherwise as often as _POLL_SHARE allows.

        Writing a file in place, as `cat > n01.json` does, leaves the folder's own time unchanged.
        Only checking every file finds that, which is slow in a large folder.
        """
        due = retried = time.monotonic()
        while not self._stopped.wait(POLL_S):
            started = time.monotonic()
            if (forced := self._take_reload_request()) or started - retried > RETRY_S:
                self._folder.invalidate(only_unreadable=not forced)
                due = retried = started
            # Changes come in bursts, so the next refresh is put off only if this one found none.
            if (started >= due or self._folder.listing_changed()) and not self.refresh():
                due = started + min((time.monotonic() - started) / _POLL_SHARE, LONGEST_POLL_S)
