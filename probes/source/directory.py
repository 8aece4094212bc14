"""A machine under a directory: `/`, a host's /sys mounted in a container, or a capture."""

import os

from carto.probes.source.base import MAX_FILE_BYTES, Source
from carto.probes.source.deadline import Deadline

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class DirectorySource(Source):
    """With a `deadline`, a driver that stalls costs one value instead of the scan."""

    def __init__(self, root: str, deadline: Deadline | None = None) -> None:
        super().__init__()
        self._root = root.rstrip("/") + "/"
        self._deadline = deadline

    def file_bytes(self, path: str, may_stall: bool, size: int = MAX_FILE_BYTES) -> bytes:
        if may_stall and self._deadline:
            return self._deadline.call(read_file, self._root + path, size)
        return read_file(self._root + path, size)

    def folder_names(self, path: str) -> list[str]:
        return os.listdir(self._root + path)

    def link_target(self, path: str) -> str | None:
        try:
            return os.readlink(self._root + path)
        except OSError:
            return None

    def _reachable(self, folder: str) -> str:
        """No link can lead out of the real root, so there the kernel may follow them."""
        return folder if self._root == "/" else self.resolve(folder)


def read_file(path: str, size: int = MAX_FILE_BYTES) -> bytes:
    descriptor = os.open(path, _FLAGS)  # a third of the cost of open()
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)
