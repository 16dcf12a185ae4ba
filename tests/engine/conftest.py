import pytest

from tests.support.bank import Rig


@pytest.fixture
def rig(database, monkeypatch, tmp_path):
    """Not started yet. A gate reads any Cedar files that the test writes into `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    rig = Rig(database, monkeypatch)
    yield rig
    rig.stop()


@pytest.fixture
def bank(rig):
    return rig.bank
