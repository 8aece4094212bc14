"""The labels that a server writes: a Node's place, and the withdrawal of a silent agent's."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from lightkube import AsyncClient
from lightkube.resources.core_v1 import Node
from lightkube.types import PatchType
from msgspec import Struct

from carto.api.background.kubernetes.client import explain, jittered, retry_after_s, status_of
from carto.api.background.kubernetes.mirror import Mirror
from carto.api.background.task import log
from carto.api.state import State
from carto.cluster.labels import HEALTHY, withdrawal
from carto.cluster.places import NOWHERE, Labels, Places
from carto.errors import CartoError
from carto.fabric.fabric import Fabric
from carto.text.table import safe

RETRY_S = 10.0
REWRITE_S = 30.0  # before a place that someone undid is written again
_GONE, _CHANGED = 404, 409


class _LabelledNode(Struct, frozen=True):
    name: str
    version: str
    withdrawal: dict[str, str | None]
    place: Labels


class _Written(Struct, frozen=True):
    place: Labels
    again_at: float


class Labeller:
    """Every replica runs one. A write names the version that it saw, so only the first succeeds."""

    def __init__(
        self, client: AsyncClient, state: State, is_silent: Callable[[str], Awaitable[bool]]
    ) -> None:
        self._client = client
        self._state = state
        self._is_silent = is_silent
        self._fabric: Fabric | None = None
        self._places: Places | None = None
        self._placed_for: object = None
        self._wanted: dict[str, Labels] = {}
        self._written: dict[str, _Written] = {}  # by the Node's uid
        self.nodes = Mirror(client, Node, _labelled, lambda: None, labels={HEALTHY: None})

    def names(self) -> set[str]:
        """The Nodes that have labels to withdraw."""
        return {node.name for node in self.nodes.items.values() if node.withdrawal}

    async def withdraw(self, every_s: float) -> None:
        await self._repeat(self._withdraw_silent, every_s, "withdraw the labels of silent Nodes")

    async def place(self, every_s: float) -> None:
        """Apart from `withdraw`, which must not wait while thousands of Nodes get their places."""
        await self._repeat(self._place_all, every_s, "label Nodes with their leaf and spine")

    async def _repeat(
        self, round: Callable[[], Awaitable[str | None]], every_s: float, purpose: str
    ) -> None:
        logged = None
        while True:
            await asyncio.sleep(jittered(RETRY_S if logged else every_s))
            if (failure := await round()) and failure != logged:
                log.warning("cannot %s: %s", purpose, safe(failure))
            logged = failure

    async def _withdraw_silent(self) -> str | None:
        failure = self.nodes.error
        for node in list(self.nodes.items.values()):
            if node.withdrawal and await self._is_silent(node.name):
                try:
                    if await self._patch(node, node.withdrawal):
                        name = safe(node.name)
                        log.info("withdrew the labels of %s, which stopped reporting", name)
                except Exception as error:  # the next round retries after any error
                    failure = await _waited_out(error)
        return failure

    async def _place_all(self) -> str | None:
        """Servers with different fabrics, as during a rollout, must not undo each other at once.

        One that has no fabric removes a Node's labels once, and then leaves them to the others.
        """
        nodes, failure = dict(self.nodes.items), None
        wanted = self._wanted_places({node.name: node.place for node in nodes.values()})
        self._written = {uid: last for uid, last in self._written.items() if uid in nodes}
        for uid, node in nodes.items():
            place, last = wanted.get(node.name, node.place), self._written.get(uid)
            too_soon = last and last.place == place and time.monotonic() < last.again_at
            if place == node.place or too_soon:
                continue
            try:
                if await self._patch(node, place):
                    pause_s = REWRITE_S if self._places else math.inf
                    self._written[uid] = _Written(place, time.monotonic() + pause_s)
            except Exception as error:  # the next round retries after any error
                failure = await _waited_out(error)
        return failure

    def _wanted_places(self, current: dict[str, Labels]) -> dict[str, Labels]:
        snapshot = self._state.snapshot
        if (cluster := snapshot.loaded_cluster) is None:
            return {}
        if (fabric := snapshot.known_fabric) is not self._fabric:
            self._fabric, self._places = fabric, None
            try:
                self._places = None if fabric is None else Places(fabric)
            except CartoError as error:
                log.warning("no Node gets a leaf or spine: %s", safe(str(error)))
        if self._places is None:
            return dict.fromkeys(current, NOWHERE)
        if self._placed_for != (inputs := (self._places, cluster, current)):
            self._placed_for, self._wanted = inputs, self._places.labels(cluster, current)
        return self._wanted

    async def _patch(self, node: _LabelledNode, labels: Labels) -> bool:
        """False if the Node has changed since, or is gone."""
        patch = {"metadata": {"labels": labels, "resourceVersion": node.version}}
        try:
            await self._client.patch(Node, node.name, patch, patch_type=PatchType.MERGE)
        except Exception as error:
            if status_of(error) not in (_GONE, _CHANGED):
                raise
            return False
        return True


async def _waited_out(error: Exception) -> str:
    """What went wrong, after as long a pause as the API server asked for."""
    await asyncio.sleep(retry_after_s(error))
    return explain(error)


def _labelled(node: Any) -> _LabelledNode:
    metadata, labels = node.metadata, node.metadata.labels or {}
    place = {key: labels.get(key) for key in NOWHERE}
    return _LabelledNode(metadata.name, metadata.resourceVersion, withdrawal(labels), place)
