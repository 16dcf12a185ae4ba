import subprocess

import pytest
from hypothesis import settings

from tests.support import pages
from tests.support.bank import Rig
from tests.support.postgres import Cluster
from tests.support.programs import require
from tests.support.shop import Shop

settings.register_profile(
    "seeded", derandomize=True, max_examples=100, deadline=None, database=None
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_gate_from_the_environment(monkeypatch):
    monkeypatch.delenv("SAYSO_URL", raising=False)
    monkeypatch.delenv("SAYSO_TOKEN", raising=False)


@pytest.fixture(autouse=True)
def _no_wait_for_a_source_that_never_lags(request, monkeypatch):
    """After a start, and before a finding. Hundreds of tests would each spend 8 seconds on it."""
    if not request.node.get_closest_marker("lagging"):
        for module in ("restore.forgotten", "approvals.close"):
            monkeypatch.setattr(f"sayso.{module}.USUAL_LAG_SECONDS", 0.0)


@pytest.fixture(scope="session")
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.remove()


@pytest.fixture
def postgres_url(cluster):
    url = cluster.create_database()
    yield url
    cluster.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A value for the `database` setting. A test that uses it runs once on each."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "sayso.db")


@pytest.fixture
def rig(database, monkeypatch, tmp_path):
    """Not started yet. A gate reads any Cedar files that the test writes into `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    rig = Rig(database, monkeypatch)
    yield rig
    rig.stop()


@pytest.fixture
def shop(tmp_path, database):
    with Shop(tmp_path / "demo", database) as shop:
        yield shop


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, this thread cannot start an event loop."""
    with pages.chromium() as browser:
        yield browser


@pytest.fixture
def bank(rig):
    return rig.bank


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed one for 127.0.0.1, good for five days, and its key."""
    folder = tmp_path_factory.mktemp("tls")
    openssl = require("openssl", "Run scripts/install-test-programs.")
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 5 -subj /CN=test"
    names = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run([openssl, *options.split(), *names.split()], cwd=folder, check=True)
    return folder / "cert.pem", folder / "key.pem"
