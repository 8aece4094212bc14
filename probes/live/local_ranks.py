"""What the ranks of one launcher on one host learn of each other.

A rank posts a word by binding an abstract Unix socket of that name, and reads the others' in
/proc/net/unix. The socket lasts through exec and ends with the rank, so nothing is left behind.
"""

import hashlib
import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from carto.errors import Infeasible
from carto.probes.live.launcher import Launch

_STARTED = "started"
_PATIENCE_S = 30  # for a rank that is slow to start or to read the machine
_PATIENCE_ALONE_S = 2  # if the launcher has too few processes to be starting the others
_POLL_S = 0.02


class LocalRanks:
    """`job` tells apart groups of ranks that one launcher, such as a shell, starts side by side."""

    def __init__(self, launch: Launch, launcher_pid: int, job: object) -> None:
        self._launch = launch
        self._launcher_pid = launcher_pid
        self._sockets: list[socket.socket] = []
        self._bindings: dict[int, frozenset[int]] = {}
        namespace = ""
        with suppress(OSError):
            namespace = os.readlink("/proc/self/ns/pid")
        self._prefix = f"carto/{_digest((namespace, launcher_pid, launch.ranks, job))}"
        self._post(_STARTED, lasting=False)

    def bindings(self) -> dict[int, frozenset[int]]:
        """The CPUs of each rank that turns up. Call `agree` before changing this rank's."""
        found = self._bindings
        if found:
            return found
        found[self._launch.rank] = frozenset(os.sched_getaffinity(0))

        def missing() -> int:
            for rank, pid in self._read().get(_STARTED, {}).items():
                with suppress(ProcessLookupError):
                    found.setdefault(rank, frozenset(os.sched_getaffinity(pid)))
            return self._launch.ranks - len(found)

        _wait(missing, _PATIENCE_ALONE_S)
        if missing() and self._launcher_has_them():
            _wait(missing, _PATIENCE_S)
        return found

    def agree(self, plan: object) -> None:
        """Refuse if a running rank has another plan. Of two that differ, the later one sees it."""
        own = _digest(plan)
        self._post(own, lasting=True)
        if self._bindings:  # the others may not have read this rank's binding yet
            _wait(self._undecided, _PATIENCE_S)
        differing = [pids for word, pids in self._read().items() if word not in (_STARTED, own)]
        if differing:
            raise Infeasible(
                f"local ranks {self._launch.rank} and {min(differing[0])} made different plans, "
                "so they could take each other's cores or GPUs; give all the same options and "
                "visible GPUs, or if the hardware changed as they started, start them again"
            )

    def _undecided(self) -> int:
        posts = self._read()
        started = posts.pop(_STARTED, {})
        return len(started.keys() - {rank for pids in posts.values() for rank in pids})

    def _launcher_has_them(self) -> bool:
        import psutil

        with suppress(psutil.Error):
            return len(psutil.Process(self._launcher_pid).children()) >= self._launch.ranks
        return False

    def _post(self, word: str, *, lasting: bool) -> None:
        if self._launch.ranks > 1:
            post = socket.socket(socket.AF_UNIX)
            post.bind(f"\0{self._prefix}/{word}/{self._launch.rank}/{os.getpid()}/{post.fileno()}")
            post.set_inheritable(lasting)
            self._sockets.append(post)

    def _read(self) -> dict[str, dict[int, int]]:
        """For each word, the pid of each rank that has posted it."""
        posts: dict[str, dict[int, int]] = {}
        number = "([0-9]{1,9})"
        pattern = rf" ([0-9]+) @{self._prefix}/(\w+)/{number}/{number}/{number}$"
        table = Path("/proc/net/unix").read_text(errors="replace") if self._sockets else ""
        for inode, word, rank, pid, descriptor in re.findall(pattern, table, re.MULTILINE):
            # Anyone can bind any name, and a dead rank's children may still hold its socket.
            with suppress(OSError):
                status = os.stat(f"/proc/{pid}/fd/{descriptor}")
                if (status.st_ino, status.st_uid) == (int(inode), os.geteuid()):
                    posts.setdefault(word, {})[int(rank)] = int(pid)
        return posts


def _wait(missing: Callable[[], int], patience_s: float) -> None:
    """Until none is missing, or none has turned up for that long."""
    least, since = missing(), time.monotonic()
    while least and time.monotonic() - since < patience_s:
        time.sleep(_POLL_S)
        if (count := missing()) < least:
            least, since = count, time.monotonic()


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
