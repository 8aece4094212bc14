import pytest

from tests.support.clusters import pair
from tests.support.faults import small_server


@pytest.fixture(scope="session")
def kinds(tmp_path_factory):
    """Graphs of synthetic machines, by a word for each."""
    builds = {
        "server": small_server,
        "close": pair,
        "far": lambda root: pair(root, nic="far"),
        "no-ib": lambda root: pair(root, nic=None),
        "no-gpu": lambda root: pair(root, gpu=False),
        "narrow": lambda root: pair(root, gpu_lanes=2),
    }
    return {
        name: build(tmp_path_factory.mktemp("kind")).load().graph()
        for name, build in builds.items()
    }
