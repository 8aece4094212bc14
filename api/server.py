"""Running the service on uvicorn."""

import asyncio
import logging
import signal
import socket
import threading

import uvicorn
import uvloop
from msgspec.structs import replace

from carto.api.app import App
from carto.api.listener import BACKLOG, Listener
from carto.api.state import State
from carto.probes.live.processor import identify
from carto.queries.site import Origin

MAX_CONNECTIONS = 4096
_SHUTDOWN_GRACE_S = 3

log = logging.getLogger("carto")


def serve(origin: Origin, listener: Listener) -> None:
    """Serve until SIGTERM or SIGINT."""
    logging.basicConfig(format="carto: %(message)s", level=logging.WARNING)
    log.setLevel(logging.INFO)
    access, tls = listener.access(), listener.tls_options()
    state = State(origin.read())
    config = uvicorn.Config(
        App(state, access),
        http="httptools",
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
    server = _Server(config)
    # uvicorn raises the signal again once it has shut down; that must not kill the process.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, server.handle_exit)
    with listener.listen() as (listening, url):
        log.info("serving on %s", url)
        uvloop.run(_run(server, listening, state))


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """Sleep until told to stop. uvicorn's own loop wakes ten times a second."""
        stopped = asyncio.Event()
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, stopped.set)
        if not self.should_exit:
            await stopped.wait()


async def _run(server: _Server, listening: socket.socket, state: State) -> None:
    loop = asyncio.get_running_loop()

    def add_processor() -> None:
        processor = identify()
        loop.call_soon_threadsafe(
            lambda: state.publish(replace(state.view.site, processor=processor))
        )

    if state.view.site.live:
        threading.Thread(target=add_processor, name="carto-cpuinfo", daemon=True).start()
    await server.serve([listening])
