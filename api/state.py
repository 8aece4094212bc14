"""What the server knows now, and the answers already given about it."""

from carto.api.reply import Reply
from carto.queries.site import Site

CACHE_BYTES = 8 << 20
_ENTRY_OVERHEAD = 700  # the key, the headers and the dictionary slot

Key = tuple[str, bytes]  # path and query string


class View:
    """A Site with its cache. They are replaced together, so no answer outlives its graph."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.replies: dict[Key, Reply] = {}
        self._bytes = 0

    def remember(self, key: Key, reply: Reply) -> None:
        cost = len(key[0]) + len(key[1]) + len(reply.body) + _ENTRY_OVERHEAD
        if cost > CACHE_BYTES // 4:
            return
        if self._bytes + cost > CACHE_BYTES:
            # Starting afresh costs a hit nothing, and what is popular is back at once.
            self.replies, self._bytes = {}, 0
        self.replies[key] = reply
        self._bytes += cost


class State:
    def __init__(self, site: Site) -> None:
        self.view = View(site)

    def publish(self, site: Site) -> None:
        self.view = View(site)
