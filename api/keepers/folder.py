"""Following a folder of hosts. It polls, since inotify hears nothing of other NFS clients."""

import time

from carto.api.keepers.keeper import Jobs, Keeper, serve_cluster
from carto.api.state import State
from carto.cluster.cluster import Cluster
from carto.errors import CartoError
from carto.files import printable
from carto.inputs.cluster import HostsFolder

POLL_S, LONGEST_POLL_S = 1.0, 15.0
RETRY_S = 60.0  # for files that could not be read, and look the same
_POLL_SHARE = 0.02  # of the time goes to looking


class Follower(Keeper):
    """Reads the folder at once, and follows it while it is `running`."""

    def __init__(self, path: str, state: State) -> None:
        super().__init__()
        self._folder = HostsFolder(path)
        self._state = state
        self._folder.refresh()
        serve_cluster(state, Cluster(self._folder.entries))

    def look(self) -> bool:
        """Whether anything changed."""
        try:
            changed, error = self._folder.refresh(), None
        except CartoError as failure:
            changed, error = False, printable(str(failure))
        if changed or error != self._state.view.snapshot.cluster.error:
            serve_cluster(self._state, Cluster(self._folder.entries, error=error))
        return changed

    def _jobs(self) -> Jobs:
        return {"carto-hosts": self._follow}

    def _follow(self) -> None:
        """Only a look at every file finds one that was written in place, so those are rationed."""
        due = retried = time.monotonic()
        while not self._stopped.wait(POLL_S):
            started = time.monotonic()
            if (forced := self._take_reload()) or started - retried > RETRY_S:
                self._folder.invalidate(only_unreadable=not forced)
                due = retried = started
            # Where something changed, more will follow.
            if (started >= due or self._folder.listing_changed()) and not self.look():
                due = started + min((time.monotonic() - started) / _POLL_SHARE, LONGEST_POLL_S)
