"""The ASGI application: the access check, then the cache, then the routes."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

import carto
from carto.api.answering.endpoint import Endpoint, SlowLane
from carto.api.answering.members import MemberEndpoint
from carto.api.feeds import events, metrics
from carto.api.feeds.requests import Requests
from carto.api.network.access import Access
from carto.api.openapi import describe
from carto.api.reply import PROBLEM, Reply, problem, success
from carto.api.state import State
from carto.formats.host.html import shell
from carto.graph.names import unknown_name
from carto.queries.catalog import all_queries
from carto.queries.cluster import HOST_QUERIES, host_route


class App:
    def __init__(self, state: State, access: Access) -> None:
        self._state = state
        self._access = access
        self._queries = all_queries()
        self._paths = [*(query.path for query in self._queries), events.PATH, metrics.PATH]
        self._paths += map(host_route, HOST_QUERIES)
        self._direct: dict[tuple[str, str], Endpoint] = {}  # these skip FastAPI's middleware
        self.routes: FastAPI = FastAPIOffline(
            title="carto",
            summary=carto.__doc__,
            version=version("carto-hw"),
            redoc_url=None,
            static_url="/static/docs",
            swagger_ui_parameters={"validatorUrl": None},
            exception_handlers={HTTPException: self._no_such_route},
            redirect_slashes=False,
        )
        lane = SlowLane()
        for query in self._queries:
            endpoint = Endpoint(query, state, lane)
            self._add(query.method, query.path, endpoint)
            if "{" not in query.path:
                self._direct[query.method, query.path] = endpoint
        for query in HOST_QUERIES:
            self._add(query.method, host_route(query), MemberEndpoint(query, state, lane))
        self.events = events.Events(state)
        self._requests = Requests(self._paths)
        self._add("GET", events.PATH, self.events)
        self._add("GET", metrics.PATH, metrics.Metrics(state, self._requests, self.events, lane))
        self._add("GET", "/", _page())
        self.routes.openapi = self._describe  # type: ignore[method-assign]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path = scope["method"], scope["path"]
        handler = (
            self._access.refusal(scope)
            or (method == "GET" and self._state.view.replies.get((path, scope["query_string"])))
            or self._direct.get((method, path))
            or self.routes
        )
        await handler(scope, receive, self._requests.counting(path, send))

    def _add(self, method: str, path: str, handler: ASGIApp) -> None:
        pattern = path.replace("{name}", "{name:path}")  # a name may hold a slash
        self.routes.router.add_route(pattern, handler, [method])  # type: ignore[arg-type]

    def _describe(self) -> dict[str, Any]:
        if not self.routes.openapi_schema:
            describe(FastAPI.openapi(self.routes), self._queries)
        return self.routes.openapi_schema or {}

    async def _no_such_route(self, request: Request, error: HTTPException) -> Response:
        detail = f"{request.method} {request.scope['path'][:200]}: {error.detail}"
        if error.status_code == 404:
            detail = str(unknown_name("route", request.scope["path"], self._paths))
        reply = problem(error.status_code, detail)
        return Response(reply.body, reply.status, error.headers, PROBLEM)


def _page() -> Reply:
    """The map. It holds nothing about the machine, so it needs no token."""
    reply = success(shell().encode(), "text/html; charset=utf-8")
    # The rest of the policy is in the page, but browsers take this part only from a header.
    reply.headers.append((b"content-security-policy", b"frame-ancestors 'none'"))
    return reply
