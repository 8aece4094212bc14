"""Where this process has lately sent the pods of each group, and where the rest will go.

The scheduler asks about a pod before the last one is bound, and does not say where that one went.
Its node merely drops out of the candidates, as a busy one does. So only memory can tell a leaf
where the group has begun from one that is too full for it.
"""

import threading
from collections.abc import Iterable, Mapping, Set
from time import monotonic

from msgspec import Struct

from carto.cluster.annotation import GroupSize

HELD_S = 30  # after a group's last pod, other groups keep off its hosts for this long
REMEMBERED_S = 600
MAX_GROUPS = 1024


class Reservation(Struct, frozen=True):
    size: GroupSize = GroupSize()
    placed: Set[str] = frozenset()  # the hosts that the group was known to have
    ahead: tuple[str, ...] = ()  # those that it takes next, in order
    given: Mapping[str, str] = {}  # by host, the uid of a pod sent there and not yet seen bound

    def held(self, offered: Set[str]) -> Set[str]:
        """The hosts that the group still needs, once it is seen to have begun."""
        has_begun = self.placed or any(host not in offered for host in self.given)
        return self.ahead - self.given.keys() if has_begun else frozenset()


class Reservations:
    """Hold `lock` from reading a group's reservation until its next one is written."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._made: dict[str, tuple[float, Reservation]] = {}  # the oldest first

    def of(self, group: str) -> Reservation:
        when, found = self._made.get(group, (0.0, Reservation()))
        return found if monotonic() - when < REMEMBERED_S else Reservation()

    def write(self, group: str, reservation: Reservation) -> None:
        self._made.pop(group, None)
        self._made[group] = monotonic(), reservation
        if len(self._made) > MAX_GROUPS:
            del self._made[next(iter(self._made))]

    def of_others(self, group: str) -> list[Reservation]:
        """Those that other groups with a size have made lately."""
        since = monotonic() - HELD_S
        return [
            found
            for other, (when, found) in self._made.items()
            if when > since and other != group and found.size.count
        ]

    def forget(self, groups: Iterable[str]) -> None:
        with self.lock:
            for group in groups:
                self._made.pop(group, None)


# One for each process: a worker gets a new copy of the cluster whenever a pod is bound.
RESERVATIONS = Reservations()
