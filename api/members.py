"""Serving a host query for any host of the cluster, through the query's own Endpoint."""

import asyncio
from typing import Any

from starlette.types import Receive, Scope, Send

from carto.api.endpoint import Endpoint, SlowLane
from carto.api.reply import Reply, problem
from carto.api.state import Key, State, View
from carto.errors import CartoError
from carto.queries.cluster import host_site
from carto.queries.host import QUICK_NODES
from carto.queries.query import Query
from carto.queries.site import Site


class _MemberView(View):
    """One host's Site. Its answers are kept, and dropped, with those of the whole cluster."""

    def __init__(self, site: Site, whole: View) -> None:
        super().__init__(site)
        self._whole = whole

    def remember(self, key: Key, reply: Reply) -> None:
        self._whole.remember(key, reply)


class MemberEndpoint:
    def __init__(self, query: Query[Any, Any], state: State, lane: SlowLane) -> None:
        self._query = query
        self._state = state
        self._lane = lane

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        whole, parameters = self._state.view, dict(scope["path_params"])
        try:
            site = await _site_of(whole.site, parameters.pop("host"))
        except CartoError as error:
            await problem(error.status, str(error))(scope, receive, send)
            return
        state = State(site)
        state.view = _MemberView(site, whole)
        endpoint = Endpoint(self._query, state, self._lane)
        await endpoint({**scope, "path_params": parameters}, receive, send)


async def _site_of(whole: Site, name: str) -> Site:
    if sum(whole.cluster.record(name).hardware.counts.values()) > QUICK_NODES:
        return await asyncio.to_thread(host_site, whole, name)  # unpacking it takes a while
    return host_site(whole, name)
