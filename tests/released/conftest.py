import shutil

import pytest

from tests.released.saved import RELEASED
from tests.support.serving import running_server
from tests.support.shared import EXAMPLES


def fill(folder):
    """The inputs that the saved requests, commands and Python examples name."""
    (folder / "examples").symlink_to(EXAMPLES)
    (folder / "graphs").symlink_to(RELEASED / "graphs")
    (folder / "captures").symlink_to(RELEASED / "captures")
    hosts = folder / "hosts"
    hosts.mkdir()
    for number in range(1, 6):
        shutil.copy(RELEASED / "graphs/anonymous.json", hosts / f"n0{number}.json")
    healthy = (hosts / "n01.json").read_text()
    (hosts / "n03.json").write_text(healthy.replace('"width":16', '"width":4'))
    (hosts / "n06.json").write_text(healthy[:999])


@pytest.fixture(scope="package")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    fill(folder)
    return folder


@pytest.fixture(scope="package")
def url(inputs):
    sources = ["--input", "graphs/nvidia.json", "--hosts", "hosts"]
    with running_server(*sources, "--fabric", "examples/topology.conf", cwd=inputs) as (_, url):
        yield url
