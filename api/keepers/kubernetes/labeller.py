"""Withdrawing the labels of Nodes whose agents fell silent, and so cannot do it themselves."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from lightkube import AsyncClient
from lightkube.resources.core_v1 import Node
from lightkube.types import PatchType
from msgspec import Struct

from carto.api.keepers.keeper import log
from carto.api.keepers.kubernetes.client import explain, status_of
from carto.api.keepers.kubernetes.mirror import Mirror
from carto.cluster.labels import HEALTHY, withdrawal
from carto.text.table import safe

RETRY_S = 10.0
_GONE, _CHANGED = 404, 409


class _Labelled(Struct, frozen=True):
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
        told = None
        while True:
            await asyncio.sleep(RETRY_S if told else every_s)
            trouble = self.nodes.error
            for node in list(self.nodes.items.values()):
                if node.withdrawal and await self._is_silent(node.name):
                    trouble = await self._withdraw(node) or trouble
            if trouble and trouble != told:
                log.warning("cannot withdraw the labels of silent Nodes: %s", safe(trouble))
            told = trouble

    async def _withdraw(self, node: _Labelled) -> str | None:
        """Returns what went wrong, if anything."""
        patch = {"metadata": {"labels": node.withdrawal, "resourceVersion": node.version}}
        try:
            await self._client.patch(Node, node.name, patch, patch_type=PatchType.MERGE)
        except Exception as error:  # whatever it is, the next round tries again
            return None if status_of(error) in (_GONE, _CHANGED) else explain(error)
        log.info("withdrew the labels of %s, which stopped reporting", safe(node.name))
        return None


def _labelled(node: Any) -> _Labelled:
    about = node.metadata
    return _Labelled(about.name, about.resourceVersion, withdrawal(about.labels or {}))
