"""Counting and timing requests, for /metrics."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

BUCKETS_S = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 10.0)


class Latencies:
    """A histogram over BUCKETS_S.

    It takes 0.1 microseconds per request. prometheus-client's Histogram and Counter take 0.8 for
    their locks, which is 3% of a whole cached request.
    """

    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS_S) + 1)
        self.seconds = 0.0


RequestStats = defaultdict[tuple[str, int], Latencies]  # by route and status


def time_requests(app: ASGIApp, stats: RequestStats, routes: Sequence[str]) -> ASGIApp:
    """Record the time until each response starts.

    The label is one of `routes` or "other", so a client cannot create new series. It is worked out
    here because a refused or cached request never reaches the router.
    """
    fixed = {route for route in routes if "{" not in route}
    # A {name} may hold a slash, so the longest pattern is tried first.
    patterns = sorted(set(routes) - fixed, key=len, reverse=True)
    regexes = (re.sub(r"{\w+}", "[^/]+", p.replace("{name}", ".+")) for p in patterns)
    any_pattern = re.compile("|".join(f"({regex})" for regex in regexes))

    def pattern_of(path: str) -> str:
        match = any_pattern.fullmatch(path)
        return patterns[match.lastindex - 1] if match and match.lastindex else "other"

    def middleware(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        started = perf_counter()

        # The annotations are quoted because Python would evaluate them for every request.
        def timed_send(message: "Message") -> "Awaitable[None]":
            if message["type"] == "http.response.start":
                seconds, path = perf_counter() - started, scope["path"]
                latencies = stats[path if path in fixed else pattern_of(path), message["status"]]
                latencies.counts[bisect_left(BUCKETS_S, seconds)] += 1
                latencies.seconds += seconds
            return send(message)

        return app(scope, receive, timed_send)

    return middleware
