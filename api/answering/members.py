"""Serving a host query for any host of the cluster, through the query's own Endpoint."""

import asyncio

from starlette.types import Receive, Scope

from carto.api.answering.endpoint import Endpoint
from carto.api.reply import Reply
from carto.api.state import Key, State, View
from carto.queries.cluster import host_snapshot
from carto.queries.host import QUICK_NODES
from carto.queries.snapshot import Snapshot


class _MemberView(View):
    """One host's Snapshot. Its answers are kept, and dropped, with those of the whole cluster."""

    def __init__(self, snapshot: Snapshot, whole: View) -> None:
        super().__init__(snapshot)
        self._whole = whole

    def remember(self, key: Key, reply: Reply) -> None:
        self._whole.remember(key, reply)


class MemberEndpoint(Endpoint):
    async def reply(self, scope: Scope, receive: Receive) -> Reply:
        whole, parameters = self._state.view, dict(scope["path_params"])
        snapshot = await _snapshot_of(whole.snapshot, parameters.pop("host"))
        state = State(snapshot)
        state.view = _MemberView(snapshot, whole)
        endpoint = Endpoint(self._query, state, self._lane)
        return await endpoint.reply({**scope, "path_params": parameters}, receive)


async def _snapshot_of(whole: Snapshot, name: str) -> Snapshot:
    if sum(whole.cluster.record(name).hardware.counts.values()) > QUICK_NODES:
        return await asyncio.to_thread(host_snapshot, whole, name)  # unpacking it takes a while
    return host_snapshot(whole, name)
