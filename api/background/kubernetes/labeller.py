"""Withdrawing the labels of a Node whose agent stopped reporting and so cannot do it itself."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from lightkube import AsyncClient
from lightkube.resources.core_v1 import Node
from lightkube.types import PatchType
from msgspec import Struct

from carto.api.background.kubernetes.client import explain, jittered, retry_after_s, status_of
from carto.api.background.kubernetes.mirror import Mirror
from carto.api.background.task import log
from carto.cluster.labels import HEALTHY, withdrawal
from carto.text.table import safe

RETRY_S = 10.0
_GONE, _CHANGED = 404, 409


class _LabelledNode(Struct, frozen=True):
    name: str
    version: str
    withdrawal: dict[str, str | None]


class Labeller:
    """Every replica runs one. A write names the version that it saw, so only the first succeeds."""

    def __init__(self, client: AsyncClient, is_silent: Callable[[str], Awaitable[bool]]) -> None:
        self._client = client
        self._is_silent = is_silent
        self.nodes = Mirror(client, Node, _labelled, lambda: None, labels={HEALTHY: None})

    def names(self) -> set[str]:
        """The Nodes that have labels to withdraw."""
        return {node.name for node in self.nodes.items.values() if node.withdrawal}

    async def run(self, every_s: float) -> None:
        logged = None
        while True:
            await asyncio.sleep(jittered(RETRY_S if logged else every_s))
            failure = self.nodes.error
            for node in list(self.nodes.items.values()):
                if node.withdrawal and await self._is_silent(node.name):
                    failure = await self._withdraw(node) or failure
            if failure and failure != logged:
                log.warning("cannot withdraw the labels of silent Nodes: %s", safe(failure))
            logged = failure

    async def _withdraw(self, node: _LabelledNode) -> str | None:
        """Returns what went wrong, if anything."""
        patch = {"metadata": {"labels": node.withdrawal, "resourceVersion": node.version}}
        try:
            await self._client.patch(Node, node.name, patch, patch_type=PatchType.MERGE)
        except Exception as error:  # the next round retries after any error
            await asyncio.sleep(retry_after_s(error))
            return None if status_of(error) in (_GONE, _CHANGED) else explain(error)
        log.info("withdrew the labels of %s, which stopped reporting", safe(node.name))
        return None


def _labelled(node: Any) -> _LabelledNode:
    metadata = node.metadata
    return _LabelledNode(metadata.name, metadata.resourceVersion, withdrawal(metadata.labels or {}))
