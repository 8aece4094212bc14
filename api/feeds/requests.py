"""Counting and timing requests, without the locks and label checks of prometheus-client."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from time import perf_counter

from starlette.types import Message, Send

BUCKETS_S = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0)


class Tally:
    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS_S) + 1)
        self.seconds = 0.0


class Requests:
    """Tallies by route and status. A route is a declared pattern, never a client's own text."""

    def __init__(self, routes: Sequence[str]) -> None:
        self._plain = {route for route in routes if "{" not in route}
        # The longest first, since a name may hold a slash.
        self._patterns = sorted(set(routes) - self._plain, key=len, reverse=True)
        shapes = (re.sub(r"{\w+}", "[^/]+", p.replace("{name}", ".+")) for p in self._patterns)
        self._match = re.compile("|".join(f"({shape})" for shape in shapes)).fullmatch
        self.tallies: dict[tuple[str, int], Tally] = defaultdict(Tally)

    def counting(self, path: str, send: Send) -> Send:
        """A `send` that counts the response as it starts."""
        started = perf_counter()

        def counted(message: Message) -> Awaitable[None]:
            if "status" in message:
                route = path if path in self._plain else self._pattern(path)
                tally, seconds = self.tallies[route, message["status"]], perf_counter() - started
                tally.counts[bisect_left(BUCKETS_S, seconds)] += 1
                tally.seconds += seconds
            return send(message)

        return counted

    def _pattern(self, path: str) -> str:
        match = self._match(path)
        return self._patterns[match.lastindex - 1] if match and match.lastindex else "other"
