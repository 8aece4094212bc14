"""A local copy of one kind of object: list, then watch, and list again whenever that fails."""

import asyncio
import math
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any, Generic, TypeVar

from lightkube import AsyncClient

from carto.api.background.kubernetes.client import (
    explain,
    jittered,
    retry_after_s,
    status_of,
    watch,
)

T = TypeVar("T")

WATCH_S = 45.0  # a watch is reopened this often, because a connection can die unnoticed
FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 10.0
_GRACE_S = 5.0  # for the API server to end a watch itself, which it does with a bookmark
_PAGE = 250
_EXPIRED = 410


class Mirror(Generic[T]):
    """`items` holds what `convert` makes of each object, by its uid. An error leaves it as is."""

    def __init__(
        self,
        client: AsyncClient,
        resource: Any,
        convert: Callable[[Any], T],
        changed: Callable[[], None],
        **selection: Any,
    ) -> None:
        self._client = client
        self._resource = resource
        self._convert = convert
        self._changed = changed
        self._selection = selection
        self._versions: dict[str, str] = {}
        self._version = ""
        self.items: dict[str, T] = {}
        self.listed = False
        self.error: str | None = None

    async def run(self) -> None:
        retry_s = FIRST_RETRY_S
        while True:
            try:
                await self._list()
                while True:
                    # The pause matters where a proxy ends every watch at once.
                    await asyncio.gather(self._watch(), asyncio.sleep(jittered(FIRST_RETRY_S)))
                    retry_s = FIRST_RETRY_S
            except Exception as error:  # listing again recovers from any error
                if status_of(error) == _EXPIRED:
                    retry_s = FIRST_RETRY_S
                else:
                    self.error = f"{self._resource.__name__}: {explain(error)}"
                    self._changed()
                await asyncio.sleep(max(jittered(retry_s), retry_after_s(error)))
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    async def _list(self) -> None:
        items, versions = {}, {}
        listing = self._client.list(self._resource, chunk_size=_PAGE, **self._selection)
        async for found in listing:
            uid, version = _identity(found)
            known = self._versions.get(uid) == version
            items[uid], versions[uid] = self.items[uid] if known else self._convert(found), version
        self.items, self._versions, self._version = items, versions, listing.resourceVersion
        self.listed, self.error = True, None
        self._changed()

    async def _watch(self) -> None:
        """Bookmarks keep the version current while nothing changes, so that it does not expire."""
        seconds = math.ceil(jittered(WATCH_S))
        events = watch(self._client, self._resource, self._version, seconds, **self._selection)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds + _GRACE_S), aclosing(events):
                async for event, version, found in events:
                    self._version = version
                    if event != "BOOKMARK":
                        self._apply(event, found)

    def _apply(self, event: str, found: Any) -> None:
        uid, version = _identity(found)
        if event == "DELETED":
            self.items.pop(uid, None)
            self._versions.pop(uid, None)
        else:
            self.items[uid], self._versions[uid] = self._convert(found), version
        self._changed()


def _identity(found: Any) -> tuple[str, str]:
    return found.metadata.uid, found.metadata.resourceVersion
