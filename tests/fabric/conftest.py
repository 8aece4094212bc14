from itertools import count

import pytest

import carto


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Writes a text to a new file."""
    folder, numbers = tmp_path_factory.mktemp("fabrics"), count()

    def write(text):
        path = folder / f"fabric{next(numbers)}"
        path.write_bytes(text.encode())
        return path

    return write


@pytest.fixture(scope="session")
def load(save):
    """One fabric from the texts of one or more files."""
    return lambda *texts: carto.load_fabric(*map(save, texts))
