import pytest


@pytest.fixture
def database(tmp_path):
    """Nothing here depends on the store."""
    return str(tmp_path / "sayso.db")
