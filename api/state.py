"""The current Snapshot, and the cached responses about it."""

import threading
from collections.abc import Callable

from msgspec.structs import replace

from carto.api.responses import EncodedResponse
from carto.queries.snapshot import Snapshot

CACHE_BYTES = 8 << 20
_ENTRY_OVERHEAD = 700  # the key, the headers and the dictionary slot

CacheKey = tuple[str, bytes]  # path and query string
Subscriber = Callable[[Snapshot, Snapshot], None]


class ResponseCache:
    """Holds at most CACHE_BYTES."""

    def __init__(self) -> None:
        self.responses: dict[CacheKey, EncodedResponse] = {}
        self._bytes = 0

    def add(self, key: CacheKey, response: EncodedResponse) -> None:
        cost = len(key[0]) + len(key[1]) + len(response.body) + _ENTRY_OVERHEAD
        if cost > CACHE_BYTES // 4 or key in self.responses:
            return
        if self._bytes + cost > CACHE_BYTES:
            # Unlike LRU, emptying a full cache adds no work to a hit. Popular entries soon return.
            self.responses, self._bytes = {}, 0
        self.responses[key] = response
        self._bytes += cost


class State:
    """Any thread may update it. Readers take no lock, because a Snapshot never changes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.cache = ResponseCache()
        self._lock = threading.Lock()
        self._subscribers: list[Subscriber] = []

    def update(self, **fields: object) -> None:
        """Replace these fields of the Snapshot in one step, and start an empty cache."""
        with self._lock:
            old, new = self.snapshot, replace(self.snapshot, **fields)
            # A request reads the cache before the Snapshot. Writing them in the opposite order
            # means that an answer about the old Snapshot can never enter the new cache.
            self.snapshot, self.cache = new, ResponseCache()
            for subscriber in self._subscribers:
                subscriber(old, new)

    def subscribe(self, subscriber: Subscriber) -> None:
        """Call it after each update with the old and the new Snapshot, on the updating thread.

        Other updates wait for it, so it must hand slow work to a thread of its own.
        """
        self._subscribers.append(subscriber)
