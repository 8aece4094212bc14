"""Which hosts stopped reporting. Time is the observer's own, so the hosts' clocks may be wrong."""

from collections.abc import Mapping
from statistics import median_high

from msgspec import Struct


class Beat(Struct, frozen=True, gc=False):
    """A host's latest heartbeat: when the host says it sent it, and how long it holds."""

    sent: float | None
    holds_s: float


class Heartbeats:
    def __init__(self) -> None:
        self._heard: dict[str, tuple[Beat, float]] = {}  # and since when it has been the latest
        self.stale: frozenset[str] = frozenset()

    def hear(self, beats: Mapping[str, Beat], now: float) -> None:
        """Take each host's latest beat. A new one revives a stale host."""
        before = self._heard
        same = {name for name, beat in beats.items() if name in before and before[name][0] == beat}
        self._heard = {n: before[n] if n in same else (beat, now) for n, beat in beats.items()}
        self.stale = self.stale & same if before else _stale_at_first_sight(beats)

    def excuse(self, now: float) -> None:
        """Beats could not get through, so every host that is not yet stale starts afresh."""
        self._heard = {name: (beat, now) for name, (beat, _) in self._heard.items()}

    def late(self, now: float, share: float) -> list[str]:
        """The hosts, not yet stale, whose beat has lasted this share of its time; longest first."""
        used = {name: (now - since) / beat.holds_s for name, (beat, since) in self._heard.items()}
        names = [name for name, part in used.items() if part > share and name not in self.stale]
        return sorted(names, key=used.__getitem__, reverse=True)

    def silent_since(self, name: str, now: float) -> Beat | None:
        """Its last beat, if it is stale by this observer's timing and not only by its own clock."""
        if name not in self.stale:
            return None
        beat, since = self._heard[name]
        return beat if now - since > beat.holds_s else None

    def expire(self, now: float) -> None:
        self.stale = self.stale.union(self.late(now, 1))


def _stale_at_first_sight(beats: Mapping[str, Beat]) -> frozenset[str]:
    behind = behind_most({name: beat.sent for name, beat in beats.items() if beat.sent})
    return frozenset(name for name, lag in behind.items() if lag > beats[name].holds_s)


def behind_most(times: Mapping[str, float]) -> dict[str, float]:
    """Compare with the other hosts and not with the clock, as all are old after an outage."""
    usual = median_high(times.values() or [0])
    return {name: usual - time for name, time in times.items()}
