"""What the ranks of one job on one host learn of each other.

A rank writes a report into a file in memory, and announces it by the name of an abstract Unix
socket, which /proc/net/unix lists. Both last through exec and end with the rank, so nothing is
left behind.
"""

import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import msgspec
from msgspec import Struct, structs

from carto.probes.live.launcher import Launch

PATIENCE_S = 30  # for a rank that is slow to start, or to read the machine
_SHORT_PATIENCE_S = 2
_POLL_S = 0.02


class Claim(Struct, frozen=True):
    """What a rank takes. Ranks with equal `options` should arrive at an equal `plan`."""

    options: int
    plan: int
    cpus: frozenset[int]
    gpus: frozenset[str]
    kept: bool  # the user gave it these CPUs

    def collides(self, other: "Claim") -> bool:
        same_cpus = bool(self.cpus & other.cpus) and not (self.kept and other.kept)
        return self.plan != other.plan and (same_cpus or bool(self.gpus & other.gpus))


class _Report(Struct):
    rank: int
    binding: frozenset[int]  # as the rank was started
    claim: Claim | None = None


class LocalRanks:
    """`label` is anything else that tells this job from another that was started beside it."""

    def __init__(self, launch: Launch, launcher_pid: int, label: object) -> None:
        self._launch = launch
        self._launcher_pid = launcher_pid
        # Ranks that a shell starts may each have another parent, but they share its session.
        job = os.getsid(0) if launch.by_hand else launcher_pid
        self._name = f"carto-{job}-{launch.ranks}-{checksum(label)}"
        self._own = _Report(launch.rank, frozenset(os.sched_getaffinity(0)))
        self._bindings = {launch.rank: self._own.binding}
        self._waited = False
        self._socket = socket.socket(socket.AF_UNIX)
        if launch.ranks > 1:
            self._file = os.memfd_create(self._name, 0)
            self._write(self._own)
            pid = os.readlink("/proc/self")  # as the others see it, in any namespace
            self._socket.bind(f"\0{self._name}/{pid}/{self._file}/{os.urandom(6).hex()}")
            self._socket.set_inheritable(True)

    def bindings(self) -> dict[int, frozenset[int]]:
        """The CPUs of each rank that turns up within a moment."""
        if not self._waited:
            self._waited = True
            _wait(self._missing, _SHORT_PATIENCE_S)
        return self._bindings

    def more_may_come(self) -> bool:
        """Whether the launcher has processes enough to be starting the missing ranks."""
        if len(self.bindings()) == self._launch.ranks or not self._launcher_pid:
            return False
        import psutil

        with suppress(psutil.Error):
            return len(psutil.Process(self._launcher_pid).children()) >= self._launch.ranks
        return False

    def wait_for_all(self) -> None:
        _wait(self._missing, PATIENCE_S)

    def claim(self, claim: Claim) -> dict[int, Claim]:
        """Returns the running ranks that collide with it. Of any two, the later sees the other."""
        if self._launch.ranks == 1:
            return {}
        self._write(structs.replace(self._own, claim=claim))
        if self._waited:  # a short command must not end before the others have read its binding
            _wait(lambda: sum(report.claim is None for report in self._read()), PATIENCE_S)
        others = (report for report in self._read() if report.rank != self._launch.rank)
        return {r.rank: r.claim for r in others if r.claim and r.claim.collides(claim)}

    def _missing(self) -> int:
        for report in self._read():
            self._bindings.setdefault(report.rank, report.binding)
        return self._launch.ranks - len(self._bindings)

    def _write(self, report: _Report) -> None:
        """A line for each report, as another rank may be reading the one before."""
        os.write(self._file, msgspec.json.encode(report) + b"\n")

    def _read(self) -> list[_Report]:
        if self._launch.ranks == 1:
            return []
        sockets = Path("/proc/net/unix").read_text(errors="replace")
        reports = []
        for pid, number in re.findall(rf" @{self._name}/([0-9]+)/([0-9]+)/", sockets):
            file = Path(f"/proc/{pid}/fd/{number}")
            # Anyone can bind any name, and the rank may have ended.
            with suppress(OSError, ValueError):
                is_report = os.readlink(file).startswith(f"/memfd:{self._name} ")
                if is_report and file.stat().st_uid == os.geteuid():
                    *_, last, _ = file.read_bytes().split(b"\n")
                    reports.append(msgspec.json.decode(last, type=_Report))
        return reports


def checksum(value: object) -> int:
    return crc32(msgspec.json.encode(value, order="sorted"))


def _wait(missing: Callable[[], int], patience_s: float) -> None:
    """Until none is missing, or none has turned up for that long."""
    least, since = missing(), time.monotonic()
    while least and time.monotonic() - since < patience_s:
        time.sleep(_POLL_S)
        if (count := missing()) < least:
            least, since = count, time.monotonic()
