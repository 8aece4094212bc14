"""What the server knows now, and the answers already given about it."""

import threading
from collections.abc import Callable

from msgspec.structs import replace

from carto.api.reply import Reply
from carto.queries.snapshot import Snapshot

CACHE_BYTES = 8 << 20
_ENTRY_OVERHEAD = 700  # the key, the headers and the dictionary slot

Key = tuple[str, bytes]  # path and query string
Subscriber = Callable[[Snapshot, Snapshot], None]


class View:
    """A Snapshot with its cache. They are replaced together, so no answer outlives its graph."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.replies: dict[Key, Reply] = {}
        self._bytes = 0

    def remember(self, key: Key, reply: Reply) -> None:
        cost = len(key[0]) + len(key[1]) + len(reply.body) + _ENTRY_OVERHEAD
        if cost > CACHE_BYTES // 4 or key in self.replies:
            return
        if self._bytes + cost > CACHE_BYTES:
            # Starting afresh costs a hit nothing, and what is popular is back at once.
            self.replies, self._bytes = {}, 0
        self.replies[key] = reply
        self._bytes += cost


class State:
    """Any thread may update it. Requests read `view` once, and take no lock."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.view = View(snapshot)
        self._lock = threading.Lock()
        self._subscribers: list[Subscriber] = []

    def update(self, **fields: object) -> None:
        """Replace these fields of the Snapshot in one step, and leave the others as they are."""
        with self._lock:
            before = self.view.snapshot
            self.view = View(replace(before, **fields))
            for subscriber in self._subscribers:
                subscriber(before, self.view.snapshot)

    def subscribe(self, subscriber: Subscriber) -> None:
        """Have it called with the old and the new Snapshot, in order, on the updating thread.

        It holds up other updates, so it must hand slow work to a thread of its own.
        """
        self._subscribers.append(subscriber)
