"""carto as users run it: a server in this process, a real one, and the command."""

import subprocess
import sys
from contextlib import contextmanager

from click.testing import CliRunner
from starlette.testclient import TestClient

from carto.api.app import App
from carto.api.network.access import Access
from carto.api.state import State
from carto.cli import main


def client_for(snapshot, access=None):
    return TestClient(App(State(snapshot), access or Access()), base_url="http://localhost")


def carto_command(*arguments, **options):
    return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False, **options)


@contextmanager
def running_server(*arguments, **options):
    """Yields the process and its URL."""
    command = [sys.executable, "-m", "carto", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            said = []
            for line in process.stderr:
                if "serving on " in line:
                    yield process, line.partition("serving on ")[2].strip()
                    return
                said.append(line)
            raise AssertionError("".join(said))
        finally:
            process.terminate()
