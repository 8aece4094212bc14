"""A local copy of one kind of object: list, then watch, and list again whenever that fails."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from lightkube import AsyncClient

from carto.api.background.kubernetes.client import explain, status_of

T = TypeVar("T")

WATCH_S = 45.0  # a watch is reopened this often, because a connection can die unnoticed
FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 10.0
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
                    with suppress(TimeoutError):
                        async with asyncio.timeout(WATCH_S):
                            await self._watch()
                    retry_s = FIRST_RETRY_S
            except Exception as error:  # listing again recovers from any error
                if status_of(error) == _EXPIRED:
                    retry_s = FIRST_RETRY_S
                else:
                    self.error = f"{self._resource.__name__}: {explain(error)}"
                    self._changed()
            # The jitter keeps replicas from all retrying at the same moment.
            await asyncio.sleep(retry_s * random.uniform(0.5, 1))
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
        events = self._client.watch(
            self._resource, resource_version=self._version, **self._selection
        )
        async for event, found in events:
            uid, self._version = _identity(found)
            if event == "DELETED":
                self.items.pop(uid, None)
                self._versions.pop(uid, None)
            else:
                self.items[uid], self._versions[uid] = self._convert(found), self._version
            self._changed()


def _identity(found: Any) -> tuple[str, str]:
    return found.metadata.uid, found.metadata.resourceVersion
