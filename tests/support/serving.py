"""carto as users run it: a server in this process, a real one, and the command."""

import subprocess
import sys
from contextlib import contextmanager

from click.testing import CliRunner
from starlette.testclient import TestClient

from carto.api.app import create_app
from carto.api.middleware.access import AccessPolicy
from carto.api.state import State
from carto.cli import main


def client_for(source, access=None):
    """`source` is a Snapshot, or a State that the test will update or look into."""
    state = source if isinstance(source, State) else State(source)
    return TestClient(create_app(state, access or AccessPolicy()), base_url="http://localhost")


def carto_command(*arguments, **options):
    return CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False, **options)


def running_server(*arguments, **options):
    """A context that yields the process and its URL."""
    return running_python("-m", "carto", "serve", "--port", "0", *arguments, **options)


@contextmanager
def running_python(*arguments, **options):
    """The same, for any Python command line that starts a server."""
    command = [sys.executable, *map(str, arguments)]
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


def code_of(response):
    return response.json()["type"].removeprefix("urn:carto:error:")
