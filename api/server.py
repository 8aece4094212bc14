"""Running the service on uvicorn."""

import asyncio
import logging
import resource
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import uvicorn
import uvloop
from msgspec import Struct
from msgspec.structs import replace

from carto.api.app import App
from carto.api.keepers.folder import Follower
from carto.api.keepers.keeper import Keeper, log
from carto.api.keepers.rescan import Rescanner
from carto.api.network.connection import Connection
from carto.api.network.listener import BACKLOG, Listener
from carto.api.state import State
from carto.probes.live.kernel_events import EventSocket, kernel_events
from carto.probes.live.processor import identify
from carto.queries.snapshot import Sources

MAX_CONNECTIONS = 4096
_SHUTDOWN_GRACE_S = 3


class Kubernetes(Struct, frozen=True):
    """What the server does there, if anything."""

    watch: bool = False
    publish: str | None = None  # as this Node
    heartbeat_s: float | None = None


def serve(
    sources: Sources, listener: Listener, rescan_interval: float | None, kubernetes: Kubernetes
) -> None:
    """Serve until SIGTERM or SIGINT."""
    logging.basicConfig(format="carto: %(message)s", level=logging.WARNING)
    log.setLevel(logging.INFO)
    logging.getLogger("uvicorn").setLevel(logging.ERROR)  # a client must not fill the log
    _make_room()
    access, tls = listener.access(), listener.tls_options()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the loop takes it: it must never kill
    with ExitStack() as stack:
        # The feeds open before the first scan, so that no change falls between them.
        feeds = stack.enter_context(kernel_events()) if sources.input is None else []
        rescanner = Rescanner(replace(sources, hosts=None), rescan_interval)
        keepers = [rescanner, *_cluster_keepers(rescanner.state, sources.hosts, kubernetes)]
        server = _Server(App(rescanner.state, access), tls)
        # uvicorn raises the signal again once it has shut down; that must not kill the process.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, server.handle_exit)
        listening, url = stack.enter_context(listener.listen())
        uvloop.run(_run(server, listening, url, rescanner, keepers, feeds))


def _cluster_keepers(state: State, hosts: str | None, kubernetes: Kubernetes) -> Iterator[Keeper]:
    if hosts is not None:
        yield Follower(hosts, state)
    if kubernetes.watch:
        from carto.api.keepers.kubernetes.watcher import Watcher

        yield Watcher(state)
    if kubernetes.publish is not None:
        from carto.api.keepers.kubernetes.publisher import Publisher

        yield Publisher(kubernetes.publish, state, kubernetes.heartbeat_s)


def _make_room() -> None:
    # The event loop gives up the interpreter's lock at each read and write. By default a busy
    # thread then keeps it for 5 ms, which leaves a few hundred requests a second.
    sys.setswitchinterval(0.0001)
    files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, min(2 * MAX_CONNECTIONS, most)), most))


class _Server(uvicorn.Server):
    def __init__(self, app: App, tls: dict[str, Any]) -> None:
        self._events = app.events
        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            backlog=BACKLOG,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
            **tls,
        )
        super().__init__(config)

    async def main_loop(self) -> None:
        """Sleep until told to stop. uvicorn's own loop wakes ten times a second."""
        stopped = asyncio.Event()
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, stopped.set)
        if not self.should_exit:
            await stopped.wait()
        self._events.close()


async def _run(
    server: _Server,
    listening: socket.socket,
    url: str,
    rescanner: Rescanner,
    keepers: list[Keeper],
    feeds: list[EventSocket],
) -> None:
    loop, state = asyncio.get_running_loop(), rescanner.state

    def hear(feed: EventSocket) -> None:
        if feed.consume():
            rescanner.cue()

    def reload() -> None:
        for keeper in keepers:
            keeper.reload()

    for feed in feeds:
        loop.add_reader(feed.descriptor, hear, feed)
    loop.add_signal_handler(signal.SIGHUP, reload)
    if state.view.snapshot.live:
        threading.Thread(
            target=lambda: state.update(processor=identify()), name="carto-cpuinfo", daemon=True
        ).start()
    with ExitStack() as stack:
        for keeper in keepers:
            stack.enter_context(keeper.running())
        log.info("serving on %s", url)
        await server.serve([listening])
