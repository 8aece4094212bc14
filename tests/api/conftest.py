import pytest

from carto.api.background import reread, rescan


@pytest.fixture
def hurry(monkeypatch):
    monkeypatch.setattr(reread, "SETTLE_S", 0)
    monkeypatch.setattr(rescan, "POLL_S", 0.02)
