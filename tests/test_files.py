import os

import pytest

from carto import BadInput, TooLarge
from carto.files import error_context, read_bytes, write_atomically


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "graph.json"
    path.write_text("old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(BadInput, match=r"graph\.json: No space"):
        write_atomically(path, b"new")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("graph.json", "old")]


def test_a_write_keeps_the_mode_and_the_link(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_an_endless_file_is_refused_by_name():
    with pytest.raises(TooLarge, match=r"/dev/zero: .* 100 bytes"), error_context("/dev/zero"):
        read_bytes("/dev/zero", 100)
