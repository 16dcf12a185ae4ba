import traceback
from contextlib import suppress

import psycopg
import pytest

from sayso.db import offline, tables
from sayso.values.errors import ConfigError, Unavailable
from tests.support.gates import sql
from tests.support.postgres import Cluster
from tests.support.programs import eventually, free_port
from tests.support.stores import holding, note, notes, opened, with_notes

PASSWORD = "hunter2"
READ_ONLY = "default_transaction_read_only"


def administer(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement.format(database=url.rpartition("/")[2]))


def refusal(url):
    with pytest.raises(ConfigError) as caught, opened(url):
        pass
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize("opening", [opened, offline.read_only, tables.snapshot])
def test_a_host_name_that_cannot_be_encoded_gets_a_clear_error(postgres_url, monkeypatch, opening):
    def connect(*given, **options):
        raise UnicodeError("label empty or too long")  # as Python does for two dots in a row

    with monkeypatch.context() as patch:
        patch.setattr(psycopg, "connect", connect)
        with pytest.raises(ConfigError, match="cannot be reached: label"), opening(postgres_url):
            pass


def test_commits_wait_for_the_disk_whatever_the_default(postgres_url):
    administer(postgres_url, "ALTER DATABASE {database} SET synchronous_commit = off")
    with opened(postgres_url) as node:
        assert node.write(lambda tx: tx.row("SHOW synchronous_commit")) == ("on",)


def test_a_stricter_default_is_kept(postgres_url):
    administer(postgres_url, "ALTER DATABASE {database} SET synchronous_commit = remote_apply")
    with opened(postgres_url) as node:
        assert node.write(lambda tx: tx.row("SHOW synchronous_commit")) == ("remote_apply",)


def test_writes_with_different_locks_overlap(postgres_url):
    with with_notes(postgres_url) as node, holding(node, "x"):
        assert node.write(notes, "y") == []


def test_a_body_that_swallows_an_error_is_not_acknowledged(postgres_url):
    def body(tx):
        note("a")(tx)
        with suppress(psycopg.Error):
            note("a")(tx)
            notes(tx)

    with with_notes(postgres_url) as node:
        with pytest.raises(psycopg.errors.UniqueViolation):
            node.write(body)
        assert node.read(notes) == []


def test_a_body_whose_connection_is_cut_does_not_run_again(postgres_url):
    runs = []

    def body(tx):
        runs.append(note("a")(tx))
        sql(
            postgres_url,
            "SELECT pg_terminate_backend(?, 60000)",
            *tx.row("SELECT pg_backend_pid()"),
        )

    with with_notes(postgres_url) as node:
        with pytest.raises(Unavailable):
            node.write(body)
        assert (runs, node.read(notes)) == (["a"], [])


@pytest.mark.slow
def test_a_restart_is_survived():
    cluster = Cluster()
    try:
        url = cluster.create_database()
        with with_notes(url) as node, opened(url) as other, node.awaiting("op_1"):
            before = node.together(*map(note, "abcdefgh"))
            cluster.stop()
            cluster.start()
            assert node.write(note("i")) == "i"
            assert node.read(notes) == [*before, "i"]
            eventually(lambda: node.heard == [None, "op_1"])  # it may have missed something
            node.heard.clear()
            other.write(lambda tx: tx.broadcast("op_1"))
            eventually(lambda: "op_1" in node.heard)
    finally:
        cluster.remove()


def set_read_only(cluster, value):
    for statement in (f"ALTER SYSTEM SET {READ_ONLY} = {value}", "SELECT pg_reload_conf()"):
        administer(cluster.url("postgres"), statement)
    eventually(lambda: sql(cluster.url("postgres"), f"SHOW {READ_ONLY}") == [(value,)])


@pytest.mark.slow
def test_after_a_failover_nothing_is_written_to_or_read_from_the_former_primary():
    first, second = Cluster(), Cluster()
    try:
        administer(second.url("postgres"), f"ALTER ROLE sayso PASSWORD '{first.password}'")
        second.password = first.password
        both = f"{first.url('').rstrip('/')},{second.url('postgres').partition('@')[2]}"
        with with_notes(second.url("postgres")) as other, with_notes(both) as node:
            node.together(*map(note, "abcdefgh"))  # so that the pool has several connections
            other.write(note("new"))
            set_read_only(first, "on")
            assert node.read(notes) == ["new"]
            assert node.together(*map(note, "xyz")) == list("xyz")
            assert other.read(notes) == ["new", *"xyz"]
            eventually(lambda: None in node.heard)
            with node.awaiting("op_1"):
                other.write(lambda tx: tx.broadcast("op_1"))
                eventually(lambda: "op_1" in node.heard)
    finally:
        first.remove()
        second.remove()


def test_a_server_that_only_reads_is_named(postgres_url):
    administer(postgres_url, f"ALTER DATABASE {{database}} SET {READ_ONLY} = on")
    assert "read-only" in refusal(postgres_url)


@pytest.mark.slow
def test_an_outage_is_an_error_that_passes(monkeypatch):
    monkeypatch.setattr("sayso.db.postgres.store._WAIT_SECONDS", 2)

    def works():
        with suppress(Unavailable):
            return node.write(lambda tx: tx.row("SELECT 1"))

    cluster = Cluster()
    try:
        with with_notes(cluster.create_database()) as node:
            cluster.stop()
            with pytest.raises(Unavailable):
                node.write(note("lost"))
            cluster.start()
            eventually(works)
            assert node.read(notes) == []
    finally:
        cluster.remove()


def test_a_wrong_password_is_named_and_not_shown(postgres_url):
    url = f"postgresql://sayso:{PASSWORD}@{postgres_url.partition('@')[2]}"
    assert "password authentication failed" in refusal(url)


def test_a_missing_database_is_named(cluster):
    assert '"missing" does not exist' in refusal(cluster.url("missing"))


def test_a_server_that_is_down_is_named():
    port = free_port()
    assert f"port {port} failed" in refusal(f"postgresql://sayso:{PASSWORD}@127.0.0.1:{port}/db")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://sayso:{password}%zz@{server}/db",
        "postgresql://sayso:{password}%ff@{server}/db",
        "postgresql://127.0.0.1:{password}/more@{server}/db",
        "postgresql://sayso:more@127.0.0.1:{password}@{server}/db",
        "postgresql://sayso:{password}@{server}/db?no_such_option=1",
    ],
)
def test_a_malformed_url_is_refused_without_its_password(url):
    assert "not a valid" in refusal(
        url.format(password=PASSWORD, server=f"127.0.0.1:{free_port()}")
    )


def test_options_in_the_url_are_honoured(postgres_url):
    with opened(f"{postgres_url}?application_name=gate@east") as node:
        assert node.read(lambda tx: tx.row("SHOW application_name")) == ("gate@east",)


def test_a_database_that_cannot_hold_all_text_is_refused(cluster):
    creation = "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0"
    administer(cluster.url("postgres"), creation)
    assert "encoding is LATIN1" in refusal(cluster.url("latin"))


def test_text_stays_text_in_a_database_without_an_encoding(cluster):
    creation = "CREATE DATABASE bare ENCODING 'SQL_ASCII' TEMPLATE template0"
    administer(cluster.url("postgres"), creation)
    with with_notes(cluster.url("bare")) as node:
        assert [node.write(note("返金"))] == node.read(notes)
