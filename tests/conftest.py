import os

import pytest
from hypothesis import HealthCheck, settings

from carto.queries.snapshot import Snapshot
from tests.support.machines import gpu_server
from tests.support.serving import client_for

pytest.register_assert_rewrite(
    "tests.support.rules", "tests.support.agreement", "tests.formats.exporting"
)

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith("CARTO_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def server_root(tmp_path_factory):
    """The folder of a synthetic server with 384 CPUs and 8 GPUs. Do not change it."""
    return gpu_server(tmp_path_factory.mktemp("server")).root


@pytest.fixture(scope="session")
def server(server_root):
    import carto

    return carto.load(server_root)


@pytest.fixture
def client(server):
    return client_for(Snapshot(loaded_host=server))
