import pytest

from sayso.notify import courier
from tests.support import mail
from tests.support.notify import SECRETS, Endpoint, Notifying


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(courier, "_IDLE_SECONDS", 0.03)
    monkeypatch.setattr(courier, "_FIRST_RETRY_SECONDS", 200)  # only when a test moves the clock
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def rig(database, monkeypatch):
    rig = Notifying(database, monkeypatch)
    yield rig
    rig.stop()


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def pem(tmp_path_factory):
    return mail.certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def postbox(pem):
    with mail.smtp(pem, "plain") as postbox:
        yield postbox
