"""What the sidecar costs while nobody asks. It waits long enough to include the timer's rescans."""

import time

from benchmarks.bench_service import cpu_seconds
from benchmarks.measure import Figure
from tests.support.machines import gpu_server
from tests.support.serving import running_server

SECONDS = 120


def run(scratch):
    with running_server("--input", gpu_server(scratch / "server").root) as (server, _):
        time.sleep(5)  # for the work that follows a start
        before = cpu_seconds(server.pid)
        time.sleep(SECONDS)
        share = (cpu_seconds(server.pid) - before) / SECONDS
    yield Figure("CPU when idle", f"{share:.3%}", goal="under 0.1%")
