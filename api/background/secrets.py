"""Reading the token and the certificates again once they are replaced.

Kubernetes swaps a Secret's files through a link and sends no signal, so the files are polled.
"""

import os
from collections.abc import Callable, Iterable

from carto.api.background.task import BackgroundTask, Threads, log
from carto.errors import CartoError
from carto.files import stamp
from carto.text.table import safe

POLL_S = 1.0
_SETTLE_S = 0.1

Stamp = tuple[int, ...] | None


class SecretReloader(BackgroundTask):
    """Calls `load` after one of the files changed. If that fails, it must keep what it had."""

    def __init__(self, name: str, paths: Iterable[str], load: Callable[[], None]) -> None:
        super().__init__()
        self._name, self._paths, self._load = name, list(paths), load
        self._seen = self._stamps()  # before the first reading, so that no change is missed
        self._error: str | None = None
        load()

    def _threads(self) -> Threads:
        # A pipe, as in `--token-file <(pass carto)`, can be read only once.
        return {f"carto-{self._name}": self._poll} if all(self._seen) else {}

    def _poll(self) -> None:
        while not self._stopped.is_set():
            self._wake.wait(POLL_S)
            self._wake.clear()
            if self._take_reload_request():
                self._error = None  # so that it is logged again
                self._reload()
            elif self._error or self._stamps() != self._seen:
                self._reload()

    def _reload(self) -> None:
        stamps = self._settled_stamps()
        try:
            self._load()
        except CartoError as error:
            if (stamps, str(error)) != (self._seen, self._error):
                log.warning("keeping the last %s: %s", self._name, safe(str(error)))
            self._error = str(error)
        else:
            if self._error or stamps != self._seen:
                log.info("reloaded the %s", self._name)
            self._error = None
        self._seen = stamps

    def _settled_stamps(self) -> list[Stamp]:
        """Half of a token is a valid token, so wait until the writer has finished."""
        while True:
            stamps = self._stamps()
            if self._stopped.wait(_SETTLE_S) or stamps == self._stamps():
                return stamps

    def _stamps(self) -> list[Stamp]:
        return [_stamp(path) for path in self._paths]


def _stamp(path: str) -> Stamp:
    """None unless it is a regular file."""
    try:
        return stamp(os.stat(path)) if os.path.isfile(path) else None
    except OSError:  # it vanished this very moment
        return None
