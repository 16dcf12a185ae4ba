import pytest
from argon2 import PasswordHasher

from sayso.identity.sign_in import hashing
from tests.support import oidc
from tests.support.accounts import house_of


@pytest.fixture(autouse=True)
def _cheap_hashes(request, monkeypatch):
    """Slow tests keep the real cost."""
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(hashing, "_HASHER", PasswordHasher(1, 8, 1))


@pytest.fixture(autouse=True)
def _client_secret(monkeypatch):
    monkeypatch.setenv(oidc.VARIABLE, oidc.SECRET)


@pytest.fixture
def house(database):
    with house_of(database) as house:
        yield house
