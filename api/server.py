"""Running the service on uvicorn."""

import asyncio
import gc
import logging
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import uvloop
from fastapi import FastAPI
from msgspec import Struct

from carto.api.app import create_app
from carto.api.background.hosts_folder import HostsFolderPoller
from carto.api.background.preparer import Preparer
from carto.api.background.rescan import Rescanner
from carto.api.background.task import BackgroundTask, log
from carto.api.listener import BACKLOG, Listener
from carto.api.memory import return_freed_memory
from carto.api.state import State
from carto.api.uvicorn_patches import Server
from carto.inputs.host import load_expected
from carto.probes.live.kernel_events import kernel_events
from carto.probes.live.processor import identify
from carto.queries.snapshot import Sources

MAX_CONNECTIONS = 4096
_SHUTDOWN_GRACE_S = 3


class Kubernetes(Struct, frozen=True):
    """Whether the server watches the cluster in Kubernetes, and publishes its host there."""

    watch: bool = False
    publish: str | None = None  # the name of this host's Node
    heartbeat_s: float | None = None


def serve(
    sources: Sources,
    listener: Listener,
    rescan_interval: float | None = None,
    kubernetes: Kubernetes | None = None,
    configure: Callable[[FastAPI], None] | None = None,
    expect: str | None = None,
) -> None:
    """Serve until SIGTERM or SIGINT. `configure` may add middleware to the application first."""
    logging.basicConfig(format="carto: %(message)s", level=logging.WARNING)
    log.setLevel(logging.INFO)
    logging.getLogger("uvicorn").setLevel(logging.ERROR)  # a client must not fill the log
    _tune_process()
    access, tls = listener.access(), listener.tls()
    reloaders = list(listener.load_secrets(access, tls))
    # These would kill the process if they came before the event loop had a handler for them.
    for number in (signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    with ExitStack() as stack:
        # Listen to the kernel before the first scan, so that no change is missed.
        event_sources = stack.enter_context(kernel_events()) if sources.input is None else []
        roles = kubernetes or Kubernetes()
        # A cluster's server runs on some other machine, which need not be like its hosts.
        golden = expect if sources.hosts is not None or roles.watch else None
        own = None if golden else expect
        rescanner = Rescanner(sources, rescan_interval, event_sources, own)
        state = rescanner.state
        state.update(golden=load_expected(golden) if golden else None)
        tasks = [rescanner, *_cluster_tasks(state, sources, roles)]
        tasks += reloaders
        app = create_app(state, access)
        if configure:
            configure(app)
        server = _create_server(app)
        server.use_tls(tls)
        listening, url = stack.enter_context(listener.listen())
        uvloop.run(_run(server, listening, url, rescanner, tasks))


def _cluster_tasks(
    state: State, sources: Sources, kubernetes: Kubernetes
) -> Iterator[BackgroundTask]:
    if sources.hosts is not None:
        yield HostsFolderPoller(sources.hosts, state, sources.stale_after)
    if kubernetes.watch:
        from carto.api.background.kubernetes.watcher import Watcher

        yield Watcher(state)
    if sources.hosts is not None or kubernetes.watch:
        yield Preparer(state)
    if kubernetes.publish is not None:
        from carto.api.background.kubernetes.publisher import Publisher

        yield Publisher(kubernetes.publish, state, kubernetes.heartbeat_s)


def _tune_process() -> None:
    # The event loop releases the GIL at each read and write. By default a busy thread then keeps
    # it for 5 ms, which leaves a few hundred requests a second.
    sys.setswitchinterval(0.0001)
    # The imported modules live for ever, so the garbage collector need not keep visiting them.
    gc.freeze()
    return_freed_memory()
    files, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files, min(2 * MAX_CONNECTIONS, most)), most))


def _max_connections() -> int:
    """Idle connections make room only at this limit, so files must not run out before it."""
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(MAX_CONNECTIONS, files // 2)


def _create_server(app: FastAPI) -> Server:
    return Server(
        app,
        on_stop=app.state.broadcaster.close,
        max_unread_bytes=app.state.budget.unread,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=BACKLOG,
        limit_concurrency=_max_connections(),
        timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
    )


async def _run(
    server: Server,
    listening: list[socket.socket],
    url: str,
    rescanner: Rescanner,
    tasks: list[BackgroundTask],
) -> None:
    loop, state = asyncio.get_running_loop(), rescanner.state

    def reload() -> None:
        for task in tasks:
            task.reload()

    # A handler that the loop owned would turn into the default, which kills, when the loop closes.
    signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(reload))
    signal.signal(signal.SIGUSR1, lambda *_: loop.call_soon_threadsafe(rescanner.accept))
    if state.snapshot.live:
        threading.Thread(
            target=lambda: state.update(processor=identify()), name="carto-cpuinfo", daemon=True
        ).start()
    with ExitStack() as stack:
        for number in (signal.SIGHUP, signal.SIGUSR1):
            stack.callback(signal.signal, number, signal.SIG_IGN)
        for task in tasks:
            stack.enter_context(task.running())
        log.info("serving on %s", url)
        await server.serve(listening)
