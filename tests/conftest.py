"""What all tests share, and which of them run where. docs/development.md has the commands."""

import gc
import os
import re
import subprocess
import sys

import pytest
from hypothesis import settings

from tests.support import caches, pages, stopping, stores
from tests.support.bank import Rig
from tests.support.live import Live
from tests.support.postgres import Cluster
from tests.support.programs import require
from tests.support.shop import Shop

# Each starts a program that `make test` does not install.
SLOW_FIXTURES = {"browser", "dovecot"}
# All of their tests are about the databases themselves, from the first table on.
DATABASE_FOLDERS = ("tests/db/", "tests/released/")

settings.register_profile(
    "seeded", derandomize=True, max_examples=100, deadline=None, database=None
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--both-databases",
        action="store_true",
        help="Run every test that takes `database` on PostgreSQL too.",
    )
    parser.addoption(
        "--sql-cover",
        action="store_true",
        help="List the SQL in src that this run sent to SQLite and never to PostgreSQL.",
    )


def pytest_configure(config):
    caches.install()
    stopping.install()
    gc.set_threshold(50_000)  # most of what a gate is made of lives only as long as its test
    if config.option.markexpr == "not slow":  # slow tests install whole programs
        config.pluginmanager.import_plugin("tests.support.in_memory")
    if config.option.sql_cover:
        config.pluginmanager.import_plugin("tests.support.sql_cover")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, because tests often wait for a server."""
    return min((os.cpu_count() or 1) + 1, 8)


def pytest_ignore_collect(collection_path, config):
    """A file of slow tests may import packages that `make test` does not install."""
    if config.option.markexpr == "not slow" and collection_path.match("test_*.py"):
        text = collection_path.read_text("utf-8")
        if re.search(r"^pytestmark = .*mark\.slow", text, re.MULTILINE):
            return True
    return None


def pytest_collectstart(collector):
    if isinstance(collector, pytest.Module) and collector.nodeid.startswith(DATABASE_FOLDERS):
        collector.add_marker("both_databases")
        collector.add_marker("empty_database")


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    on_both = test.get_closest_marker("both_databases") or metafunc.config.option.both_databases
    has_chosen = any(mark.args[0] == "database" for mark in test.iter_markers("parametrize"))
    if on_both and "database" in metafunc.fixturenames and not has_chosen:
        metafunc.parametrize("database", ["sqlite", "postgres"], indirect=True)


def pytest_itemcollected(item):
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all the code that is now loaded


@pytest.fixture(autouse=True)
def _no_gate_from_the_environment(monkeypatch):
    monkeypatch.delenv("SAYSO_URL", raising=False)
    monkeypatch.delenv("SAYSO_TOKEN", raising=False)
    monkeypatch.delenv("SAYSO_ENVIRONMENT", raising=False)


@pytest.fixture(autouse=True)
def _no_wait_for_a_source_that_never_lags(request, monkeypatch):
    """After a start, and before a finding. Hundreds of tests would each spend 8 seconds on it."""
    if not request.node.get_closest_marker("lagging"):
        monkeypatch.setattr("sayso.kernel.searches.USUAL_LAG_SECONDS", 0.0)
    if request.node.get_closest_marker("short_lag"):
        monkeypatch.setattr("sayso.kernel.judge.USUAL_LAG_SECONDS", 0.3)


@pytest.fixture(autouse=True)
def _no_folder_left_on_the_import_path(monkeypatch):
    """Each project adds its own, and an import that fails would look in every one of them."""
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture(scope="session")
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.remove()


@pytest.fixture
def postgres_url(cluster):
    """An empty database."""
    url = cluster.create_database()
    yield url
    cluster.drop_database(url)


@pytest.fixture(scope="session")
def postgres_template(cluster):
    url = cluster.create_database()
    with stores.opened(url):
        return url


@pytest.fixture
def database(request, tmp_path):
    """A value for the `database` setting: SQLite, and PostgreSQL too for `both_databases`.

    It is a copy of one that has the gate's tables, unless the test is marked `empty_database`.
    """
    is_empty = request.node.get_closest_marker("empty_database")
    if getattr(request, "param", "sqlite") == "sqlite":
        path = tmp_path / "sayso.db"
        yield str(path) if is_empty else stores.with_tables(path)
    else:
        cluster = request.getfixturevalue("cluster")
        template = None if is_empty else request.getfixturevalue("postgres_template")
        url = cluster.create_database(template)
        yield url
        cluster.drop_database(url)


@pytest.fixture
def rig(database, monkeypatch, tmp_path):
    """Not started yet. A gate reads any Cedar files that the test writes into `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    rig = Rig(database, monkeypatch)
    yield rig
    rig.stop()


@pytest.fixture
def live(database, monkeypatch, tmp_path):
    """Like `rig`, but in production, and with a project on disk."""
    live = Live(database, monkeypatch, tmp_path / "project")
    yield live
    live.stop()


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
