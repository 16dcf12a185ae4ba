import pytest

from tests.support.office import Office


@pytest.fixture
def office(tmp_path):
    """On SQLite alone, for what does not depend on the store."""
    with Office(tmp_path) as office:
        yield office


@pytest.fixture
def stored(tmp_path, database):
    with Office(tmp_path, database) as office:
        yield office
