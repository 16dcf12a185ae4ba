import pytest


@pytest.fixture
def no_polling(monkeypatch):
    """Whatever still happens within a test's time was woken."""
    monkeypatch.setattr("sayso.node.worker._IDLE_SECONDS", 3_600)
    monkeypatch.setattr("sayso.notify.courier._IDLE_SECONDS", 3_600)
